"""Makes a policy whose weights will never change cheaper to call, with the same results."""

from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn


def freeze(policy: Any) -> None:
    policy.eval().requires_grad_(False)
    policy.eval = lambda: policy  # LeRobot calls it for every plan, and it visits every module
    if policy.config.device != "cpu":
        return
    for name, layer in policy.named_modules():
        if isinstance(layer, nn.Linear) and not name.endswith("lm_head"):
            layer.weight.data = _by_column(layer.weight)
        elif isinstance(layer, nn.Conv2d) and name.endswith("patch_embedding") and layer.stride == layer.kernel_size:
            layer.forward = partial(_embed_patches, layer, _by_column(layer.weight.flatten(1)))  # type: ignore[method-assign]


def _by_column(weight: Tensor) -> Tensor:
    """On few tokens, a product spends much of its time transposing its weights unless they are stored this way."""
    return weight.T.contiguous().T


def _embed_patches(layer: nn.Conv2d, weight: Tensor, pixels: Tensor) -> Tensor:
    """Patches do not overlap, so the convolution is one product."""
    side = layer.stride[0]
    patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
    return F.linear(patches, weight, layer.bias).permute(0, 3, 1, 2)
