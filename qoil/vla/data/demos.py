"""Demos: the chosen episodes of one or more LeRobot datasets, as one run of frames."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lerobot.utils.constants import ACTION, OBS_STATE
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.common.provenance import fingerprint
from qoil.vla.data.dataset import SUCCESS, Dataset, Images
from qoil.vla.settings import DemoSettings

IDLE_SECONDS = 1.0  # a longer standstill at the start is named, since it teaches a policy never to set off


class Clip(NamedTuple):
    dataset: Dataset
    rows: range


class Demos:
    def __init__(self, sources: Path | Sequence[Path | Dataset], settings: DemoSettings) -> None:
        """`notes` say what was left out, or may do harm."""
        given = [sources] if isinstance(sources, Path) else sources
        self.datasets = datasets = [Dataset(each, settings) if isinstance(each, Path) else each for each in given]
        self.layout, self.notes = _named(datasets[0].layout, settings.names), list[str]()
        self._clips = [clip for dataset in datasets for clip in self._usable_clips(dataset, settings)]
        edges = list(accumulate((len(clip.rows) for clip in self._clips), initial=0))
        self.episodes = [range(start, stop) for start, stop in pairwise(edges)]
        self._starts, self._ends = edges[:-1], torch.tensor(edges[1:])

        orders = {dataset: self._column_orders(dataset, settings) for dataset in datasets}
        self.state = torch.from_numpy(np.vstack([own.state[rows][:, orders[own][0]] for own, rows in self._clips]))
        self.action = torch.from_numpy(np.vstack([own.action[rows][:, orders[own][1]] for own, rows in self._clips]))
        self.instructions = [own.instructions[row] for own, rows in self._clips for row in rows]

    def __len__(self) -> int:
        return len(self.action)

    @cached_property
    def identity(self) -> str:
        """A hash of what was chosen, wherever it lies."""
        by_dataset = groupby(self._clips, key=lambda clip: clip.dataset)
        marks = [part for own, clips in by_dataset for part in own.footage_marks([clip.rows for clip in clips])]
        return fingerprint(self.state.numpy(), self.action.numpy(), self.instructions, asdict(self.layout), *marks)

    def flags(self, key: str) -> np.ndarray | None:
        """A true-or-false column, if every dataset has it."""
        if not all(dataset.has(key) for dataset in self.datasets):
            return None
        columns = {dataset: dataset.column(key).max(1) > 0 for dataset in self.datasets}
        return np.concatenate([columns[dataset][rows] for dataset, rows in self._clips])

    def chunks(self, frames: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The `size` actions from each frame on, and which are padding past the episode's end."""
        wanted = frames[:, None] + torch.arange(size)
        last = self._ends[torch.bucketize(frames.contiguous(), self._ends, right=True), None] - 1
        return self.action[wanted.minimum(last)], wanted > last

    def images(self, frames: range) -> Images:
        """From one episode."""
        episode = bisect_right(self._starts, frames.start) - 1
        (dataset, rows), start = self._clips[episode], self._starts[episode]
        return dataset.images(rows[frames.start - start : frames.stop - start : frames.step])

    def scattered_images(self, frames: Sequence[int]) -> Images:
        with ThreadPoolExecutor() as decoders:
            each = list(decoders.map(self.images, (range(frame, frame + 1) for frame in frames)))
        return {name: torch.cat([images[name] for images in each]) for name in self.layout.cameras}

    def spread(self, count: int) -> list[int]:
        """Up to `count` frames, evenly spaced over all the demos."""
        return np.linspace(0, len(self) - 1, min(count, len(self)), dtype=int).tolist()

    def batches(self, size: int) -> Iterator[range]:
        """Every frame in order, in ranges that suit `images`."""
        for episode in self.episodes:
            yield from (episode[start : start + size] for start in range(0, len(episode), size))

    def statistics(self) -> dict[str, dict[str, Tensor]]:
        return {OBS_STATE: statistics_of(self.state), ACTION: statistics_of(self.action)}

    def _usable_clips(self, dataset: Dataset, settings: DemoSettings) -> list[Clip]:
        episodes, root = dataset.episodes, dataset.root
        if dataset.depth_streams:
            self.notes.append(f"{root}: the depth streams {dataset.depth_streams} are left out.")
        if dataset.has(SUCCESS) and not settings.keep_failures:
            succeeded = dataset.column(SUCCESS)
            failed = [number for number, rows in episodes.items() if not succeeded[rows].any()]
            if len(failed) == len(episodes):
                raise UserError(
                    f"In {root}, '{SUCCESS}' marks no episode as a success. If they are good demos all the same, set "
                    "--demos.keep_failures=true."
                )
            if failed:
                self.notes.append(f"{root}: the episodes {failed} are marked as failures, and are left out.")
            episodes = {number: rows for number, rows in episodes.items() if number not in failed}
        spread = np.ptp(dataset.state, axis=0)
        idle = {number: _idle_steps(dataset.state[rows], spread) for number, rows in episodes.items()}
        idle = {number: steps for number, steps in idle.items() if steps > IDLE_SECONDS * self.layout.fps}
        if idle and not settings.trim_idle:
            self.notes.append(
                f"{root}: the episodes {list(idle)} stand still for up to {max(idle.values()) / self.layout.fps:.1f} s "
                "as they start, which teaches the policy to stay there. Cut that with --demos.trim_idle=true."
            )
        return [Clip(dataset, rows[idle.get(number, 0) * settings.trim_idle :]) for number, rows in episodes.items()]

    def _column_orders(self, dataset: Dataset, settings: DemoSettings) -> tuple[list[int], list[int]]:
        """Where our state and action values are among the dataset's. It must be of the same robot."""
        own, layout = _named(dataset.layout, settings.names), self.layout
        if own == layout:
            return list(range(len(own.state))), list(range(len(own.action)))
        same_names = (sorted(own.state), sorted(own.action)) == (sorted(layout.state), sorted(layout.action))
        ordered = replace(own, state=layout.state, action=layout.action) if same_names else own
        if differences := layout.differences(ordered, "the first dataset", str(dataset.root)):
            raise UserError("\n".join(differences))
        return [*map(own.state.index, layout.state)], [*map(own.action.index, layout.action)]


