"""Image features: from the VLA's own frozen encoder where we can read it, and from a small one otherwise."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from lerobot.utils.constants import IMAGENET_STATS
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import resnet18

from qoil.common.hub import locate
from qoil.vla.checkpoint import Checkpoint
from qoil.vla.data.dataset import Images

TOKENS = "image_tokens"
FEATURE_GRID = 4
PIXELS_AT_ONCE = 640 * 480  # as floats, more would outgrow the cache and what the allocator reuses
SPARE_ENCODER = "timm/resnet18.a1_in1k"
# For each policy type: its method that prepares pixels, and the module that has `embed_image`.
_IMAGE_SIDES = {
    "smolvla": ("prepare_images", "vlm_with_expert"),
    "pi05": ("_preprocess_images", "paligemma_with_expert"),
}


def has_readable_tokens(policy: Any) -> bool:
    return policy.config.type in _IMAGE_SIDES and not getattr(policy.config, "use_visual_memory", False)


class Vision:
    """Takes the image encoder out of the policy, which from now on reads `batch[TOKENS]` where it read pixels.

    Image tokens depend on nothing but the image, so computing them once changes no result.
    """

    def __init__(self, checkpoint: Checkpoint, state_size: int) -> None:
        self._checkpoint, self._state_size, policy = checkpoint, state_size, checkpoint.policy
        prepare, owner_name = _IMAGE_SIDES[policy.config.type]
        owner = getattr(policy.model, owner_name)
        self._prepare, self._embed = getattr(policy, prepare), owner.embed_image
        setattr(policy, prepare, self._read_tokens)
        owner.embed_image = lambda tokens, **options: tokens

    @torch.no_grad()
    def tokens(self, images: Images) -> Tensor:
        """Batch x cameras x tokens x width."""
        at_once = max(PIXELS_AT_ONCE // max(frames[0, 0].numel() for frames in images.values()), 1)
        parts = zip(*(frames.split(at_once) for frames in images.values()), strict=True)
        pixels = torch.cat([self._pixels(dict(zip(images, part, strict=True))) for part in parts])
        return self._embed(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])

    def _pixels(self, images: Images) -> Tensor:
        """Resized and scaled as the policy likes them."""
        count = len(next(iter(images.values())))
        pixels, masks = self._prepare(
            self._checkpoint.batch(images, torch.zeros(count, self._state_size), [""] * count)
        )
        self._present = [mask[:1] for mask in masks]  # a policy may pad with empty cameras
        return torch.stack(pixels, 1)

    def _read_tokens(self, batch: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        tokens = batch[TOKENS]
        return list(tokens.unbind(1)), [present.expand(len(tokens)) for present in self._present]


class SpareEncoder:
    """A ResNet-18 trained on ImageNet."""

    def __init__(self, device: torch.device) -> None:
        network = resnet18()
        folder = locate(SPARE_ENCODER, "The spare image encoder", patterns=("model.safetensors",))
        network.load_state_dict(load_file(folder / "model.safetensors"))
        self._layers = torch.nn.Sequential(*list(network.children())[:-2]).eval().to(device)
        self._mean, self._std = (torch.tensor(IMAGENET_STATS[name], device=device) for name in ("mean", "std"))

    @torch.no_grad()
    def tokens(self, images: Images) -> Tensor:
        grids = []
        for name in sorted(images):
            pixels = F.interpolate(images[name].to(self._mean.device) / 255, 128, mode="bilinear", antialias=True)
            grids.append(self._layers((pixels - self._mean) / self._std).flatten(2).mT)
        return torch.stack(grids, 1)


def pool(tokens: Tensor) -> Tensor:
    """One vector per observation, which keeps a coarse grid of each camera's tokens."""
    batch, _, count, width = tokens.shape
    side = math.isqrt(count)
    grid = tokens.float().reshape(-1, side, side, width).permute(0, 3, 1, 2)
    return F.adaptive_avg_pool2d(grid, min(side, FEATURE_GRID)).reshape(batch, -1).cpu()
