"""Builds an episode step by step. Frames are compressed on other threads."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from qoil.common.layout import Vector
from qoil.pipeline.episode import Episode, Outcome
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.interfaces import Decision, Judge, Observation, Proposal


@cache
def _encoder(camera: str) -> ThreadPoolExecutor:
    """One thread for each camera keeps its frames in order."""
    return ThreadPoolExecutor(1, f"frames-{camera}")


class Recorder:
    def __init__(self) -> None:
        self.outcome: Outcome = "interrupted"  # until there is a verdict
        self.judge: Judge = "operator"
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._frames: dict[str, Footage] = defaultdict(Footage)
        self._encoding: list[Future[None]] = []

    def __len__(self) -> int:
        return len(self._columns["action"])

    def observe(self, time: float, observation: Observation, decision: Decision, proposal: Proposal) -> None:
        if decision.stage_undone:
            self._columns["stage"] = [min(stage, decision.stage) for stage in self._columns["stage"]]
        self._append(
            time=time,
            state=observation.state,
            command=observation.command,
            velocity=observation.velocity,
            base=proposal.base,
            lag=proposal.lag,
            age=proposal.age,
            stage=decision.stage,
            progress=decision.progress,
        )
        self._images = observation.images

    def act(self, decision: Decision, proposal: Proposal, executed: Vector) -> None:
        self._append(proposal=proposal.action, action=executed, takeover=decision.takeover)
        self._compress_images()

    def finish(self) -> Episode:
        self._compress_images()
        return self._episode()

    def salvage(self) -> Episode | None:
        """After a fault: the steps whose result was seen, if there are any."""
        if len(self._columns["time"]) > len(self):
            return self.finish() if len(self) else None
        for name in ("proposal", "action", "takeover"):
            del self._columns[name][-1:]
        return self._episode() if len(self) else None

    def _episode(self) -> Episode:
        for frame in self._encoding:
            frame.result()
        columns = {name: np.array(rows) for name, rows in self._columns.items()}
        columns["time"] -= columns["time"][0]
        return Episode(self.outcome, frames=dict(self._frames), setup={"judge": self.judge}, **columns)

    def _compress_images(self) -> None:
        """Only once the step's command is out, so that the other threads cannot delay it."""
        for camera, image in self._images.items():
            self._encoding.append(_encoder(camera).submit(self._frames[camera].add, image))

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self._columns[name].append(value)
