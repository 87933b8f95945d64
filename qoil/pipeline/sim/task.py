"""What a simulated task supplies. Its scoring and its expert alone read the simulator's state."""

import importlib
import inspect
import pkgutil
import sys
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from qoil.common.errors import UserError, suggest
from qoil.pipeline.sim import tasks
from qoil.pipeline.sim.hand import Hand
from qoil.pipeline.sim.scoring import ScriptedTask

type Point = tuple[float, float, float]


class View(NamedTuple):
    camera: str
    position: Point
    target: Point


class Task(ScriptedTask):
    objects: ClassVar[tuple[str, ...]]  # the bodies whose poses a state-based recipe sees
    expert_speed = 0.75  # `Hand.towards` goes at 0.6 to 1
    arms: ClassVar[tuple[str, ...]] = ("arm",)
    turns: ClassVar[bool] = False  # whether each arm's action has a yaw, between z and the grip
    views: ClassVar[tuple[View, ...]] = ()  # robosuite's cameras that it moves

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
    def expert(self) -> NDArray:
        """A good action from wherever things are: x, y, z, yaw if it `turns`, and grip, for each arm."""


def find_task(name: str) -> type[Task]:
    """A user's `package.module:Class`, or for a built-in name the class `Lift` in `tasks/lift.py`, and so on."""
    if ":" in name:
        return _users_task(*name.split(":", 1))
    names = [module.name for module in pkgutil.iter_modules(tasks.__path__)]
    if name not in names:
        raise UserError(
            f"robot.task: there is no task '{name}'. {suggest(name, names)} Give your own as package.module:Class."
        )
    return getattr(importlib.import_module(f"{tasks.__name__}.{name}"), name.title().replace("_", ""))


def _users_task(module_name: str, class_name: str) -> type[Task]:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `python -m` looks there, and an installed command does not
    try:
        module = importlib.import_module(module_name)
    except (ImportError, TypeError, ValueError) as error:
        raise UserError(f"robot.task: cannot import '{module_name}': {error}.") from None
    found = {
        name: kind
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Task) and kind is not Task
    }
    if class_name not in found:
        advice = suggest(class_name, found) if found else "It has none."
        raise UserError(f"robot.task: {module_name} has no subclass of Task named '{class_name}'. {advice}")
    task = found[class_name]
    if missing := sorted({*task.__abstractmethods__, *({"stages", "objects"} - set(dir(task)))}):
        raise UserError(f"robot.task: {class_name} must define {', '.join(missing)}.")
    return task