def _named(layout: Layout, names: dict[str, str] | tuple[str, ...] | None) -> Layout:
    """A list names the action's values in order, and the state's too if it has as many."""
    if isinstance(names, dict):
        state, action = (tuple(names.get(name, name) for name in own) for own in (layout.state, layout.action))
        return replace(layout, state=state, action=action)
    if names and len(names) != len(layout.action):
        raise UserError(f"demos.names has {len(names)} names, and the demos' action has {len(layout.action)} values.")
    state = names if names and len(names) == len(layout.state) else layout.state
    return replace(layout, state=state, action=names or layout.action)


def _idle_steps(states: np.ndarray, spread: np.ndarray) -> int:
    """Steps before any value leaves its start by more than its noise, less a few in which it may have set off."""
    noise = np.abs(np.diff(states[:10], axis=0)).max(0, initial=0)
    moved = (np.abs(states - states[0]) > np.maximum(0.01 * spread, 4 * noise)).any(1)
    return max(int(moved.argmax()) - 3, 0)


def statistics_of(values: Tensor) -> dict[str, Tensor]:
    """A joint that never moved gets a spread of 1, so that its sensor noise is not blown up."""
    low, high = torch.from_numpy(np.quantile(values.numpy(), [0.01, 0.99], axis=0)).float()
    std = values.std(0, correction=0)
    still = std < 1e-4
    lowest, highest = values.amin(0) - still.float(), values.amax(0) + still.float()
    flat = still | (high - low < 1e-4)
    return {
        "mean": values.mean(0),
        "std": std.where(~still, 1.0),
        "min": lowest,
        "max": highest,
        "q01": low.where(~flat, lowest),
        "q99": high.where(~flat, highest),
    }
