"""What a simulated task supplies. Its scoring and its expert alone read the simulator's state."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from numpy.typing import NDArray

from qoil.errors import UserError, suggest
from qoil.pipeline.sim import tasks
from qoil.pipeline.sim.hand import Hand

type Point = tuple[float, float, float]


class Task(ABC):
    stages: ClassVar[tuple[str, ...]]  # the last is success
    objects: ClassVar[tuple[str, ...]]  # the bodies whose poses a state-based recipe sees
    arms: ClassVar[tuple[str, ...]] = ("arm",)
    turns: ClassVar[bool] = False  # whether each arm's action has a yaw, between z and the grip
    view: ClassVar[tuple[Point, Point] | None] = None  # where the `agentview` camera stands, and what it looks at

    def __init__(self, **options: Any) -> None:
        self.env = self.build(**options)
        self.hands = [Hand(self.env, index) for index in range(len(self.arms))]

    @abstractmethod
    def build(self, **options: Any) -> Any:
        """The robosuite environment, made with `options`."""

    def reset(self) -> None:
        self.env.reset()

    def position(self, body: str) -> NDArray:
        return self.env.sim.data._data.body(body).xpos.copy()

    def rotation(self, body: str) -> NDArray:
        return self.env.sim.data._data.body(body).xmat.reshape(3, 3).copy()

    @abstractmethod
    def stage(self) -> int:
        """How many stages are done. Called once on every step."""

    @abstractmethod
    def expert(self) -> NDArray:
        """A good action from wherever things are: x, y, z, yaw if it `turns`, and grip, for each arm."""

    @abstractmethod
    def steps_to_go(self) -> float:
        """Roughly how many steps the expert would need from here."""


def find_task(name: str) -> type[Task]:
    """The class `Lift` in `tasks/lift.py`, and so on."""
    names = [module.name for module in pkgutil.iter_modules(tasks.__path__)]
    if name not in names:
        raise UserError(f"robot.task: there is no task '{name}'. {suggest(name, names)}")
    return getattr(importlib.import_module(f"{tasks.__name__}.{name}"), name.title().replace("_", ""))
