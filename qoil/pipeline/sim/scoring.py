"""What a simulated task tells the operator. Only these methods may read the simulator's state."""

from abc import ABC, abstractmethod

from numpy.typing import NDArray

from qoil.pipeline.episode import Outcome
from qoil.pipeline.operator.gates import PROGRESS_DISCOUNT


class Scored(ABC):
    stages: tuple[str, ...]  # the last is success
    expert_speed = 1.0  # how fast the expert cruises, as a share of the robot's top speed

    @abstractmethod
    def stage(self) -> int:
        """How many stages are done. Called once on every step."""

    @abstractmethod
    def progress(self) -> float:
        """V*, or any value that rises as the task goes well."""

    def ending(self) -> Outcome | None:
        """How the task has ended by itself, if it has and did not succeed."""
        return None

    def expert(self) -> NDArray:
        """A good action from wherever things are."""
        raise NotImplementedError("This task has no script.")


class ScriptedTask(Scored):
    """Its progress comes from its expert's own estimate."""

    @abstractmethod
    def steps_to_go(self) -> float:
        """Roughly how many steps the expert would need from here."""

    def progress(self) -> float:
        return PROGRESS_DISCOUNT ** self.steps_to_go()
