"""The fine-tuned VLA, frozen: image features and plans out."""

from pathlib import Path

import torch
from lerobot.utils.constants import OBS_STATE
from torch import Tensor

from qoil.vla.checkpoint import content_hash, load_checkpoint
from qoil.vla.demos import Images
from qoil.vla.vision import TOKENS, Vision, pool


class FrozenVla:
    def __init__(self, folder: Path, instruction: str, device: torch.device) -> None:
        self.checkpoint = load_checkpoint(folder, device)
        self.checkpoint.policy.eval().requires_grad_(False)
        self.identity = content_hash(folder)
        self._vision = Vision(self.checkpoint.policy)
        self._instruction = instruction

    def features(self, images: Images) -> Tensor:
        return pool(self._vision.tokens(images)).cpu()

    def plan(self, images: Images, state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """A chunk of actions in the robot's units for each observation, and its image features."""
        tokens = self._vision.tokens(images)
        batch = self.checkpoint.preprocess({OBS_STATE: state, "task": [self._instruction] * len(state)})
        with torch.random.fork_rng([tokens.device] if tokens.is_cuda else []):
            torch.manual_seed(seed)
            chunk = self.checkpoint.policy.predict_action_chunk({**batch, TOKENS: tokens})
        return self.checkpoint.postprocess(chunk).float(), pool(tokens).cpu()
