"""Makes a policy whose weights will never change cheaper to call, with the same results."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HALF_RESOLUTION = 2**-24  # the smallest step of a 16-bit float


def freeze(policy: Any) -> None:
    policy.eval().requires_grad_(False)
    policy.eval = lambda: policy  # LeRobot calls it for every plan, and it visits every module
    if policy.config.device != "cpu":
        return
    # Other policies may read a layer's weights without calling it.
    may_pack = policy.config.type == "smolvla" and torch.backends.quantized.engine == "x86"
    for name, layer in policy.named_modules():
        if isinstance(layer, nn.Linear) and not name.endswith("lm_head"):
            if may_pack and _fits_in_half(layer.weight):
                layer.forward = _packed_product(layer.weight, layer.bias)  # type: ignore[method-assign]
                layer.weight.data = layer.weight.new_empty(0)
            else:
                layer.weight.data = _by_column(layer.weight)
        elif isinstance(layer, nn.Conv2d) and name.endswith("patch_embedding") and layer.stride == layer.kernel_size:
            layer.forward = partial(_embed_patches, layer, _by_column(layer.weight.flatten(1)))  # type: ignore[method-assign]


def discard(layer: nn.Module) -> None:
    """Free the weights of a layer that will not be called again."""
    vars(layer).pop("forward", None)
    for weight in layer.parameters(recurse=False):
        weight.data = weight.new_empty(0)


def _fits_in_half(weight: Tensor) -> bool:
    """Weights that were trained in 16 bits do."""
    return weight.dtype == torch.float32 and torch.allclose(weight.half().float(), weight, rtol=0, atol=HALF_RESOLUTION)


def _packed_product(weight: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
    """On few tokens, the time goes on reading the weights. FBGEMM reads them in 16 bits, and still sums in 32."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda tokens: torch.ops.quantized.linear_dynamic_fp16(tokens, packed)


def _by_column(weight: Tensor) -> Tensor:
    """On few tokens, a product spends much of its time transposing its weights unless they are stored this way."""
    return weight.T.contiguous().T


def _embed_patches(layer: nn.Conv2d, weight: Tensor, pixels: Tensor) -> Tensor:
    """Patches do not overlap, so the convolution is one product."""
    side = layer.stride[0]
    patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
    return F.linear(patches, weight, layer.bias).permute(0, 3, 1, 2)
