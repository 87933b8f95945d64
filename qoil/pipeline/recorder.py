"""Builds an episode step by step. Frames are compressed on another thread."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from qoil.layout import Vector
from qoil.pipeline.episode import Episode
from qoil.pipeline.frames import Encoded, encode
from qoil.pipeline.interfaces import Decision, Observation, Outcome, Proposal

_ENCODER = ThreadPoolExecutor(1, "frames")


class Recorder:
    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._frames: dict[str, list[Future[Encoded]]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._columns["action"])

    def observe(self, time: float, observation: Observation, decision: Decision, proposal: Proposal) -> None:
        self._append(
            time=time,
            state=observation.state,
            command=observation.command,
            velocity=observation.velocity,
            base=proposal.base,
            lag=proposal.lag,
            stage=decision.stage,
            progress=decision.progress,
        )
        self._images = observation.images

    def act(self, decision: Decision, proposal: Proposal, executed: Vector) -> None:
        self._append(proposal=proposal.action, action=executed, takeover=decision.takeover)
        self._compress_images()

    def finish(self, outcome: Outcome) -> Episode:
        self._compress_images()
        frames = {camera: [frame.result() for frame in futures] for camera, futures in self._frames.items()}
        columns = {name: np.array(rows) for name, rows in self._columns.items()}
        columns["time"] -= columns["time"][0]
        return Episode(outcome, frames=frames, **columns)

    def _compress_images(self) -> None:
        """Only once the step's command is out, so that the other thread cannot delay it."""
        for camera, image in self._images.items():
            self._frames[camera].append(_ENCODER.submit(encode, image))

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self._columns[name].append(value)
