"""The fine-tuned VLA, frozen: image features and plans out."""

from pathlib import Path

import torch
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.vla.checkpoint import load_checkpoint, require_chunks
from qoil.vla.data.dataset import Images, camera_name
from qoil.vla.files import content_hash
from qoil.vla.freezing import discard, freeze
from qoil.vla.lean import make_lean
from qoil.vla.vision import TOKENS, SpareEncoder, Vision, has_readable_tokens, pool


class FrozenVla:
    def __init__(self, folder: Path, layout: Layout, instruction: str, device: torch.device) -> None:
        self.checkpoint = load_checkpoint(folder, device)
        self.identity = content_hash(folder)
        self.instruction = instruction
        policy = self.checkpoint.policy
        require_chunks(policy.config)
        freeze(policy)
        make_lean(policy)
        self.chunk_size = len(policy.config.action_delta_indices)
        self._layout, self._device = layout, device
        self._require_layout(folder)
        readable = has_readable_tokens(policy)
        self._encoder = Vision(self.checkpoint, len(layout.state)) if readable else SpareEncoder(device)

    def features(self, images: Images, count: int) -> Tensor:
        return pool(self._encoder.tokens(images))

    def keep_only_features(self) -> None:
        """Free all that only `plan` needs, so that a learner beside a planner is no second copy of the VLA."""
        for name, layer in self.checkpoint.policy.named_modules():
            if not any(part in name for part in ("vision", "connector", "projector")):
                discard(layer)
        torch.cuda.empty_cache()

    @torch.inference_mode()
    def plan(self, images: Images, state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """A chunk of actions in the robot's units for each observation, and its image features."""
        tokens = self._encoder.tokens(images)
        pixels = {} if isinstance(self._encoder, Vision) else images
        batch = self.checkpoint.batch(pixels, state, [self.instruction] * len(state))
        gpus = [self._device] if self._device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            # torch.manual_seed would also note a stack trace for each kind of accelerator that is not in use.
            (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
            chunk = self.checkpoint.policy.predict_action_chunk(batch | {TOKENS: tokens})
            return self.checkpoint.postprocess(chunk).float(), pool(tokens)

    def _require_layout(self, folder: Path) -> None:
        """LeRobot drops a camera that it does not know without a word."""
        config, expected = self.checkpoint.policy.config, self.checkpoint.cameras
        if set(map(self.checkpoint.camera_key, self._layout.cameras)) != expected:
            names = sorted(map(camera_name, expected))
            raise UserError(f"The VLA in {folder} takes the cameras {names}, not {sorted(self._layout.cameras)}.")
        if (size := config.action_feature.shape[0]) != len(self._layout.action):
            raise UserError(f"The VLA in {folder} gives {size} action values, not {len(self._layout.action)}.")
