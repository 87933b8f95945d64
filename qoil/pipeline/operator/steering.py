"""Turns the push on a SpaceMouse, keyboard or gamepad into an action."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qoil.common.errors import UserError
from qoil.common.layout import Vector
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.operator.person import Mask
from qoil.pipeline.operator.phases import Panel
from qoil.pipeline.recipe.rig import SteeringSettings
from qoil.residual.limits import standstill

AXES = ("x", "y", "z", "roll", "pitch", "yaw")  # forward, left and up, and turns about them
MAX_STEPS_AHEAD = 4  # how far the joint targets may run ahead of the limited command


@dataclass(frozen=True)
class Push:
    twist: NDArray = field(default_factory=lambda: np.zeros(len(AXES)))  # each from -1 to 1
    close: bool = False
    open: bool = False


type Pushes = Mapping[str, Callable[[], Push]]  # by arm


@runtime_checkable
class RemoteControl(Panel, Protocol):
    """A panel that can also steer, as the console does."""

    def push(self) -> Push: ...


class InverseKinematics(Protocol):
    indices: list[int]

    def nudge(self, joints: NDArray, motion: NDArray, turn: NDArray) -> NDArray: ...


class Steering:
    def __init__(
        self, pushes: Pushes, settings: SteeringSettings, spec: RobotSpec, models: Mapping[str, InverseKinematics]
    ) -> None:
        self._pushes, self._settings, self._spec, self._models = pushes, settings, spec, models
        self._arms = spec.layout.arms()
        for arm, own in self._arms.items():
            if arm not in models and not any(own[index] for index in spec.axes):
                raise UserError(f"Steering a joint-space arm needs inverse kinematics. Set robot.models.{arm}.")
        self._goals: dict[str, NDArray] = {}  # of arms in motion
        self._grips: dict[int, float] = {}

    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        action = standstill(self._spec.limits, observation.command)
        self._grips = {index: grip for index, grip in self._grips.items() if engaged[index]}
        for arm, read in self._pushes.items():
            push, own, dead = read(), self._arms[arm], self._settings.dead_zone
            twist = (push.twist.clip(-1, 1) - push.twist.clip(-dead, dead)) / (1 - dead)
            goal = self._goals.pop(arm, None)
            if not engaged[own].any():
                continue
            for index, (axis, gain) in self._spec.axes.items():
                if own[index]:
                    action[index] += gain * twist[AXES.index(axis)]
            for index, (opened, closed) in self._spec.grips.items():
                if own[index]:
                    if push.close or push.open:
                        self._grips[index] = closed if push.close else opened
                    action[index] = self._grips.get(index, observation.command[index])
            if arm in self._models and twist.any():
                self._set_joints(action, arm, twist, goal)
        return action

    def hold(self) -> None:
        self._goals.clear()
        self._grips.clear()
        for read in self._pushes.values():
            read()  # or its reports would queue up

    def _set_joints(self, action: Vector, arm: str, twist: NDArray, goal: NDArray | None) -> None:
        model, fps = self._models[arm], self._spec.layout.fps
        command = action[model.indices]
        motion, turn = self._settings.speed * twist[:3], np.radians(self._settings.turn_speed) * twist[3:]
        ahead = model.nudge(command if goal is None else goal, motion / fps, turn / fps) - command
        steps = np.abs(ahead / np.array(self._spec.limits.max_step)[model.indices]).max()
        action[model.indices] = self._goals[arm] = command + ahead / max(steps / MAX_STEPS_AHEAD, 1)
