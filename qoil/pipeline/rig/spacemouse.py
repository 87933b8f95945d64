"""SpaceMice, one for each arm or one for whichever arm is taken over."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.errors import UserError, suggest
from qoil.layout import Vector
from qoil.pipeline.interfaces import Observation
from qoil.pipeline.person import Mask
from qoil.pipeline.recipe.rig import SpaceMouseSettings
from qoil.pipeline.rig.drivers import explain
from qoil.pipeline.rig.robot import DeviceFault, RigRobot
from qoil.residual.limits import standstill

AXES = ("x", "y", "z", "roll", "pitch", "yaw")
MAX_REPORTS = 1000  # read on one step
MAX_STEPS_AHEAD = 4  # how far the joint targets may run ahead of the limited command


def open_mice(settings: SpaceMouseSettings, arms: list[str]) -> dict[str, Any]:
    """A pyspacemouse device for each arm. Its axes are x forward, y left and z up."""
    for arm in settings.paths:
        if arm not in arms:
            raise UserError(f"operator.device.paths: the robot has no arm '{arm}'. {suggest(arm, arms)}")
    try:
        import pyspacemouse

        found = pyspacemouse.get_connected_devices_by_path()
    except (OSError, RuntimeError):
        raise UserError("A SpaceMouse needs the system's hidapi: `sudo apt install libhidapi-dev`.") from None
    paths = list(settings.paths.values()) or [Path(path) for path in found]
    if not paths or (not settings.paths and len(paths) > 1):
        raise UserError(f"Found {len(paths)} SpaceMice {list(found)}. Plug one in, or set operator.device.paths.")
    mice = []
    for path in paths:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                mice.append(pyspacemouse.open_by_path(path, axis_convention=pyspacemouse.AxisConvention.ROS))
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Cannot open the SpaceMouse at {path}: {explain(error)}. If it is plugged in, allow access with "
                'the udev rule KERNEL=="hidraw*", ATTRS{idVendor}=="256f", MODE="0660", GROUP="plugdev".'
            ) from None
    return dict.fromkeys(arms, mice[0]) if len(mice) == 1 else dict(zip(settings.paths, mice, strict=True))


class SpaceMice:
    def __init__(self, mice: Mapping[str, Any], settings: SpaceMouseSettings, robot: RigRobot) -> None:
        self._mice, self._settings, self._robot = mice, settings, robot
        self._arms = robot.spec.layout.arms()
        for arm, own in self._arms.items():
            if arm not in robot.models and not any(robot.joints[index].axis for index in np.flatnonzero(own)):
                raise UserError(f"A SpaceMouse needs inverse kinematics for a joint-space arm. Set robot.models.{arm}.")
        self._goals: dict[str, NDArray] = {}  # of arms in motion
        self._grips: dict[int, float] = {}

    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        action = standstill(self._robot.spec.limits, observation.command)
        self._grips = {index: grip for index, grip in self._grips.items() if engaged[index]}
        for arm, mouse in self._mice.items():
            state = _latest(mouse)
            twist = np.array([state[axis] for axis in AXES]).clip(-1, 1)
            dead = self._settings.dead_zone
            twist = (twist - twist.clip(-dead, dead)) / (1 - dead)
            goal = self._goals.pop(arm, None)
            if engaged[self._arms[arm]].any():
                self._set_velocities_and_grip(action, arm, twist, state.buttons)
                if arm in self._robot.models and twist.any():
                    self._set_joints(action, arm, twist, goal)
        return action

    def _set_velocities_and_grip(self, action: Vector, arm: str, twist: NDArray, buttons: list[int]) -> None:
        for index in np.flatnonzero(self._arms[arm]).tolist():
            joint = self._robot.joints[index]
            if joint.axis:
                action[index] = twist[AXES.index(joint.axis)] * joint.range[1]
            elif joint.grip:
                if buttons[0] or buttons[-1]:  # left closes, right opens
                    self._grips[index] = joint.grip[buttons[0]]
                action[index] = self._grips.get(index, action[index])

    def _set_joints(self, action: Vector, arm: str, twist: NDArray, goal: NDArray | None) -> None:
        model, spec = self._robot.models[arm], self._robot.spec
        command = action[model.indices]
        motion, turn = self._settings.speed * twist[:3], np.radians(self._settings.turn_speed) * twist[3:]
        ahead = (
            model.nudge(command if goal is None else goal, motion / spec.layout.fps, turn / spec.layout.fps) - command
        )
        steps = np.abs(ahead / np.array(spec.limits.max_step)[model.indices]).max()
        action[model.indices] = self._goals[arm] = command + ahead / max(steps / MAX_STEPS_AHEAD, 1)


def _latest(mouse: Any) -> Any:
    """`read` takes one report a call, so a queue of them would keep the arm moving after the hand let go."""
    try:
        state = mouse.read()
        for _ in range(MAX_REPORTS):
            if state.t == mouse.read().t:  # one object, whose time changes with each report
                break
    except Exception as error:
        raise DeviceFault(f"The SpaceMouse does not answer. Is it unplugged? ({explain(error)})") from error
    return state
