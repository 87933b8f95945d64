"""A person as the operator: events from panels, and motion from a device in their hands."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.common.errors import OperatorQuit, UserError
from qoil.common.layout import Vector
from qoil.pipeline.episode import Outcome
from qoil.pipeline.interfaces import Decision, Judge, Observation, Role, Scorer, Watchdog
from qoil.pipeline.operator.phases import Action, Event, Panel, Phase, Status

type Mask = NDArray[np.bool_]

_VERDICTS: dict[str, Outcome] = {
    "success": "success",
    "failure": "failure",
    "time_out": "timeout",
    "discard": "discarded",
}
_RUNNING = (Phase.POLICY, Phase.OPERATOR)


class Device(Protocol):
    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        """Called on every step. The action counts where `engaged`, and starts from the last command."""

    def hold(self) -> None:
        """Called in its place on each step when nothing is to move."""


@dataclass(frozen=True)
class Aids:
    """What a person may have beside them."""

    watchdog: Watchdog = lambda: None
    scorer: Scorer | None = None  # marks the stages for them
    scored_by: Judge = "operator"  # the simulator cannot be overruled, and the detector can
    on_mark: Callable[[int], None] = lambda stage: None  # is told how many stages the person says are done
    mend: Callable[[], Callable[[Outcome], None] | None] = lambda: None  # gives a way to mend the last verdict, if any


class Person:
    def __init__(
        self, panels: Sequence[Panel], device: Device, arms: Mapping[str, Mask], stages: int, aids: Aids | None = None
    ) -> None:
        self._panels, self._device, self._arms, self._stages, self._aids = panels, device, arms, stages, aids or Aids()
        self._status = Status(Phase.HELD)
        self.quitting = False

    def begin(self, seed: int, role: Role) -> None:
        self._drop_early_presses()
        if self.quitting:
            raise OperatorQuit
        note = "Set the scene exactly as for the last episode." if seed == self._status.seed else ""
        self._verdict: tuple[Outcome, Judge] | None = None
        self._scored, self._undone, self._home = 0, False, False
        self._set(Status(Phase.HELD, role, seed, note=note))

    def lets_arms_home(self) -> bool:
        self._aids.watchdog()
        self._poll(self._between_episodes)
        if self.quitting:
            raise OperatorQuit
        if self._status.phase != Phase.HOMING:
            self._device.hold()
        return self._status.phase == Phase.HOMING

    def decide(self, observation: Observation) -> Decision:
        if self._status.phase in (Phase.HELD, Phase.HOMING):
            self._home = True
            self._change(phase=Phase.WAITING)
        started = self._status.phase not in (Phase.WAITING, Phase.JUDGING)
        if self._status.phase in _RUNNING:
            self._take_score()
        self._poll(self._during_episode if started else self._between_episodes)
        if self.quitting and not started:
            raise OperatorQuit
        if (reason := self._aids.watchdog()) and self._status.phase in _RUNNING:
            self._change(phase=Phase.PAUSED if started else Phase.WAITING, note=reason)

        status, engaged = self._status, np.zeros(len(observation.command), bool)
        outcome, judge = self._verdict or ("interrupted" if self.quitting else None, self._aids.scored_by)
        paused = status.phase not in _RUNNING and not outcome
        decision = Decision(engaged, observation.command, status.stage, outcome, paused, False, self._undone, judge)
        if paused or outcome:
            self._device.hold()
            return decision
        for arm in status.arms:
            engaged |= self._arms[arm]
        self._undone = False
        return replace(decision, action=self._device.steer(observation, engaged), clock_stopped=bool(status.arms))

    def hold(self, note: str) -> None:
        """Say why the arms are holding, and wait for an `answer`."""
        with suppress(UserError):  # a panel or the device may be what has failed
            self._drop_early_presses()
        with suppress(UserError):
            self._device.hold()
        self._set(Status(Phase.HELD, note=note, asking=True))

    def answer(self, choices: Sequence[Action]) -> Action | None:
        """A stop key that comes with the answer cancels it."""
        actions = [event.action for event in self._events()]
        if "go" in actions and {"pause", "quit"} & set(actions):
            actions = [action for action in actions if action != "go"]
        return next((action for action in actions if action in choices), None)

    def parking(self) -> Callable[[], bool]:
        """Announce the move. The result says on each step whether it may go on."""
        self._set(Status(Phase.HOMING, note="Parking."))
        return lambda: all(event.action == "go" for event in self._events())

    def _drop_early_presses(self) -> None:
        """What was pressed before a prompt is no answer to it."""
        self._poll(lambda event: None)

    def _events(self) -> list[Event]:
        return [event for panel in self._panels for event in panel.events()]

    def _poll(self, handle: Callable[[Event], None]) -> None:
        for event in self._events():
            if event.action == "quit":
                self.quitting = True
            else:
                handle(event)

    def _take_score(self) -> None:
        """Each stage is taken from the scorer once, so one that the operator undoes stays undone."""
        if scorer := self._aids.scorer:
            if (stage := scorer.stage()) > self._scored:
                self._scored = stage
                self._mark(max(stage, self._status.stage), self._aids.scored_by)
            if ending := scorer.ending():
                self._verdict = self._verdict or (ending, self._aids.scored_by)

    def _between_episodes(self, event: Event) -> None:
        match self._status.phase, event.action:
            case Phase.HELD, "go":
                self._change(phase=Phase.HOMING)
            case Phase.HOMING, action if action != "go":  # whichever key comes to hand
                self._change(phase=Phase.HELD)
            case Phase.WAITING, "go":
                self._control(tuple(self._arms) if self._status.role == "demonstrate" else ())
            case Phase.HELD | Phase.WAITING, "undo" if self._aids.mend():
                self._change(phase=Phase.JUDGING)
            case Phase.JUDGING, action if action == "go" or (action in _VERDICTS and self._may_give(action)):
                if action != "go" and (mend := self._aids.mend()):
                    mend(_VERDICTS[action])
                self._change(phase=Phase.WAITING if self._home else Phase.HELD)

    def _during_episode(self, event: Event) -> None:
        status = self._status
        named = [arm for arm in self._arms if event.arm in (None, arm)]
        match event.action if self._may_give(event.action) else None:
            case "pause":
                self._change(phase=Phase.PAUSED, note=event.reason or status.note)
            case "go" if status.phase == Phase.PAUSED:
                self._control(status.arms)
            case "take_over" if named:
                self._control(tuple(arm for arm in self._arms if arm in named or arm in status.arms))
            case "hand_back" if status.role != "demonstrate" and status.phase == Phase.OPERATOR:
                self._control(tuple(arm for arm in status.arms if arm not in named))
            case "stage" if (stage := event.stage or status.stage + 1) <= self._stages:
                self._mark(stage, "operator")
            case "undo" if status.stage:
                self._mark(status.stage - 1, "operator")
            case str(verdict) if verdict in _VERDICTS:
                self._verdict = (_VERDICTS[verdict], "operator") if self._overrules() else self._verdict

    def _may_give(self, action: Action) -> bool:
        """A simulator knows what has been done, so a stray key cannot record a success."""
        return self._aids.scored_by != "simulator" or action not in ("stage", "undo", "success")

    def _overrules(self) -> bool:
        return not self._verdict or self._verdict[1] == "detector"

    def _mark(self, stage: int, judge: Judge) -> None:
        self._undone |= stage < self._status.stage
        self._change(stage=stage)
        if judge == "operator":
            self._aids.on_mark(stage)
        if stage == self._stages:
            self._verdict = self._verdict or ("success", judge)

    def _control(self, arms: tuple[str, ...]) -> None:
        self._change(phase=Phase.OPERATOR if arms else Phase.POLICY, arms=arms, note="")

    def _change(self, **changes: object) -> None:
        if (status := replace(self._status, **changes)) != self._status:  # type: ignore[arg-type]
            self._set(status)

    def _set(self, status: Status) -> None:
        self._status = status
        for panel in self._panels:
            panel.show(status)
