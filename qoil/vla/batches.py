"""Training batches, from pixels or from image tokens that were computed once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qoil.vla.checkpoint import Checkpoint
from qoil.vla.demos import Demos, Images
from qoil.vla.lean import make_lean
from qoil.vla.vision import TOKENS, Vision

ENCODING_BATCH = 16


class Batches:
    def __init__(self, checkpoint: Checkpoint, demos: Demos) -> None:
        self.checkpoint, self.demos = checkpoint, demos
        self._chunk_size = len(checkpoint.policy.config.action_delta_indices)
        self._tokens: np.ndarray | None = None

    def cache_tokens(self, file: Path) -> Iterator[int]:
        """Encode every frame into `file`, yielding the count so far. It is mapped, so it may outgrow memory."""
        vision, demos = Vision(self.checkpoint, len(self.demos.layout.state)), self.demos
        make_lean(self.checkpoint.policy)
        with file.open("wb") as cache:
            for frames in demos.batches(ENCODING_BATCH):
                tokens = vision.tokens(demos.images(frames))
                cache.write(tokens.float().numpy(force=True).tobytes())
                yield frames.stop
        self._tokens = np.memmap(file, np.float32, "r", shape=(len(demos), *tokens.shape[1:]))

    def valid_steps(self, frames: Tensor) -> int:
        return int((~self.demos.chunks(frames, self._chunk_size)[1]).sum())

    def __getitem__(self, frames: Tensor) -> dict[str, Any]:
        action, padding = self.demos.chunks(frames, self._chunk_size)
        images = self._pixels(frames) if self._tokens is None else {}
        instructions = [self.demos.instructions[frame] for frame in frames.tolist()]
        batch = self.checkpoint.batch(
            images, self.demos.state[frames], instructions, action=action, action_is_pad=padding
        )
        if self._tokens is not None:
            batch[TOKENS] = torch.from_numpy(self._tokens[frames.numpy()]).to(batch["action"].device)
        return batch

    def _pixels(self, frames: Tensor) -> Images:
        with ThreadPoolExecutor() as decoders:
            each = list(decoders.map(self.demos.images, (range(frame, frame + 1) for frame in frames.tolist())))
        return {name: torch.cat([images[name] for images in each]) for name in self.demos.layout.cameras}
