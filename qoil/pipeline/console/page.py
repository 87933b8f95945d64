"""What the console knows. The control loop only stores references here; the server's thread does the work."""

import time
from collections import deque
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from qoil.pipeline.interfaces import Observation, Proposal, RobotSpec
from qoil.pipeline.phases import BANNERS, KEYS, Action, Event, Phase, Status
from qoil.pipeline.recipe.rig import KeyboardSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.steering import Push
from qoil.pipeline.tally import Tally
from qoil.rl.settings import MethodName

SILENCE_SECONDS = 0.5  # the page speaks many times a second
CURVE_POINTS = 200

type Tilt = Annotated[float, Field(ge=-1, le=1)]


class Message(BaseModel):
    """From the browser that holds control."""

    twist: tuple[Tilt, Tilt, Tilt, Tilt, Tilt, Tilt] = (0, 0, 0, 0, 0, 0)
    grip: Literal["open", "close"] | None = None
    action: Action | None = None
    arm: str | None = None
    stage: int | None = Field(None, ge=1)
    blurred: bool = False
    method: MethodName | None = None


class Page:
    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}  # what stays the same through a command
        self.tally: Tally | None = None
        self.pictures: Callable[[], list[Any]] | None = None  # slow, so called off the loop
        self.chosen_method: MethodName | None = None
        self.observation: Observation | None = None
        self._spec: RobotSpec | None = None
        self._status: Status | None = None
        self._events: deque[Event] = deque(maxlen=100)
        self._steps: deque[tuple[float, Proposal | None]] = deque(maxlen=40)
        self._push = Push()
        self._heard_at: float | None = None
        self._saved_at: float | None = None

    def begin(self, command: str, recipe: Recipe, tally: Tally | None = None) -> None:
        self.tally = tally
        self.facts = {
            "command": command,
            "instruction": recipe.instruction,
            "simulated": recipe.simulated,
            "keyboard": isinstance(getattr(recipe.operator, "device", None), KeyboardSettings),
            "idle": "STARTING" if recipe.on_the_clock else "SCRIPTED OPERATOR",
        }

    # For the control loop.

    def attach(self, spec: RobotSpec) -> None:
        self._spec, self._status = spec, None
        self._events.clear()

    def events(self) -> list[Event]:
        if self._heard_at and time.monotonic() - self._heard_at > SILENCE_SECONDS:
            self._let_go(Phase.OPERATOR)
        return [self._events.popleft() for _ in range(len(self._events))]

    def show(self, status: Status) -> None:
        self._status = status

    def push(self) -> Push:
        return self._push

    def stepped(self, observation: Observation, proposal: Proposal | None) -> None:
        self.observation = observation
        self._steps.append((time.monotonic(), proposal))

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    # For the server.

    def receive(self, message: Message) -> None:
        self._push = Push(np.array(message.twist, float), message.grip == "close", message.grip == "open")
        self._heard_at = time.monotonic()
        if message.action:
            self._events.append(Event(message.action, message.arm, message.stage))
        if message.blurred:
            self._let_go(Phase.OPERATOR)
        if message.method in self.facts.get("methods", ()):
            self.chosen_method = message.method
            self._events.append(Event("quit"))

    def disconnected(self) -> None:
        self._let_go(Phase.OPERATOR, Phase.POLICY, Phase.HOMING)

    def snapshot(self) -> dict[str, Any]:
        status, spec, steps, tally = self._status, self._spec, list(self._steps), self.tally
        curve = tally.curve if tally else []
        seconds = steps[-1][0] - steps[0][0] if steps else 0
        return {
            **self.facts,
            "phase": status and status.phase,
            "banner": BANNERS[status.phase][0] if status else self.facts.get("idle", "STARTING"),
            "note": status and status.note,
            "arms": status and status.arms,
            "stage": status.stage if status else 0,
            "stages": spec.stages if spec else [],
            "allArms": list(spec.layout.arms()) if spec else [],
            "keys": {key: vars(event) for key, event in KEYS.items()},
            "state": self.observation and self.observation.state.tolist(),
            "curve": curve[:: -max(len(curve) // CURVE_POINTS, 1)][::-1],
            "rate": (len(steps) - 1) / seconds if seconds else None,
            # Left out in evaluation, where it would give away which policy is running.
            "reach": _reach_used(spec, [proposal for _, proposal in steps]) if spec and tally else None,
            "savedAgo": self._saved_at and time.monotonic() - self._saved_at,
        }

    def _let_go(self, *pause_in: Phase) -> None:
        self._push, self._heard_at = Push(), None
        taking_over = any(event.action in ("take_over", "go") for event in list(self._events))
        if self._status and (self._status.phase in pause_in or taking_over):
            self._events.append(Event("pause"))


def _reach_used(spec: RobotSpec, proposals: list[Proposal | None]) -> float | None:
    corrections = np.abs([proposal.action - proposal.base[0] for proposal in proposals if proposal])
    return float((corrections / np.maximum(spec.reach, 1e-9)).clip(max=1).max(1).mean()) if len(corrections) else None
