"""Training batches, from pixels or from image tokens that were computed once."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from qoil.vla.checkpoint import Checkpoint
from qoil.vla.data.dataset import Images
from qoil.vla.data.demos import Demos
from qoil.vla.lean import make_lean
from qoil.vla.vision import TOKENS, Vision

ENCODING_BATCH = 16


class Batches:
    def __init__(self, checkpoint: Checkpoint, demos: Demos, accelerator: Accelerator, frozen_vision: bool) -> None:
        self.checkpoint, self.demos, self._accelerator = checkpoint, demos, accelerator
        self._chunk_size = len(checkpoint.policy.config.action_delta_indices)
        self._vision = Vision(checkpoint, len(demos.layout.state)) if frozen_vision else None
        self._cache: Path | None = None
        if frozen_vision:
            make_lean(checkpoint.policy)
            self._example = self._encode(demos.images(range(1)))[0]  # one frame's tokens

    def cache_bytes(self) -> int:
        return len(self.demos) * self._example.nbytes if self._vision else 0

    def cache_tokens(self, file: Path) -> Iterator[int]:
        """Each process encodes its share of the frames. A marker says that all have, so a resumed run need not."""
        accelerator, finished = self._accelerator, file.with_suffix(".finished")
        if not (finished.exists() and file.exists() and file.stat().st_size == self.cache_bytes()):
            file.touch()
            with file.open("r+b") as cache:
                spans = list(self.demos.batches(ENCODING_BATCH))
                for frames in spans[accelerator.process_index :: accelerator.num_processes]:
                    cache.seek(frames.start * self._example.nbytes)
                    cache.write(self._encode(self.demos.images(frames)).cpu().view(torch.uint8).numpy().tobytes())
                    yield frames.stop
                cache.flush()
                os.fsync(cache.fileno())
            accelerator.wait_for_everyone()
            finished.touch()
        self._cache = file

    def valid_steps(self, frames: Tensor) -> int:
        return int((~self.demos.chunks(frames, self._chunk_size)[1]).sum())

    def __getitem__(self, frames: Tensor) -> dict[str, Any]:
        action, padding = self.demos.chunks(frames, self._chunk_size)
        images = {} if self._cache else self.demos.scattered_images(frames.tolist())
        instructions = [self.demos.instructions[frame] for frame in frames.tolist()]
        batch = self.checkpoint.batch(
            {} if self._vision else images, self.demos.state[frames], instructions, action=action, action_is_pad=padding
        )
        if self._vision:
            batch[TOKENS] = self._read(self._cache, frames) if self._cache else self._encode(images)
        return batch

    def _encode(self, images: Images) -> Tensor:
        """In the precision that training uses."""
        assert self._vision
        with self._accelerator.autocast():
            return self._vision.tokens(images).contiguous()

    def _read(self, file: Path, frames: Tensor) -> Tensor:
        """Read, and not mapped, since a mapped file counts as the process's memory."""
        rows = torch.empty(len(frames), *self._example.shape, dtype=self._example.dtype)
        with file.open("rb", buffering=0) as cache:
            for frame, row in zip(frames.tolist(), rows.view(torch.uint8).numpy(), strict=True):
                cache.seek(frame * self._example.nbytes)
                cache.readinto(row)
        return rows.to(self._example.device)
