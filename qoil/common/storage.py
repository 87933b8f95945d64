"""Files that are either whole or absent, and that say which format they are in."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from qoil.common.errors import DamagedFile, UserError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path to write a file or folder at. It takes `path`'s place once it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    remove(draft)
    try:
        yield draft
        for entry in (*draft.rglob("*"), draft):
            _sync(entry)
        draft.replace(path)
        _sync(path.parent)
    finally:
        remove(draft)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """The fields of a JSON object, once its `version` has been checked."""
    try:
        fields = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing.") from None
    except (TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Restore it from a copy.") from None
    if "version" not in fields:
        raise DamagedFile(f"{path} is damaged (it has no version). Restore it from a copy.")
    require_version(path, fields.pop("version"), version)
    return fields


def write_arrays(path: Path, arrays: Mapping[str, NDArray], version: int, **facts: Any) -> None:
    """Write a safetensors file whose header holds the format version and `facts`, as JSON."""
    header = {"qoil": json.dumps({"version": version, **facts})}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic(path) as draft:
        try:
            safetensors.numpy.save_file(contiguous, draft, header)
        except SafetensorError as error:  # which is how it reports a full disk
            raise OSError(str(error)) from error
        draft.chmod(path.parent.stat().st_mode & 0o666)  # it makes files that only their owner can read


def read_arrays(path: Path, version: int, skip: str | None = None) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """The arrays and facts from `write_arrays`, less the arrays whose names start with `skip`."""
    try:
        with safe_open(path, "numpy") as file:
            facts = json.loads((file.metadata() or {})["qoil"])
            require_version(path, facts.pop("version"), version)
            names = [name for name in file.offset_keys() if skip is None or not name.startswith(skip)]
            return {name: file.get_tensor(name) for name in names}, facts
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing.") from None
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Restore it from a copy.") from None


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Clear what a killed writer left. Only the holder of the folder's lock may."""
    for pattern in (".*.draft", ".tmp*"):
        for depth in ("", "*/", "trials/*/"):
            for path in folder.glob(depth + pattern):
                remove(path)


def require_version(path: Path, found: object, supported: int) -> None:
    if found not in range(1, supported + 1):
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {supported}. Upgrade qoil-pipeline."
        )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
