"""Leader arms. They drive the follower under takeover and, if they have motors, shadow it otherwise."""

from typing import Any

import numpy as np
from lerobot.common.control_utils import teleop_supports_feedback

from qoil.errors import DeviceFault, UserError
from qoil.layout import Vector
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.person import Mask
from qoil.pipeline.rig.drivers import explain
from qoil.residual.limits import Limiter

CATCH_UP = 0.5  # the share of the leader's own motion that goes to closing its gap to the follower
JITTER = 0.001  # of a joint's range


class Leader:
    def __init__(self, driver: Any, spec: RobotSpec) -> None:
        self._driver, self._names = driver, spec.layout.action
        if set(driver.action_features) != set(self._names):
            raise UserError(
                f"The leader has the joints {list(driver.action_features)}, and the robot {list(self._names)}."
            )
        self._arms = spec.layout.arms()
        self._jitter = JITTER * np.subtract(spec.limits.high, spec.limits.low)
        self._has_motors = teleop_supports_feedback(driver)
        self._limits = spec.limits
        self._shadows: dict[str, Limiter] = {}
        self._engaged = np.zeros(len(self._names), bool)
        self._gap = self._position = np.zeros(len(self._names), np.float32)

    def steer(self, observation: Observation, engaged: Mask) -> Vector:
        try:
            reading = self._driver.get_action()
            position = np.array([reading[name] for name in self._names], np.float32)
            if self._has_motors:
                self._shadow(observation.command, position, engaged)
        except Exception as error:
            raise DeviceFault(f"The leader does not answer: {explain(error)}") from error
        # The follower starts from where it is, however far off the leader was, and closes the gap
        # only while the leader moves.
        closing = CATCH_UP * np.maximum(np.abs(position - self._position) - self._jitter, 0)
        narrowed = self._gap - self._gap.clip(-closing, closing)
        self._gap = np.where(engaged & self._engaged, narrowed, observation.command - position)
        self._position, self._engaged = position, engaged
        return position + self._gap

    def _shadow(self, command: Vector, position: Vector, engaged: Mask) -> None:
        for arm, own in self._arms.items():
            motors = getattr(self._driver, f"{arm}_arm", self._driver)
            in_hand = engaged.any() if motors is self._driver else engaged[own].any()
            if in_hand:
                if self._shadows.pop(arm, None):
                    motors.disable_torque()
            elif arm in self._shadows:
                self._send(self._shadows[arm].limit(command), own)
            else:
                self._send(position, own)  # or the motors would snap to their last goal
                motors.enable_torque()
                self._shadows[arm] = Limiter(self._limits, position)

    def _send(self, goal: Vector, own: Mask) -> None:
        self._driver.send_feedback({self._names[index]: float(goal[index]) for index in np.flatnonzero(own)})
