"""Takes the frozen image encoder out of a policy, so that each frame is encoded once."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from lerobot.utils.constants import OBS_IMAGES
from torch import Tensor

from qoil.vla.demos import Images

TOKENS = "image_tokens"
FEATURE_GRID = 4


class Vision:
    """From now on, `policy` reads `batch[TOKENS]` where it read pixels. Image tokens depend on nothing else."""

    def __init__(self, policy: Any) -> None:
        owner = policy.model.vlm_with_expert
        self._prepare, self._embed = policy.prepare_images, owner.embed_image
        self._device = next(policy.parameters()).device
        policy.prepare_images = self._read_tokens
        owner.embed_image = lambda tokens: tokens

    @torch.no_grad()
    def tokens(self, images: Images) -> Tensor:
        """Batch x cameras x tokens x width."""
        pixels = {f"{OBS_IMAGES}.{name}": frames.to(self._device) / 255 for name, frames in images.items()}
        prepared, _ = self._prepare(pixels)
        return torch.stack([self._embed(frames) for frames in prepared], 1)

    def _read_tokens(self, batch: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        tokens = batch[TOKENS]
        present = torch.ones(len(tokens), dtype=torch.bool, device=tokens.device)
        return list(tokens.unbind(1)), [present] * tokens.shape[1]


def pool(tokens: Tensor) -> Tensor:
    """One vector per observation, which keeps a coarse grid of each camera's tokens."""
    batch, _, count, width = tokens.shape
    side = math.isqrt(count)
    grid = tokens.float().reshape(-1, side, side, width).permute(0, 3, 1, 2)
    return F.adaptive_avg_pool2d(grid, min(side, FEATURE_GRID)).reshape(batch, -1)
