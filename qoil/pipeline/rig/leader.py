"""Leader arms. They drive the follower under takeover and, if they have motors, shadow it otherwise."""

from functools import partial
from typing import Any

import numpy as np
from lerobot.common.control_utils import teleop_supports_feedback

from qoil.common.errors import DeviceFault, UserError
from qoil.common.layout import Vector
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.operator.person import Mask
from qoil.pipeline.recipe.rig import RigSettings
from qoil.pipeline.rig.bus import twice
from qoil.pipeline.rig.drivers import arms_of, require_units
from qoil.residual.limiter import Limiter

CATCH_UP = 0.5  # the share of the leader's own motion that goes to closing its gap to the follower
JITTER = 0.001  # of a joint's range
AT_REST = 0.02  # likewise

_ask = partial(twice, "The leader does not answer")


class Leader:
    def __init__(self, driver: Any, spec: RobotSpec, settings: RigSettings) -> None:
        self.driver, self._names = driver, spec.layout.action
        if set(driver.action_features) != set(self._names):
            raise UserError(
                f"The leader has the joints {list(driver.action_features)}, and the robot {list(self._names)}."
            )
        require_units(driver.config, settings.units, "operator.device.driver")
        self.has_motors = teleop_supports_feedback(driver)
        self._motors = arms_of(driver) if self.has_motors else {}
        self._arms = spec.layout.arms() if len(self._motors) > 1 else {"arm": np.ones(len(self._names), bool)}
        self._range = np.subtract(spec.limits.high, spec.limits.low)
        self._limits, self._homing_speed = spec.limits, settings.homing_speed
        self._shadows: dict[str, Limiter] = {}  # of the arms whose motors are on
        self._engaged = np.zeros(len(self._names), bool)
        self._gap = self._position = np.zeros(len(self._names), np.float32)

    def engage(self) -> None:
        """It comes back to this pose to park."""
        self.rest = self._position = self._read()

    @property
    def parked(self) -> bool:
        return not self.has_motors or bool((np.abs(self._position - self.rest) <= AT_REST * self._range).all())

    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        position = self._read()
        for arm, motors in self._motors.items():
            if not engaged[self._arms[arm]].any():
                self._send(self._shadow(arm, position).limit(observation.command), arm)
            elif self._shadows.pop(arm, None):
                _ask(motors.disable_torque)
        # The follower starts from where it is, however far off the leader was, and closes the gap
        # only while the leader moves.
        closing = CATCH_UP * np.maximum(np.abs(position - self._position) - JITTER * self._range, 0)
        narrowed = self._gap - self._gap.clip(-closing, closing)
        self._gap = np.where(engaged & self._engaged, narrowed, observation.command - position)
        self._position, self._engaged = position, engaged
        return position + self._gap

    def hold(self) -> None:
        """Its motors keep it where it is, so the operator can let go."""
        self._engaged = np.zeros_like(self._engaged)
        for shadow in self._shadows.values():
            shadow.velocity = np.zeros_like(shadow.velocity)
        self._position = self._read()
        for arm in self._motors:
            self._shadow(arm, self._position)

    def approach(self, pose: Vector) -> bool:
        """One slow step towards `pose`. True once it is there."""
        self._position, arrived = self._read(), True
        for arm in self._motors:
            shadow = self._shadow(arm, self._position)
            if (
                target := shadow.towards(np.where(self._arms[arm], pose, shadow.command), self._homing_speed)
            ) is not None:
                self._send(shadow.limit(target), arm)
                arrived = False
        return arrived

    def _shadow(self, arm: str, position: Vector) -> Limiter:
        """Switches the arm's motors on, if they are off."""
        if arm not in self._shadows:
            self._send(position, arm)  # or they would snap to their last goal
            self._send(position, arm)  # nothing confirms that a goal has arrived
            _ask(self._motors[arm].enable_torque)
            self._shadows[arm] = Limiter(self._limits, position)
        return self._shadows[arm]

    def _read(self) -> Vector:
        reading = _ask(self.driver.get_action)
        position = np.array([reading[name] for name in self._names], np.float32)
        if not np.isfinite(position).all():
            raise DeviceFault("The leader reports NaN or infinity.")
        return position

    def _send(self, goal: Vector, arm: str) -> None:
        goals = {self._names[index]: float(goal[index]) for index in np.flatnonzero(self._arms[arm])}
        _ask(lambda: self.driver.send_feedback(goals))
