"""A LeRobot dataset's metadata, in format v3.0 or v2.1, and what is wrong with its files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qoil.common.errors import UserError

INDEX_COLUMNS = ("episode_index", "frame_index", "task_index")
_LFS_POINTER = b"version https://git-lfs"
DATA = {"v3.0": "data/chunk-*/file-*[0-9].parquet", "v2.1": "data/chunk-*/episode_*[0-9].parquet"}
_EPISODES = "meta/episodes/chunk-*/file-*[0-9].parquet"
_METADATA = {"v3.0": ("meta/tasks.parquet", _EPISODES), "v2.1": ("meta/tasks.jsonl", "meta/episodes.jsonl")}


@dataclass(frozen=True)
class VideoSpan:
    """Where one camera's frames of an episode are."""

    file: Path
    start: float  # seconds
    seconds: float


@dataclass(frozen=True)
class EpisodeRecord:
    length: int
    videos: dict[str, VideoSpan]  # by key


class DatasetProblems(UserError):
    def __init__(self, root: Path, problems: list[str]) -> None:
        super().__init__("\n  - ".join([f"The demos in {root} cannot be used:", *problems]))

    def __reduce__(self) -> tuple[Any, ...]:
        return UserError, self.args


def read_info(root: Path) -> dict[str, Any]:
    path = root / "meta" / "info.json"
    try:
        info = json.loads(path.read_bytes())
        return {**info, "fps": float(info["fps"]), "features": dict(info["features"])}
    except FileNotFoundError:
        raise UserError(f"{root} is not a LeRobot dataset: it has no meta/info.json.") from None
    except (KeyError, TypeError, ValueError) as error:
        cause = "it is a Git LFS pointer: run `git lfs pull`" if _is_pointer(path) else repr(error)
        raise UserError(f"Cannot read {path}: {cause}.") from None


def file_problems(root: Path, info: dict[str, Any], videos: list[str]) -> Iterator[str]:
    version = info.get("codebase_version")
    if version not in DATA:
        yield f"Its format is {version}, and only v3.0 and v2.1 are supported. Convert it to v2.1 first."
    needed = (*_METADATA[version], DATA[version]) if version in DATA else ()
    for pattern in needed:
        if not any(root.glob(pattern)):
            yield f"{pattern} is missing. Was the recording or the download cut short?"
    for key in videos:
        if not any(key in path.parts for path in root.glob("videos/**/*.mp4")):
            yield f"The camera {key} is declared, but has no video. Leave it out with demos.cameras."
    # Stray files, such as a backup or what macOS leaves on a drive, are not the dataset's.
    patterns = (*(needed or ["data/*/[!.]*.parquet"]), "videos/**/[!.]*.mp4")
    files = [path for pattern in patterns for path in root.glob(pattern)]
    pointers = sorted(filter(_is_pointer, files))
    if pointers:
        first = pointers[0].relative_to(root)
        yield f"{len(pointers)} of its files, such as {first}, are Git LFS pointers. Run `git lfs pull` there."
    columns: set[str] | None = None
    for path in sorted(set(files) - set(pointers)):
        try:
            if path.suffix == ".parquet":
                names = pq.read_schema(path).names
                if path.is_relative_to(root / "data"):
                    columns = set(names) if columns is None else columns & set(names)
        except pa.ArrowException:
            yield f"{path.relative_to(root)} is unreadable, as when a recording stops before it is finalised."
    for name in INDEX_COLUMNS:
        if columns is not None and name not in columns:
            yield f"Its data has no {name} column."


def read_tasks(root: Path, info: dict[str, Any]) -> dict[int, str]:
    """The words for each task index. A table keeps them in its index or in a column, and in any order."""
    if info["codebase_version"] == "v2.1":
        return {row["task_index"]: row["task"] for row in _json_lines(root / "meta/tasks.jsonl")}
    table = pq.read_table(root / "meta/tasks.parquet")
    words = "task" if "task" in table.column_names else "__index_level_0__"
    return dict(zip(table["task_index"].to_pylist(), map(str, table[words].to_pylist()), strict=True))


def read_episodes(root: Path, info: dict[str, Any], videos: list[str]) -> dict[int, EpisodeRecord]:
    """By their numbers, which may have gaps."""

    def own_file(row: dict[str, Any], key: str) -> VideoSpan:
        number = row["episode_index"]
        place = {"episode_chunk": number // info["chunks_size"], "episode_index": number}
        return VideoSpan(root / info["video_path"].format(video_key=key, **place), 0, row["length"] / info["fps"])

    def shared_file(row: dict[str, Any], key: str) -> VideoSpan:
        place = {name: row[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        start, end = row[f"videos/{key}/from_timestamp"], row[f"videos/{key}/to_timestamp"]
        return VideoSpan(root / info["video_path"].format(video_key=key, **place), start, end - start)

    if info["codebase_version"] == "v2.1":
        rows, span = _json_lines(root / "meta/episodes.jsonl"), own_file
    else:
        rows, span = [], shared_file
        for path in sorted(root.glob(_EPISODES)):
            columns = [name for name in pq.read_schema(path).names if not name.startswith("stats/")]
            rows += pq.read_table(path, columns=columns).to_pylist()
    return {row["episode_index"]: EpisodeRecord(row["length"], {key: span(row, key) for key in videos}) for row in rows}


def _json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER
