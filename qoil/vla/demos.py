"""Demos: the chosen part of a LeRobot dataset, read as whole columns and as batches of frames."""

import io
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.dataset
import torch
from lerobot.datasets.io_utils import load_tasks
from lerobot.datasets.video_utils import FrameTimestampError, decode_video_frames
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from torch import Tensor

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.vla.dataset_files import DatasetProblems, as_version_3, file_problems, read_info
from qoil.vla.settings import DemoSettings

type Images = dict[str, Tensor]  # by camera: batch x RGB x height x width, uint8


class Demos:
    def __init__(self, root: Path, settings: DemoSettings) -> None:
        info = read_info(root)
        features = info["features"]
        on_offer = {
            camera_name(key): key for key, feature in features.items() if feature["dtype"] in ("image", "video")
        }
        chosen = [camera_name(name) for name in settings.cameras or on_offer]
        self._cameras = {name: on_offer[name] for name in chosen if name in on_offer}
        self._videos = [key for key in self._cameras.values() if features[key]["dtype"] == "video"]
        mismatches = list(_mismatches(info, settings, chosen, list(on_offer)))
        broken = list(file_problems(root, info, self._videos))
        if broken:
            raise DatasetProblems(root, broken + mismatches)

        self._root = as_version_3(root, info)
        self._info = read_info(self._root)
        self._read_tables(settings)
        if problems := mismatches + list(self._content_problems(settings)):
            raise DatasetProblems(root, problems)

        self.state, self.action = (
            torch.from_numpy(np.hstack([self._column(key) for key in keys]))
            for keys in (settings.state, settings.action)
        )
        self.instructions = [str(text) for text in load_tasks(self._root).index[self._table["task_index"].to_numpy()]]
        self._episode_end = torch.tensor([episode.stop for episode in self.episodes for _ in episode])
        self.layout = Layout(
            state=tuple(name for key in settings.state for name in _value_names(key, features[key])),
            action=tuple(name for key in settings.action for name in _value_names(key, features[key])),
            cameras={name: _height_and_width(features[key]["shape"]) for name, key in self._cameras.items()},
            fps=info["fps"],
        )

    def __len__(self) -> int:
        return len(self._table)

    def chunks(self, frames: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The `size` actions from each frame on, and which are padding past the episode's end."""
        wanted = frames[:, None] + torch.arange(size)
        last = self._episode_end[frames, None] - 1
        return self.action[wanted.minimum(last)], wanted > last

    def images(self, frames: range) -> Images:
        """Consecutive frames of one episode."""
        read = {name: self._video if key in self._videos else self._stills for name, key in self._cameras.items()}
        return {name: read[name](key, frames) for name, key in self._cameras.items()}

    def batches(self, size: int) -> Iterator[range]:
        """Every frame in order, in ranges that suit `images`."""
        for episode in self.episodes:
            yield from (episode[start : start + size] for start in range(0, len(episode), size))

    def statistics(self) -> dict[str, dict[str, Tensor]]:
        return {OBS_STATE: _statistics(self.state), ACTION: _statistics(self.action)}

    def _read_tables(self, settings: DemoSettings) -> None:
        def tables(folder: str) -> pyarrow.dataset.Dataset:
            return pyarrow.dataset.dataset(sorted(map(str, self._root.glob(f"{folder}/*/*.parquet"))))

        data, episodes = tables("data"), tables("meta/episodes")
        wanted = {
            "episode_index",
            "frame_index",
            "task_index",
            *settings.state,
            *settings.action,
            *self._cameras.values(),
        }
        subset = pyarrow.dataset.field("episode_index").isin(settings.episodes) if settings.episodes else None
        self._table = data.to_table([name for name in data.schema.names if name in wanted], filter=subset)
        index = self._table["episode_index"].to_numpy()
        edges = [0, *(np.flatnonzero(np.diff(index)) + 1).tolist(), len(index)]
        self.episodes = [range(start, stop) for start, stop in pairwise(edges) if stop > start]
        columns = [name for name in episodes.schema.names if not name.startswith("stats/")]
        self._records = {row["episode_index"]: row for row in episodes.to_table(columns).to_pylist()}

    def _content_problems(self, settings: DemoSettings) -> Iterator[str]:
        index = self._table["episode_index"].to_numpy()
        lengths = {int(index[episode.start]): len(episode) for episode in self.episodes}
        for episode in settings.episodes or range(max(self._info["total_episodes"], 1)):
            if episode not in self._records or lengths.get(episode) != self._records[episode]["length"]:
                if episode < self._info["total_episodes"] or not settings.episodes:
                    yield f"Episode {episode} is incomplete. Leave it out with demos.episodes."
            elif missing := [key for key in self._videos if not self._video_file(key, episode).is_file()]:
                yield f"Episode {episode} lacks its video, {self._video_file(missing[0], episode)}."
        for key in sorted({*settings.state, *settings.action} & set(self._info["features"])):
            if key not in self._table.column_names:
                yield f"{key} is declared, but is not in the data."
            elif len(bad := np.flatnonzero(~np.isfinite(self._column(key)).all(1))):
                yield f"{key} holds NaN or infinity in episodes {sorted(set(index[bad].tolist()))}."

    def _column(self, key: str) -> np.ndarray:
        values = self._table[key].combine_chunks()
        while pa.types.is_nested(values.type):
            values = values.flatten()
        return values.to_numpy(zero_copy_only=False).astype(np.float32).reshape(max(len(self), 1), -1)

    def _stills(self, key: str, frames: range) -> Tensor:
        cells = self._table[key].slice(frames.start, len(frames)).to_pylist()
        pixels = np.stack([np.asarray(PIL.Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in cells])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _video(self, key: str, frames: range) -> Tensor:
        # Frames are found by their number, since recorded timestamps often start late or drift.
        episode, fps = self._table["episode_index"][frames.start].as_py(), self._info["fps"]
        start = self._records[episode][f"videos/{key}/from_timestamp"]
        times = start + self._table["frame_index"].slice(frames.start, len(frames)).to_numpy() / fps
        path = self._video_file(key, episode)
        try:
            return decode_video_frames(path, times.tolist(), 0.5 / fps, "pyav", return_uint8=True)
        except (FrameTimestampError, OSError, ValueError):
            raise UserError(f"{path} is damaged, or lacks frames of episode {episode}.") from None

    def _video_file(self, key: str, episode: int) -> Path:
        place = {name: self._records[episode][f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        return self._root / self._info["video_path"].format(video_key=key, **place)


def camera_name(key: str) -> str:
    return key.removeprefix(f"{OBS_IMAGES}.")


def _mismatches(info: dict[str, Any], settings: DemoSettings, chosen: list[str], cameras: list[str]) -> Iterator[str]:
    if set(chosen) - set(cameras):
        yield f"demos.cameras names {chosen}, but its cameras are {cameras}."
    numbers = [
        key for key, feature in info["features"].items() if feature["dtype"].startswith(("float", "int", "bool"))
    ]
    for setting, keys in (("state", settings.state), ("action", settings.action)):
        if unknown := [key for key in keys if key not in numbers]:
            yield f"demos.{setting} names {unknown}, but its columns of numbers are {numbers}."
    if unknown_episodes := [episode for episode in settings.episodes or () if episode >= info["total_episodes"]]:
        yield f"demos.episodes names {unknown_episodes}, but its episodes are 0 to {info['total_episodes'] - 1}."


def _value_names(key: str, feature: dict[str, Any]) -> list[str]:
    names, size = feature.get("names") or [], int(np.prod(feature["shape"]))
    if isinstance(names, dict):  # such as {"motors": [...]}, or {name: index}
        names = [name for group, own in names.items() for name in (own if isinstance(own, list) else [group])]
    return names if len(names) == size else [f"{key}.{index}" for index in range(size)]


def _height_and_width(shape: list[int]) -> tuple[int, int]:
    return (shape[1], shape[2]) if shape[0] == 3 else (shape[0], shape[1])


def _statistics(values: Tensor) -> dict[str, Tensor]:
    """A joint that never moved gets a spread of 1, so that its sensor noise is not blown up."""
    low, high = values.quantile(torch.tensor([0.01, 0.99]), dim=0)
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
