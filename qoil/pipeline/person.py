"""A person as the operator: events from panels, and motion from a device in their hands."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.errors import OperatorQuit, UserError
from qoil.layout import Vector
from qoil.pipeline.interfaces import Decision, Observation, Outcome, Role
from qoil.pipeline.phases import Action, Event, Panel, Phase, Status

type Mask = NDArray[np.bool_]

_VERDICTS: dict[str, Outcome] = {"success": "success", "failure": "failure", "discard": "discarded"}


class Device(Protocol):
    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        """Called on every step. The action counts where `engaged`, and starts from the last command."""


class Person:
    def __init__(self, panels: Sequence[Panel], device: Device, arms: Mapping[str, Mask], stages: int) -> None:
        self._panels, self._device, self._arms, self._stages = panels, device, arms, stages
        self._status = Status(Phase.HELD)
        self._outcome: Outcome | None = None
        self._cleared_to_move = False
        self.quitting = False

    def begin(self, seed: int, role: Role) -> None:
        if self.quitting:
            raise OperatorQuit
        note = "Set the scene exactly as for the last episode." if seed == self._status.seed else ""
        self._outcome = None
        self._set(Status(Phase.HOMING if self._cleared_to_move else Phase.HELD, role, seed, note=note))

    def lets_arms_home(self) -> bool:
        self._poll()
        if self.quitting:
            raise OperatorQuit
        return self._status.phase == Phase.HOMING

    def decide(self, observation: Observation) -> Decision:
        if self._status.phase in (Phase.HELD, Phase.HOMING):
            self._cleared_to_move = True
            self._change(phase=Phase.WAITING)
        started = self._status.phase != Phase.WAITING
        self._poll(started)
        if self.quitting and not started:
            raise OperatorQuit
        status = self._status
        outcome = self._outcome or ("interrupted" if self.quitting else None)
        paused = status.phase in (Phase.WAITING, Phase.PAUSED) and not outcome
        engaged = np.zeros(len(observation.command), bool)
        for arm in status.arms if status.phase == Phase.OPERATOR else ():
            engaged |= self._arms[arm]
        return Decision(engaged, self._device.steer(observation, engaged), status.stage, outcome, paused)

    def hold(self, note: str) -> None:
        """Say why the arms are holding, and wait for an `answer`."""
        with suppress(UserError):  # a panel may be what has failed
            self._events()  # what was pressed before the message is no answer to it
        self._cleared_to_move = False
        self._set(Status(Phase.HELD, note=note))

    def answer(self, choices: Sequence[Action]) -> Action | None:
        return next((event.action for event in self._events() if event.action in choices), None)

    def parking(self) -> Callable[[], bool]:
        """Announce the move. The result says on each step whether it may go on."""
        self._set(Status(Phase.HOMING, note="Parking."))

        def may_move() -> bool:
            self._poll()
            return self._status.phase == Phase.HOMING

        return may_move

    def _events(self) -> list[Event]:
        return [event for panel in self._panels for event in panel.events()]

    def _poll(self, started: bool = False) -> None:
        for event in self._events():
            if event.action == "quit":
                self.quitting = True
            elif started:
                self._during_episode(event)
            else:
                self._between_episodes(event)

    def _between_episodes(self, event: Event) -> None:
        match self._status.phase, event.action:
            case Phase.HELD, "go":
                self._change(phase=Phase.HOMING)
            case Phase.HOMING, "pause":
                self._change(phase=Phase.HELD)
            case Phase.WAITING, "go":
                self._control(tuple(self._arms) if self._status.role == "demonstrate" else ())

    def _during_episode(self, event: Event) -> None:
        status = self._status
        named = [arm for arm in self._arms if event.arm in (None, arm)]
        match event.action:
            case "pause":
                self._change(phase=Phase.PAUSED)
            case "go" if status.phase == Phase.PAUSED:
                self._control(status.arms)
            case "take_over" if named:
                self._control(tuple(arm for arm in self._arms if arm in named or arm in status.arms))
            case "hand_back" if status.role != "demonstrate" and status.phase == Phase.OPERATOR:
                self._control(tuple(arm for arm in status.arms if arm not in named))
            case "stage" if (stage := event.stage or status.stage + 1) <= self._stages:
                self._change(stage=stage)
                if stage == self._stages:
                    self._outcome = self._outcome or "success"
            case "success" | "failure" | "discard":
                self._outcome = self._outcome or _VERDICTS[event.action]

    def _control(self, arms: tuple[str, ...]) -> None:
        self._change(phase=Phase.OPERATOR if arms else Phase.POLICY, arms=arms, note="")

    def _change(self, **changes: object) -> None:
        if (status := replace(self._status, **changes)) != self._status:  # type: ignore[arg-type]
            self._set(status)

    def _set(self, status: Status) -> None:
        self._status = status
        for panel in self._panels:
            panel.show(status)
