"""What every simulated robot has in common. It advances one step for each command."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from qoil.common.layout import Image, Layout, Vector
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.scoring import Scored
from qoil.residual.limiter import Limiter
from qoil.rl.settings import MethodName

VIEW_SIZE = 320  # pixels a side
NOISE_MEMORY = 0.9  # independent noise would cancel within a slice, and the critics would see no other action


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    png: bytes


class Simulator(ABC):
    task: Scored
    console_methods: ClassVar[tuple[MethodName, ...]] = ()  # those that a person may switch between

    def __init__(self, settings: Any, spec: RobotSpec | None = None) -> None:
        self.spec = spec or self.describe(settings)

    @staticmethod
    @abstractmethod
    def describe(settings: Any, expected: Layout | None = None) -> RobotSpec:
        """A simulator whose values have no names of their own takes those of `expected`."""

    @staticmethod
    def pictures(run: RunFolder, for_report: bool = False) -> list[Picture]:
        """What the run has learned, if the state is small enough to draw."""
        return []

    @abstractmethod
    def _start(self, seed: int) -> None: ...

    @abstractmethod
    def _sense(self) -> tuple[Vector, dict[str, Image]]: ...

    @abstractmethod
    def _step(self, command: Vector) -> None: ...

    def show_scene(self) -> None:  # noqa: B027
        """From now on, give a person a larger view of the scene than the policy's cameras do, if there is one."""

    def _view(self) -> Image | None:
        return None

    def reset(self, seed: int) -> None:
        self._start(seed)
        limits, size = self.spec.limits, len(self.spec.layout.action)
        # Position targets start from where the joints are.
        rest = self._sense()[0][:size] if any(limits.absolute) else np.zeros(size, np.float32)
        self._limiter = Limiter(limits, rest)

    def observe(self) -> Observation:
        return Observation(*self._sense(), self._limiter.command, self._limiter.velocity, self._view())

    def send(self, action: Vector) -> Vector:
        command = self._limiter.limit(action)
        self._step(command)
        return command

    def wait(self) -> None:  # noqa: B027
        """Its time stands still, so a pause uses up none of an env's own limit."""

    def stop(self) -> None:  # noqa: B027
        """It moves only when it is sent a command."""

    def close(self) -> None:  # noqa: B027
        """Free its renderer, if it has one."""
