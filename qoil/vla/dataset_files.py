"""Finds a LeRobot dataset, converts an old one on a copy, and says what is wrong with its files."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.utils.constants import HF_LEROBOT_HOME

from qoil.errors import UserError
from qoil.storage import atomic

CONVERTED = HF_LEROBOT_HOME / "qoil-converted"
_LFS_POINTER = b"version https://git-lfs"
_REQUIRED = {
    "v3.0": ("meta/tasks.parquet", "meta/episodes/*/*.parquet", "data/*/*.parquet"),
    "v2.1": ("meta/tasks.jsonl", "meta/episodes.jsonl", "meta/episodes_stats.jsonl", "data/*/*.parquet"),
}


class DatasetProblems(UserError):
    def __init__(self, root: Path, problems: list[str]) -> None:
        super().__init__("\n  - ".join([f"The demos in {root} cannot be used:", *problems]))

    def __reduce__(self) -> tuple[Any, ...]:
        return UserError, self.args


def read_info(root: Path) -> dict[str, Any]:
    path = root / "meta" / "info.json"
    try:
        info = json.loads(path.read_bytes())
        return {**info, "fps": round(info["fps"]), "features": dict(info["features"])}
    except FileNotFoundError:
        raise UserError(f"{root} is not a LeRobot dataset: it has no meta/info.json.") from None
    except (KeyError, TypeError, ValueError) as error:
        cause = "it is a Git LFS pointer: run `git lfs pull`" if _is_pointer(path) else repr(error)
        raise UserError(f"Cannot read {path}: {cause}.") from None


def file_problems(root: Path, info: dict[str, Any], videos: list[str]) -> Iterator[str]:
    version = info.get("codebase_version")
    if version not in _REQUIRED:
        yield f"Its format is {version}, and only v3.0 and v2.1 are supported. Convert it to v2.1 first."
    for pattern in _REQUIRED.get(str(version), ()):
        if not any(root.glob(pattern)):
            yield f"{pattern} is missing. Was the recording or the download cut short?"
    for key in videos:
        if not any(key in path.parts for path in root.glob("videos/**/*.mp4")):
            yield f"The camera {key} is declared, but has no video. Leave it out with demos.cameras."
    files = [path for pattern in ("meta/**/*.*", "data/**/*.parquet", "videos/**/*.mp4") for path in root.glob(pattern)]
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
    for name in ("episode_index", "frame_index", "task_index"):
        if columns is not None and name not in columns:
            yield f"Its data has no {name} column."


def as_version_3(root: Path, info: dict[str, Any]) -> Path:
    """LeRobot's converter works in place, so it gets a copy. The result is kept until the original changes."""
    if info["codebase_version"] == "v3.0":
        return root
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    files = sorted(path for part in ("meta", "data", "videos") for path in (root / part).rglob("*") if path.is_file())
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    converted = CONVERTED / hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
    if not converted.exists():
        with atomic(converted) as draft, tempfile.TemporaryDirectory(dir=CONVERTED) as scratch:
            copy = Path(scratch) / "demos"
            for path in files:
                (copy / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy / path.relative_to(root))
            try:
                convert_dataset("local/demos", root=copy, push_to_hub=False)
            except (KeyError, OSError, ValueError) as error:
                raise DatasetProblems(root, [f"LeRobot could not convert it from v2.1: {error!r}"]) from None
            copy.rename(draft)
    return converted


def _is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER
