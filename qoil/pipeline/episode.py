"""The episode is the record. Replay, datasets and results are all views of these files."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.errors import UserError
from qoil.pipeline.frames import Encoded
from qoil.pipeline.interfaces import Outcome
from qoil.storage import read_arrays, read_json, write_arrays, write_json

VERSION = 1
_FRAMES = "frames."


@dataclass(frozen=True)
class Episode:
    """T steps, and the T + 1 observations around them."""

    outcome: Outcome
    # T + 1 each:
    time: NDArray
    state: NDArray
    command: NDArray
    velocity: NDArray
    base: NDArray
    lag: NDArray
    stage: NDArray
    progress: NDArray
    frames: dict[str, list[Encoded]]
    # T each:
    proposal: NDArray
    action: NDArray
    takeover: NDArray

    def __len__(self) -> int:
        return len(self.action)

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


class EpisodeStore:
    """A folder of numbered episodes, each written once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._corrections_file = folder.with_name(f"{folder.name}.corrections.json")
        self._corrected = {record["episode"]: record["outcome"] for record in self._corrections()}

    def __len__(self) -> int:
        names = {path.name for path in self.folder.glob("[0-9]*.safetensors")}
        if missing := {self.path(index).name for index in range(len(names))} - names:
            raise UserError(f"{self.folder / min(missing)} is missing, though later episodes are there. Put it back.")
        return len(names)

    def __iter__(self) -> Iterator[Episode]:
        """Every episode, without its frames."""
        return (self.read(index, frames=False) for index in range(len(self)))

    def path(self, index: int) -> Path:
        return self.folder / f"{index:06d}.safetensors"

    def write(self, index: int, episode: Episode) -> None:
        if self.path(index).exists():
            raise FileExistsError(f"{self.path(index)} exists, and episodes are never rewritten.")
        arrays = {field.name: getattr(episode, field.name) for field in fields(episode) if field.type is NDArray}
        for camera, frames in episode.frames.items():
            arrays[f"{_FRAMES}bytes.{camera}"] = np.concatenate(frames)
            arrays[f"{_FRAMES}ends.{camera}"] = np.cumsum([len(frame) for frame in frames])
        write_arrays(self.path(index), arrays, VERSION, outcome=episode.outcome, cameras=list(episode.frames))

    def read(self, index: int, frames: bool = True) -> Episode:
        arrays, facts = read_arrays(self.path(index), VERSION, skip=None if frames else _FRAMES)
        footage = {
            camera: np.split(arrays.pop(f"{_FRAMES}bytes.{camera}"), arrays.pop(f"{_FRAMES}ends.{camera}")[:-1])
            for camera in (facts["cameras"] if frames else ())
        }
        return Episode(outcome=self._corrected.get(index, facts["outcome"]), frames=footage, **arrays)

    def correct(self, index: int, outcome: Outcome) -> None:
        """Give an episode another verdict, as a record beside it."""
        record = {"episode": index, "outcome": outcome, "time": datetime.now().astimezone().isoformat()}
        write_json(self._corrections_file, {"version": VERSION, "corrections": [*self._corrections(), record]})
        self._corrected[index] = outcome

    def _corrections(self) -> list[dict[str, Any]]:
        return read_json(self._corrections_file, VERSION)["corrections"] if self._corrections_file.exists() else []
