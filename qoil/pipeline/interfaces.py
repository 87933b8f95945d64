"""What the episode loop talks to. Simulation and a rig each supply their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.common.layout import Image, Layout, Vector
from qoil.pipeline.episode import Episode, EpisodeStore, Outcome
from qoil.residual.limits import Limits

type Role = Literal["demonstrate", "assist", "watch"]
type Judge = Literal["operator", "simulator", "detector"]
type Watchdog = Callable[[], str | None]  # called on every step. It may raise, or give a reason to pause


@dataclass(frozen=True)
class Observation:
    state: Vector
    images: dict[str, Image]
    command: Vector  # the last command sent
    velocity: Vector  # how far it was from the one before
    view: Image | None = None  # of a simulated scene, for a person alone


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
    instruction: str | None = None  # the task's own words, if it has any
    # For steering, by index into an action: the push that moves it and by how much at full tilt, and each
    # gripper's open and closed value.
    axes: dict[int, tuple[str, float]] = field(default_factory=dict)
    grips: dict[int, tuple[float, float]] = field(default_factory=dict)
    floor_size: float | None = None  # if the camera looks straight down on a square floor, its side in state units


@dataclass(frozen=True)
class Decision:
    """What the operator does on one step."""

    takeover: NDArray[np.bool_]  # per action value, so that each arm can be taken alone
    action: Vector  # read where `takeover` is set
    stage: int = 0  # how many stages are done
    outcome: Outcome | None = None
    paused: bool = False
    clock_stopped: bool = False  # a person is in control, so the step does not count towards the time limit
    stage_undone: bool = False  # earlier steps marked a stage by mistake
    judge: Judge = "simulator"  # who gave the outcome
    progress: float = np.nan  # a simulated operator's value of the state. Only `fit-pam` reads it


@dataclass(frozen=True)
class Proposal:
    """What the policy would do on one step."""

    action: Vector
    base: Vector  # the next `horizon` steps of the base plan in force
    lag: int = 0  # how many steps late that plan arrived
    age: int = 0  # how many steps ago it was asked for
    features: Vector | None = None  # of the frames that it was made from


class Robot(Protocol):
    spec: RobotSpec

    def reset(self, seed: int) -> None: ...

    def observe(self) -> Observation: ...

    def send(self, action: Vector) -> Vector:
        """Limit the action, execute it, and return what was executed."""

    def wait(self) -> None:
        """Called in place of `send` on each step of a pause."""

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


class Clock(Protocol):
    def start(self) -> None: ...

    def tick(self) -> float:
        """Wait for the next step, and return its time in seconds since `start`."""


class Scorer(Protocol):
    """Marks the stages in the operator's place: a simulated task, or the detector."""

    def stage(self) -> int: ...

    def ending(self) -> Outcome | None: ...


class Subscriber:
    """Is told what the loop does. No method may block."""

    def on_station_open(self, spec: RobotSpec) -> None:
        pass

    def on_station_close(self) -> None:
        pass

    def on_episode_start(self, role: Role, store: EpisodeStore | None) -> None:
        """`store` is where it will be saved, if it will be."""

    def on_step(self, observation: Observation, proposal: Proposal | None) -> None:
        """`proposal` is None while the episode is paused."""

    def on_time(self, steps_left: int) -> None:
        pass

    def on_episode_saved(self, index: int, episode: Episode) -> None:
        pass


type Subscribers = Sequence[Subscriber]


@dataclass(frozen=True)
class Station:
    """A robot, who operates it, and the clock that they run on."""

    robot: Robot
    operator: Operator
    clock: Clock
    try_again: Callable[[str], bool] = lambda problem: False  # asks the operator to put something right
    halt: Callable[[str], object] = lambda fault: None  # makes the robot safe after a fault
    subscribers: Subscribers = ()
    setup: dict[str, Any] = field(default_factory=dict)  # the settings that its episodes record
