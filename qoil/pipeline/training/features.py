"""What the frozen base makes of demos and episodes: image features and plans, each computed once."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qoil.common.errors import DamagedFile
from qoil.common.provenance import fingerprint
from qoil.common.seeds import derive_seed
from qoil.common.storage import remove
from qoil.common.weights import read_tensors, write_tensors
from qoil.pipeline.control.planner import Base
from qoil.pipeline.episode import Episode
from qoil.pipeline.training.colours import colour_counts
from qoil.pipeline.training.experience import plan_ages
from qoil.residual.network import Residual
from qoil.vla.data.dataset import Images
from qoil.vla.data.demos import Demos

VERSION = 3
IMAGE_BATCH = 32
SAMPLED_FRAMES = 2000

type Tensors = dict[str, Tensor]


class Along(NamedTuple):
    """A row for each observation of a demo or an episode."""

    features: Tensor
    colours: Tensor
    base: Tensor | None = None  # the slice that would have been in force, unless the episode recorded this base's


class Features:
    """Each file is named by a hash of all that it was made from, so a stale one is never found."""

    def __init__(self, folder: Path, base: Base, horizon: int, delay: int, stride: int) -> None:
        self._folder, self._base = folder, base
        self._horizon, self._delay, self._stride = horizon, delay, stride
        self._used: set[Path] = set()

    def cached(self, make: Callable[[], Tensors], *inputs: object) -> Tensors:
        key = fingerprint(VERSION, self._base.identity, self._base.instruction, *inputs)
        self._used.add(path := self._folder / f"{key}.safetensors")
        try:
            return read_tensors(path, VERSION)[0]
        except DamagedFile:
            write_tensors(path, tensors := make(), VERSION)
            return tensors

    def remove_unused(self) -> None:
        for path in set(self._folder.glob("*")) - self._used:
            remove(path)

    def sample_of_demos(self, demos: Demos) -> Tensor:
        """Features before compression, of few enough frames to hold in memory."""
        spans = batched(demos.spread(SAMPLED_FRAMES), IMAGE_BATCH, strict=False)
        return torch.cat([self._base.features(demos.scattered_images(frames), len(frames)) for frames in spans])

    def of_demo(self, demos: Demos, rows: range, residual: Residual) -> Along:
        chunks = (demos.images(rows[start : start + self._span]) for start in range(0, len(rows), self._span))
        make = partial(self._along, chunks, demos.state[rows], residual, plan=True)
        return Along(**self.cached(make, demos.identity, rows.start, *self._key(residual)))

    def of_episode(self, with_frames: Callable[[], Episode], episode: Episode, residual: Residual) -> Along:
        ran_on = episode.setup.get("base"), episode.setup.get("instruction"), episode.base.shape[1]
        plan = ran_on != (self._base.identity, self._base.instruction, self._horizon)

        def make() -> Tensors:
            cameras = {name: footage.images() for name, footage in with_frames().frames.items()}
            spans = batched(range(len(episode) + 1), self._span, strict=False)
            chunks = ({name: _stack(islice(own, len(steps))) for name, own in cameras.items()} for steps in spans)
            return self._along(chunks, torch.from_numpy(episode.state), residual, plan)

        return Along(**self.cached(make, episode.identity, plan, *self._key(residual)))

    @property
    def _span(self) -> int:
        """How many frames are read at once. Each span starts on a plan's step."""
        return self._horizon * max(IMAGE_BATCH // self._horizon, 1)

    def _key(self, residual: Residual) -> tuple[object, ...]:
        # One row of the basis stands for it all: hashing the whole for every episode would be slow.
        compression = (tensor.numpy(force=True) for tensor in (residual.feature_mean, residual.feature_basis[:1]))
        return self._horizon, self._delay, self._stride, *compression

    def _along(self, chunks: Iterable[Images], state: Tensor, residual: Residual, plan: bool) -> Tensors:
        """One episode. A frame that is skipped gets the features before it, since later ones would show the future."""
        features, colours, plans = [], [], []
        for images, states in zip(chunks, state.split(self._span), strict=True):
            seen, count = _every(self._stride, images), len(states[:: self._stride])
            last_seen = torch.arange(len(states)) // self._stride
            features.append(residual.compress(self._base.features(seen, count))[last_seen])
            colours.append(colour_counts(seen, count)[last_seen])
            if plan:
                seed = derive_seed(0, fingerprint(states.numpy()))
                plans.append(self._base.plan(_every(self._horizon, images), states[:: self._horizon], seed)[0])
        along = {"features": torch.cat(features), "colours": torch.cat(colours)}
        if not plan:
            return along
        age, made = plan_ages(len(state), self._horizon, self._delay), torch.cat(plans)
        in_force = (torch.arange(len(state)) - age) // self._horizon
        ahead = (age[:, None] + torch.arange(self._horizon)).clamp(max=made.shape[1] - 1)
        return along | {"base": made[in_force[:, None], ahead]}


def _every(count: int, images: Images) -> Images:
    return {name: frames[::count] for name, frames in images.items()}


def _stack(frames: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(list(frames))).permute(0, 3, 1, 2)
