"""One LeRobot dataset, read in place: whole columns of numbers, and frames on demand."""

import io
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import torch
from lerobot.utils.constants import OBS_IMAGES
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.common.provenance import fingerprint
from qoil.vla.data import dataset_files as files
from qoil.vla.data.dataset_files import DatasetProblems
from qoil.vla.settings import DemoSettings

type Images = dict[str, Tensor]  # by camera: batch x RGB x height x width, uint8

INTERVENTION, SUCCESS = "intervention", "next.success"


class Dataset:
    def __init__(self, root: Path, settings: DemoSettings) -> None:
        self.root, info = root, files.read_info(root)
        features, self._fps = info["features"], info["fps"]
        pictures = {key: feature for key, feature in features.items() if feature["dtype"] in ("image", "video")}
        self.depth_streams = [camera_name(key) for key, feature in pictures.items() if _is_depth(feature)]
        on_offer = {camera_name(key): key for key in pictures if camera_name(key) not in self.depth_streams}
        chosen = [camera_name(name) for name in settings.cameras or on_offer]
        self._cameras = {name: on_offer[name] for name in chosen if name in on_offer}
        self._videos = [key for key in self._cameras.values() if features[key]["dtype"] == "video"]
        mismatches = list(_mismatches(features, settings, chosen, list(on_offer)))
        if broken := list(files.file_problems(root, info, self._videos)):
            raise DatasetProblems(root, broken + mismatches)

        try:
            self._records, tasks = files.read_episodes(root, info, self._videos), files.read_tasks(root, info)
            self._read_rows(sorted(root.glob(files.DATA[info["codebase_version"]])), settings)
            self.instructions = [tasks[index] for index in self._table["task_index"].to_pylist()]
        except (KeyError, ValueError) as error:
            raise DatasetProblems(root, [f"Its metadata and its data do not agree: {error!r}."]) from None
        if problems := mismatches + list(self._content_problems(info, settings)):
            raise DatasetProblems(root, problems)

        self.state, self.action = (np.hstack([*map(self.column, keys)]) for keys in (settings.state, settings.action))
        self.layout = Layout(
            state=tuple(name for key in settings.state for name in _value_names(key, features[key])),
            action=tuple(name for key in settings.action for name in _value_names(key, features[key])),
            cameras={name: _height_and_width(features[key]["shape"]) for name, key in self._cameras.items()},
            fps=round(self._fps),
        )

    def has(self, key: str) -> bool:
        return key in self._table.column_names

    def column(self, key: str) -> np.ndarray:
        """(rows, values), as floats."""
        values = self._table[key].combine_chunks()
        while pa.types.is_nested(values.type):
            values = values.flatten()
        return values.to_numpy(zero_copy_only=False).astype(np.float32).reshape(max(len(self._table), 1), -1)

    def images(self, rows: range) -> Images:
        """From one episode."""
        read = {name: self._video if key in self._videos else self._stills for name, key in self._cameras.items()}
        return {name: read[name](key, rows) for name, key in self._cameras.items()}

    def footage_marks(self, episodes: list[range]) -> tuple[list[int], list[str]]:
        """What stands for these episodes' frames in a hash, since reading them all is slow: each video's size, and
        each episode's last still."""
        stills = sorted(set(self._cameras.values()) - set(self._videos))
        return (
            [self._span(key, rows).file.stat().st_size for key in self._videos for rows in episodes],
            [fingerprint(self._table[key][rows[-1]].as_py()["bytes"]) for key in stills for rows in episodes],
        )

    def _read_rows(self, paths: list[Path], settings: DemoSettings) -> None:
        import pyarrow.dataset  # it brings in pandas, which a run without demos should not wait for

        data = pyarrow.dataset.dataset(list(map(str, paths)))
        wanted = {
            *files.INDEX_COLUMNS,
            INTERVENTION,
            SUCCESS,
            *settings.state,
            *settings.action,
            *self._cameras.values(),
        }
        chosen = pyarrow.dataset.field("episode_index").isin(settings.episodes or list(self._records) or [-1])
        self._table = data.to_table([name for name in data.schema.names if name in wanted], filter=chosen)
        index = self._table["episode_index"].to_numpy()
        edges = [0, *(np.flatnonzero(np.diff(index)) + 1).tolist(), len(index)]
        self.episodes = {int(index[start]): range(start, stop) for start, stop in pairwise(edges) if stop > start}

    def _content_problems(self, info: dict[str, Any], settings: DemoSettings) -> Iterator[str]:
        if not settings.episodes and len(self._records) < max(info["total_episodes"], 1):
            yield f"It lists {len(self._records)} of its episodes. Name those with demos.episodes: {[*self._records]}."
        for number in settings.episodes or self._records:
            if not (record := self._records.get(number)):
                yield f"demos.episodes names {number}, and there is none. It has {_ranges(list(self._records))}."
            elif len(self.episodes.get(number, ())) != record.length:
                yield f"Episode {number} is incomplete. Leave it out with demos.episodes."
            elif missing := [span.file for span in record.videos.values() if not span.file.is_file()]:
                yield f"Episode {number} lacks its video, {missing[0]}."
            elif short := [
                key for key, span in record.videos.items() if span.seconds * self._fps < record.length - 0.5
            ]:
                yield f"Episode {number} has more rows than {short[0]} has frames. Leave it out with demos.episodes."
        index = self._table["episode_index"].to_numpy()
        for key in sorted({*settings.state, *settings.action} & set(info["features"])):
            if not self.has(key):
                yield f"{key} is declared, but is not in the data."
            elif len(bad := np.flatnonzero(~np.isfinite(self.column(key)).all(1))):
                yield f"{key} holds NaN or infinity in episodes {sorted(set(index[bad].tolist()))}."

    def _stills(self, key: str, rows: range) -> Tensor:
        cells = (self._table[key][row].as_py() for row in rows)
        pixels = np.stack([np.asarray(PIL.Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in cells])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _video(self, key: str, rows: range) -> Tensor:
        from lerobot.datasets.video_utils import FrameTimestampError, decode_video_frames  # seconds to import

        # Frames are found by their number, since recorded timestamps often start late or drift.
        span = self._span(key, rows)
        times = [span.start + self._table["frame_index"][row].as_py() / self._fps for row in rows]
        try:
            return decode_video_frames(span.file, times, 0.5 / self._fps, "pyav", return_uint8=True)
        except (FrameTimestampError, OSError, ValueError):
            number = self._table["episode_index"][rows.start]
            raise UserError(f"{span.file} is damaged, or lacks frames of episode {number}.") from None

    def _span(self, key: str, rows: range) -> files.VideoSpan:
        return self._records[self._table["episode_index"][rows.start].as_py()].videos[key]


def camera_name(key: str) -> str:
    return key.removeprefix(f"{OBS_IMAGES}.")


def _mismatches(
    features: dict[str, Any], settings: DemoSettings, chosen: list[str], cameras: list[str]
) -> Iterator[str]:
    if set(chosen) - set(cameras):
        yield f"demos.cameras names {chosen}, but its colour cameras are {cameras}."
    numbers = [key for key, feature in features.items() if feature["dtype"].startswith(("float", "int", "bool"))]
    for setting, keys in (("state", settings.state), ("action", settings.action)):
        if unknown := [key for key in keys if key not in numbers]:
            yield f"demos.{setting} names {unknown}, but its columns of numbers are {numbers}."


def _is_depth(feature: dict[str, Any]) -> bool:
    marks = feature.get("info") or feature.get("video_info") or {}
    return bool(marks.get("is_depth_map") or marks.get("video.is_depth_map"))


def _value_names(key: str, feature: dict[str, Any]) -> list[str]:
    names, size = feature.get("names") or [], int(np.prod(feature["shape"]))
    if isinstance(names, dict):  # such as {"motors": [...]}, or {name: index}
        names = [name for group, own in names.items() for name in (own if isinstance(own, list) else [group])]
    return names if len(names) == size else [f"{key}.{index}" for index in range(size)]


def _height_and_width(shape: list[int]) -> tuple[int, int]:
    return (shape[1], shape[2]) if shape[0] in (1, 3) else (shape[0], shape[1])


def _ranges(numbers: list[int]) -> str:
    whole = numbers and numbers == list(range(len(numbers)))
    return f"episodes 0 to {numbers[-1]}" if whole else f"the episodes {numbers}"
