"""The phases of an episode with a person at the controls, and the events that move between them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol

from qoil.pipeline.interfaces import Role

type Verdict = Literal["success", "failure", "time_out", "discard"]
type Action = Verdict | Literal["go", "take_over", "hand_back", "pause", "stage", "undo", "quit", "release"]
type Pedal = Literal["left", "middle", "right"]


class Phase(StrEnum):
    HELD = "held"  # between episodes, and nothing moves until the operator says so
    HOMING = "homing"
    WAITING = "waiting"  # for the scene to be reset
    POLICY = "policy"
    OPERATOR = "operator"
    PAUSED = "paused"
    JUDGING = "judging"  # the last episode again


@dataclass(frozen=True)
class Event:
    action: Action
    arm: str | None = None  # for take_over and hand_back; None means every arm
    stage: int | None = None  # for stage; None means the next
    reason: str = ""  # for a pause that the operator did not ask for


# What each pedal does in each phase. Marking the last stage is success.
PEDALS: dict[Phase, dict[Pedal, Action]] = {
    Phase.HELD: {"left": "undo", "middle": "go"},
    Phase.HOMING: {"left": "pause", "middle": "pause", "right": "pause"},
    Phase.WAITING: {"left": "undo", "middle": "go"},
    Phase.POLICY: {"left": "pause", "middle": "take_over", "right": "stage"},
    Phase.OPERATOR: {"left": "pause", "middle": "hand_back", "right": "stage"},
    Phase.PAUSED: {"left": "failure", "middle": "go", "right": "success"},
    Phase.JUDGING: {"left": "failure", "middle": "go", "right": "success"},
}

# No key toggles, so a key that is held down and repeats moves nothing.
KEYS: dict[str, Event] = {
    " ": Event("go"),
    "t": Event("take_over"),
    "l": Event("take_over", arm="left"),
    "r": Event("take_over", arm="right"),
    "h": Event("hand_back"),
    "p": Event("pause"),
    "s": Event("success"),
    "f": Event("failure"),
    "d": Event("discard"),
    "u": Event("undo"),
    "q": Event("quit"),
    "!": Event("release"),  # it drops the arms, so it is no key that one presses from habit
    **{str(stage): Event("stage", stage=stage) for stage in range(1, 10)},
}

BANNERS: dict[Phase, tuple[str, str]] = {
    Phase.HELD: ("HOLDING", "space: move the arms   u: undo the verdict   q: quit"),
    Phase.HOMING: ("ARMS MOVING HOME", "any key but space: stop"),
    Phase.WAITING: ("RESET THE SCENE", "space: start   u: undo the verdict   q: save and quit"),
    Phase.POLICY: ("POLICY IN CONTROL", "t: take over   p: pause   1-9: stage   u: undo it   s: success   f: failure"),
    Phase.OPERATOR: (
        "YOU ARE IN CONTROL",
        "h: hand back   p: pause   1-9: stage   u: undo it   s: success   f: failure",
    ),
    Phase.PAUSED: ("PAUSED", "space: resume   s: success   f: failure   d: discard   q: save and quit"),
    Phase.JUDGING: ("HOW DID IT END?", "s: success   f: failure   d: discard   space: leave it"),
}


@dataclass(frozen=True)
class Status:
    """What the operator is shown. It never says which policy is running."""

    phase: Phase
    role: Role = "assist"
    seed: int = 0
    stage: int = 0
    arms: tuple[str, ...] = ()  # those that the operator controls
    note: str = ""
    asking: bool = False  # the note is a question, and names its own keys


class Panel(Protocol):
    """Keys, pedals or a page. Neither method may block."""

    def events(self) -> list[Event]: ...

    def show(self, status: Status) -> None: ...
