"""The fine-tuned VLA, frozen: image features and plans out."""

from pathlib import Path

import torch
from lerobot.utils.constants import OBS_IMAGES
from torch import Tensor

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.vla.checkpoint import STATE_MLP, content_hash, load_checkpoint
from qoil.vla.demos import Images, camera_name
from qoil.vla.freezing import freeze
from qoil.vla.lean import make_lean
from qoil.vla.state_mlp import FrozenStateMlp
from qoil.vla.vision import TOKENS, SpareEncoder, Vision, has_readable_tokens, pool


class FrozenVla:
    def __init__(self, folder: Path, layout: Layout, instruction: str, device: torch.device) -> None:
        self.checkpoint = load_checkpoint(folder, device)
        self.identity = content_hash(folder)
        self.instruction = instruction
        policy = self.checkpoint.policy
        freeze(policy)
        make_lean(policy)
        self.chunk_size = len(policy.config.action_delta_indices)
        self._layout, self._device = layout, device
        self._require_layout(folder)
        readable = has_readable_tokens(policy)
        self._encoder = Vision(self.checkpoint, len(layout.state)) if readable else SpareEncoder(device)

    def features(self, images: Images, count: int) -> Tensor:
        return pool(self._encoder.tokens(images))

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
        config, renames = self.checkpoint.policy.config, dict[str, str]()
        for step in self.checkpoint.preprocess.steps:
            renames |= getattr(step, "rename_map", {})
        given = {renames.get(key, key) for key in (f"{OBS_IMAGES}.{name}" for name in self._layout.cameras)}
        known = {key for key in config.image_features if "empty_camera" not in key}
        # With renames, the checkpoint keeps its parent's list of cameras, of which it was trained on these.
        expected = known & set(renames.values()) or known
        if given != expected:
            originals = {new: old for old, new in renames.items()}
            names = sorted(camera_name(originals.get(key, key)) for key in expected)
            raise UserError(f"The VLA in {folder} takes the cameras {names}, not {sorted(self._layout.cameras)}.")
        if (size := config.action_feature.shape[0]) != len(self._layout.action):
            raise UserError(f"The VLA in {folder} gives {size} action values, not {len(self._layout.action)}.")


def open_frozen(folder: Path, layout: Layout, instruction: str, device: torch.device) -> FrozenVla | FrozenStateMlp:
    if (folder / STATE_MLP).exists():
        return FrozenStateMlp(folder, layout, instruction)
    return FrozenVla(folder, layout, instruction, device)
