"""What the episode loop talks to. Simulation and a rig each supply their own."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.layout import Image, Layout, Vector
from qoil.residual.limits import Limits

type Role = Literal["demonstrate", "assist", "watch"]
type Outcome = Literal["success", "failure", "timeout", "interrupted", "discarded"]


@dataclass(frozen=True)
class Observation:
    state: Vector
    images: dict[str, Image]
    command: Vector  # the last command sent
    velocity: Vector  # how far it was from the one before


@dataclass(frozen=True)
class RobotSpec:
    """Everything about a robot that is known without connecting to it."""

    layout: Layout
    limits: Limits
    reach: tuple[float, ...]  # the residual's largest correction to each action value
    noise: tuple[float, ...]  # the standard deviation of exploration, likewise
    noise_memory: float  # how much of one step's noise carries into the next, from 0 to 1
    stages: tuple[str, ...]  # the last is success
    max_steps: int
    # For steering, by index into an action: the hand's velocities, and each gripper's open and closed value.
    axes: dict[int, str] = field(default_factory=dict)
    grips: dict[int, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    """What the operator does on one step."""

    takeover: NDArray[np.bool_]  # per action value, so that each arm can be taken alone
    action: Vector  # read where `takeover` is set
    stage: int = 0  # how many stages are done
    outcome: Outcome | None = None
    paused: bool = False
    progress: float = np.nan  # a simulated operator's value of the state. Only `fit-pam` reads it


@dataclass(frozen=True)
class Proposal:
    """What the policy would do on one step."""

    action: Vector
    base: Vector  # the next `horizon` steps of the base plan in force
    lag: int = 0  # how many steps late that plan arrived


class Robot(Protocol):
    spec: RobotSpec

    def reset(self, seed: int) -> None: ...

    def observe(self) -> Observation: ...

    def send(self, action: Vector) -> Vector:
        """Limit the action, execute it, and return what was executed."""

    def stop(self) -> None:
        """Come to rest."""


class Operator(Protocol):
    def begin(self, seed: int, role: Role) -> None:
        """Get ready for an episode, or raise `OperatorQuit`."""

    def decide(self, observation: Observation) -> Decision: ...


class Policy(Protocol):
    def reset(self, seed: int) -> None: ...

    def forget_plan(self) -> None:
        """Never propose anything that was planned before this call."""

    def propose(self, observation: Observation) -> Proposal: ...


class Watcher(Protocol):
    """Sees what happens. Neither method may block."""

    def stepped(self, observation: Observation, proposal: Proposal | None) -> None: ...

    def saved(self) -> None: ...


class Clock(Protocol):
    def start(self) -> None: ...

    def tick(self) -> float:
        """Wait for the next step, and return its time in seconds since `start`."""
