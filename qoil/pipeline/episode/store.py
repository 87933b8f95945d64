"""The episode is the record. Replay, datasets and results are all views of these files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from qoil.common.errors import DamagedFile
from qoil.common.provenance import fingerprint
from qoil.common.storage import read_arrays, read_json, write_arrays, write_json
from qoil.pipeline.episode.frames import Footage

VERSION = 2  # it added video, and each plan's age
CORRECTIONS_VERSION = 1
_FRAMES = "frames."

type Outcome = Literal["success", "failure", "timeout", "interrupted", "discarded"]


@dataclass(frozen=True)
class Episode:
    """T steps, and the T + 1 observations around them."""

    outcome: Outcome
    time: NDArray  # (T + 1,) seconds since the first observation
    state: NDArray  # (T + 1, state)
    command: NDArray  # (T + 1, action): the last command sent
    velocity: NDArray  # (T + 1, action): its change from the one before
    base: NDArray  # (T + 1, horizon, action): the slice of the base's plan in force
    lag: NDArray  # (T + 1,) steps by which that plan was late
    age: NDArray  # (T + 1,) steps since it was asked for
    stage: NDArray  # (T + 1,) how many stages were done
    progress: NDArray  # (T + 1,) the simulated operator's V*, or NaN
    frames: dict[str, Footage]  # T + 1 for each camera
    proposal: NDArray  # (T, action): what the policy would have done
    action: NDArray  # (T, action): what was executed
    takeover: NDArray  # (T, action): true where the operator was in control
    setup: dict[str, Any] = field(default_factory=dict)  # what it ran under. The first release recorded none

    def __len__(self) -> int:
        return len(self.action)

    @property
    def identity(self) -> str:
        """The same in every copy, whatever its verdict."""
        return fingerprint(self.time, self.state, self.action, self.takeover)

    @property
    def succeeded(self) -> bool:
        return self.outcome == "success"

    @property
    def taken_over(self) -> NDArray[np.bool_]:
        """For each step, whether the operator controlled any arm."""
        return self.takeover.max(-1)

    @property
    def operator_steps(self) -> int:
        return int(self.taken_over.sum())

    @property
    def succeeded_alone(self) -> bool:
        return self.succeeded and not self.operator_steps

    @property
    def counts_as_trial(self) -> bool:
        """Quitting or discarding after a takeover does not undo the failure."""
        return self.outcome not in ("discarded", "interrupted") or self.operator_steps > 0

    @property
    def stages_alone(self) -> int:
        """How many stages were done before any takeover."""
        alone_until = int(self.taken_over.argmax()) if self.operator_steps else len(self)
        return int(self.stage[: alone_until + 1].max())


class EpisodeStore:
    """A folder of numbered episodes, each written once."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.damaged = self.folder / "damaged"
        self._corrections_file = self.folder.with_name(f"{self.folder.name}.corrections.json")

    @property
    def corrected(self) -> dict[int, Outcome]:
        return {record["episode"]: record["outcome"] for record in self._corrections()}

    def indices(self) -> list[int]:
        """The episodes' numbers. One that was set aside or deleted leaves a gap."""
        return _numbers_in(self.folder)

    def next_index(self) -> int:
        return max([*self.indices(), *_numbers_in(self.damaged)], default=-1) + 1

    def __len__(self) -> int:
        return len(self.indices())

    def __iter__(self) -> Iterator[Episode]:
        """Every episode, without its frames."""
        return (episode for _, episode in self.items())

    def items(self) -> Iterator[tuple[int, Episode]]:
        return ((index, self.read(index, frames=False)) for index in self.indices())

    def path(self, index: int) -> Path:
        return self.folder / f"{index:06d}.safetensors"

    def write(self, index: int, episode: Episode) -> None:
        if self.path(index).exists():
            raise FileExistsError(f"{self.path(index)} exists, and episodes are never rewritten.")
        if index in self.corrected:  # it was the verdict on a deleted episode of this number
            self._write_corrections([record for record in self._corrections() if record["episode"] != index])
        arrays = {each.name: getattr(episode, each.name) for each in fields(episode) if each.type is NDArray}
        for camera, frames in episode.frames.items():
            arrays[f"{_FRAMES}bytes.{camera}"] = np.concatenate(frames)
            arrays[f"{_FRAMES}ends.{camera}"] = np.cumsum([len(frame) for frame in frames])
        facts = {"outcome": episode.outcome, "cameras": list(episode.frames), "setup": episode.setup}
        facts["codecs"] = {camera: footage.codec for camera, footage in episode.frames.items()}
        write_arrays(self.path(index), arrays, VERSION, **facts)

    def read(self, index: int, frames: bool = True) -> Episode:
        arrays, facts = read_arrays(self.path(index), VERSION, skip=None if frames else _FRAMES)
        footage = {
            camera: Footage(
                np.split(arrays.pop(f"{_FRAMES}bytes.{camera}"), arrays.pop(f"{_FRAMES}ends.{camera}")[:-1]),
                facts.get("codecs", {}).get(camera, "stills"),
            )
            for camera in (facts["cameras"] if frames else ())
        }
        arrays.setdefault("age", arrays["lag"])  # version 1 lacks it, and a plan is at least as old as it was late
        outcome = self.corrected.get(index, facts["outcome"])
        return Episode(outcome=outcome, frames=footage, setup=facts.get("setup", {}), **arrays)

    def set_aside_damaged(self) -> list[Path]:
        """Move each file that cannot be read into `damaged/`, and return where they now are."""
        moved = []
        for index in self.indices():
            try:
                require_whole(self.path(index))
            except DamagedFile:
                self.damaged.mkdir(exist_ok=True)
                moved.append(self.path(index).rename(self.damaged / self.path(index).name))
        return moved

    def correct(self, index: int, outcome: Outcome) -> None:
        """Give an episode another verdict, as a record beside it."""
        record = {"episode": index, "outcome": outcome, "time": datetime.now().astimezone().isoformat()}
        with FileLock(self._corrections_file.with_name(f".{self.folder.name}.lock")):  # a run may be under way
            self._write_corrections([*self._corrections(), record])

    def _corrections(self) -> list[dict[str, Any]]:
        file = self._corrections_file
        return read_json(file, CORRECTIONS_VERSION)["corrections"] if file.exists() else []

    def _write_corrections(self, records: list[dict[str, Any]]) -> None:
        write_json(self._corrections_file, {"version": CORRECTIONS_VERSION, "corrections": records})


def require_whole(path: Path) -> None:
    read_arrays(path, VERSION, skip="")  # the header alone, which covers the file's length


def _numbers_in(folder: Path) -> list[int]:
    stems = (path.stem for path in folder.glob("*.safetensors"))
    return sorted(int(stem) for stem in stems if re.fullmatch("[0-9]{6}", stem))
