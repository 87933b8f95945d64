"""What the console knows. The control loop only stores references here; the server's thread does the work."""

import time
from collections import deque
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from qoil.common.layout import Image
from qoil.pipeline.interfaces import Observation, Proposal, RobotSpec, Subscriber, Subscribers
from qoil.pipeline.operator.phases import KEYS, Action, Event, Phase, Status
from qoil.pipeline.operator.steering import AXES, Push
from qoil.pipeline.recipe.rig import KeyboardSettings, RigSettings
from qoil.pipeline.robots import simulator_type
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.simulator import Picture
from qoil.pipeline.station import run_state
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
    claim: bool = False  # a watching tab asks for control that nobody is using
    method: MethodName | None = None


class Page(Subscriber):
    """A subscriber to the loop, and a remote control."""

    def __init__(self, run: RunFolder) -> None:
        self.observation: Observation | None = None
        self.ending: tuple[str, str] | None = None  # a title and a reason, once the command is over
        self._events: deque[Event] = deque(maxlen=100)
        self._steps: deque[tuple[float, Proposal | None]] = deque(maxlen=40)
        self._push = Push()
        self._heard_at: float | None = None
        self._stepped_at = 0.0
        self.follow(run)

    def follow(self, run: RunFolder) -> None:
        self._run, self._state, self._simulator = run, run_state(run), simulator_type(run.recipe)
        self.chosen_method: MethodName | None = None

    @property
    def subscribers(self) -> Subscribers:
        return [self._state, self]

    # For the control loop.

    def events(self) -> list[Event]:
        self._stepped_at = time.monotonic()
        if self._heard_at and time.monotonic() - self._heard_at > SILENCE_SECONDS:
            self._let_go("the page fell silent", Phase.OPERATOR)
        return [self._events.popleft() for _ in range(len(self._events))]

    def show(self, status: Status) -> None:
        pass  # the state has it

    def push(self) -> Push:
        return self._push

    def on_step(self, observation: Observation, proposal: Proposal | None) -> None:
        self.observation, self._stepped_at = observation, time.monotonic()
        self._steps.append((self._stepped_at, proposal))

    # For the server.

    def receive(self, message: Message) -> None:
        self._push = Push(np.array(message.twist, float), message.grip == "close", message.grip == "open")
        self._heard_at = time.monotonic()
        if message.action == "quit":
            self.chosen_method = None
        if message.action:
            self._events.append(Event(message.action, message.arm, message.stage))
        if message.blurred:
            self._let_go("the page lost the focus", Phase.OPERATOR)
        if message.method in self._methods():
            self.chosen_method = message.method
            self._events.append(Event("quit"))

    def disconnected(self) -> None:
        self._let_go("the page was closed or cut off", Phase.OPERATOR, Phase.POLICY, Phase.HOMING)

    def pictures(self) -> list[Picture]:
        """Slow, so it is called on a thread of its own."""
        return self._simulator.pictures(self._run) if self._simulator and self._state.training else []

    def frames(self) -> dict[str, Image]:
        seen = self.observation
        return {} if not seen else seen.images if seen.view is None else {"scene": seen.view, **seen.images}

    def snapshot(self) -> dict[str, Any]:
        recipe, state, steps = self._run.recipe, self._state, list(self._steps)
        spec, words, curve = state.spec, state.view(), state.stats.curve
        # While the loop is not listening, the page must not look as if it were.
        status = state.status if time.monotonic() - self._stepped_at < SILENCE_SECONDS else None
        if state.status and not status:
            words = replace(words, banner="WORKING", note="", time_left="")
        seconds = steps[-1][0] - steps[0][0] if steps else 0
        return asdict(words) | {
            "ending": self.ending,
            "training": state.training,
            "instruction": recipe.instruction or (spec and spec.instruction),
            "selfScored": not isinstance(recipe.robot, RigSettings) and recipe.detector != "judge",
            "simulated": not isinstance(recipe.robot, RigSettings),
            "person": not recipe.scripted,
            "keyboard": isinstance(getattr(recipe.operator, "device", None), KeyboardSettings),
            "axes": sorted({axis for axis, _ in spec.axes.values()} or AXES) if spec else [],
            "grips": bool(spec and spec.grips),
            "floorSize": spec and spec.floor_size,
            "methods": self._methods(),
            "method": recipe.online.method,
            "phase": status and status.phase,
            "asking": bool(status and status.asking),
            "arms": status.arms if status else [],
            "stage": status.stage if status else 0,
            "stages": spec.stages if spec else [],
            "allArms": list(spec.layout.arms()) if spec else [],
            "events": {key: vars(event) for key, event in KEYS.items()},
            "state": self.observation and self.observation.state.tolist(),
            "curve": curve[:: -max(len(curve) // CURVE_POINTS, 1)][::-1],
            "rate": (len(steps) - 1) / seconds if seconds else None,
            # Left out in evaluation, where it would give away which policy is running.
            "reach": _reach_used(spec, [proposal for _, proposal in steps]) if spec and state.training else None,
        }

    def _methods(self) -> tuple[MethodName, ...]:
        return self._simulator.console_methods if self._simulator and self._state.training else ()

    def _let_go(self, reason: str, *pause_in: Phase) -> None:
        self._push, self._heard_at, status = Push(), None, self._state.status
        taking_over = any(event.action in ("take_over", "go") for event in list(self._events))
        if status and (status.phase in pause_in or taking_over):
            self._events.append(Event("pause", reason=f"It paused because {reason}."))


def _reach_used(spec: RobotSpec, proposals: list[Proposal | None]) -> float | None:
    corrections = np.abs([proposal.action - proposal.base[0] for proposal in proposals if proposal])
    return float((corrections / np.maximum(spec.reach, 1e-9)).clip(max=1).max(1).mean()) if len(corrections) else None
