"""Demos: a LeRobot dataset, read as whole columns and as batches of frames."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.video_utils import decode_video_frames
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from torch import Tensor

from qoil.layout import Layout

type Images = dict[str, Tensor]  # by camera: batch x RGB x height x width, uint8


class Demos:
    def __init__(self, root: Path) -> None:
        self._dataset = LeRobotDataset("local/demos", root, video_backend="pyav", return_uint8=True)
        meta = self._dataset.meta
        table = self._dataset.hf_dataset.data
        self.state, self.action = (
            torch.tensor(np.stack(table[key].to_numpy()), dtype=torch.float32) for key in (OBS_STATE, ACTION)
        )
        self._episode_index = table["episode_index"].to_numpy()
        self._timestamp = table["timestamp"].to_numpy()
        self._camera_keys = {key.removeprefix(f"{OBS_IMAGES}."): key for key in meta.camera_keys}
        self.instructions = [str(text) for text in meta.tasks.index[table["task_index"].to_numpy()]]
        self.episodes = _runs(self._episode_index)
        self._episode_end = torch.tensor([episode.stop for episode in self.episodes for _ in episode])
        self.layout = Layout(
            state=tuple(meta.features[OBS_STATE]["names"]),
            action=tuple(meta.features[ACTION]["names"]),
            cameras={name: tuple(meta.features[key]["shape"][:2]) for name, key in self._camera_keys.items()},
            fps=meta.fps,
        )

    def __len__(self) -> int:
        return len(self.action)

    def chunks(self, frames: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The `size` actions from each frame on, and which are padding past the episode's end."""
        wanted = frames[:, None] + torch.arange(size)
        last = self._episode_end[frames, None] - 1
        return self.action[wanted.minimum(last)], wanted > last

    def images(self, frames: range) -> Images:
        """Consecutive frames of one episode."""
        return {name: self._read_camera(key, frames) for name, key in self._camera_keys.items()}

    def batches(self, size: int) -> Iterator[range]:
        """Every frame in order, in ranges that suit `images`."""
        for episode in self.episodes:
            yield from (episode[start : start + size] for start in range(0, len(episode), size))

    def statistics(self) -> dict[str, dict[str, Tensor]]:
        return {OBS_STATE: _statistics(self.state), ACTION: _statistics(self.action)}

    def _read_camera(self, key: str, frames: range) -> Tensor:
        meta = self._dataset.meta
        if key not in meta.video_keys:
            column = self._dataset.hf_dataset.select_columns(key).with_format("numpy")
            return torch.from_numpy(column[frames.start : frames.stop][key]).permute(0, 3, 1, 2)
        episode = int(self._episode_index[frames.start])
        offset = meta.episodes[episode][f"videos/{key}/from_timestamp"]
        times = [offset + float(time) for time in self._timestamp[frames.start : frames.stop]]
        video = self._dataset.root / meta.get_video_file_path(episode, key)
        return decode_video_frames(video, times, 0.5 / meta.fps, "pyav", return_uint8=True)


def _runs(values: np.ndarray) -> list[range]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _statistics(values: Tensor) -> dict[str, Tensor]:
    """A joint that never moved gets a spread of 1, so that its sensor noise is not blown up."""
    low, high = values.quantile(torch.tensor([0.01, 0.99]), dim=0)
    still = values.std(0, correction=0) < 1e-4
    flat = high - low < 1e-4
    return {
        "mean": values.mean(0),
        "std": values.std(0, correction=0).where(~still, 1.0),
        "min": values.amin(0) - still.float(),
        "max": values.amax(0) + still.float(),
        "q01": low.where(~flat, values.amin(0) - still.float()),
        "q99": high.where(~flat, values.amax(0) + still.float()),
    }
