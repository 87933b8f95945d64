"""A script in the operator's seat on the rehearsal rig: PAM presses the keys, and works a SpaceMouse or a leader."""

from collections import deque
from typing import Any

import numpy as np
from lerobot.teleoperators import Teleoperator

from qoil.pipeline.phases import Event, Phase, Status
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.sim.pam import Pam
from qoil.pipeline.sim.rehearsal import RehearsalRobot
from qoil.pipeline.sim.task import find_task

LEAD_METRES = 0.04  # how far the leader runs ahead of the follower at an expert action of 1


class StandIn:
    """A panel. `motion` is what its hands do on this step: x, y, z and grip for each arm."""

    def __init__(self, robot: RehearsalRobot, settings: PamSettings) -> None:
        self.robot, self._settings = robot, settings
        self.arms = find_task(robot.config.task).arms
        self.motion = np.zeros((len(self.arms), 4))
        self.status = Status(Phase.HELD)
        self.step = 0

    def show(self, status: Status) -> None:
        self.status = status

    def events(self) -> list[Event]:
        status = self.status
        self.motion = np.zeros_like(self.motion)
        self.step += 1
        if status.phase == Phase.WAITING:
            self.robot.reset_scene(status.seed)
            self._pam = Pam(self.robot.task, len(self.robot.task.expert()), self._settings)
            self._pam.begin(status.seed, status.role)
        if status.phase in (Phase.HELD, Phase.WAITING):
            return [Event("go")]
        if status.phase not in (Phase.POLICY, Phase.OPERATOR):
            return []
        decision = self._pam.decide()
        self.motion = decision.action.reshape(len(self.arms), -1)[:, [0, 1, 2, -1]].clip(-1, 1)
        events = [Event("take_over" if decision.takeover.any() else "hand_back")]
        return [*events, Event("stage", stage=decision.stage)] if decision.stage > status.stage else events

    def leader(self) -> "StandInLeader":
        return StandInLeader(self)

    def mice(self) -> dict[str, Any]:
        """Real pyspacemouse devices, whose USB reports this script writes."""
        from pyspacemouse import AxisConvention, SpaceMouseDevice, get_device_specs
        from pyspacemouse.config_helpers import apply_axis_convention

        model = apply_axis_convention(get_device_specs()["SpaceMouseCompact"], AxisConvention.ROS)
        return {arm: SpaceMouseDevice(model, _Reports(self, index, model)) for index, arm in enumerate(self.arms)}


class _Reports:
    def __init__(self, stand_in: StandIn, arm: int, model: Any) -> None:
        self._stand_in, self._arm, self._model = stand_in, arm, model
        self._queue: deque[bytes] = deque()
        self._step = -1

    def read(self, size: int) -> bytes:
        if self._step != self._stand_in.step:
            self._step = self._stand_in.step
            *motion, grip = self._stand_in.motion[self._arm]
            push = bytearray([1, 0, 0, 0, 0, 0, 0])
            for axis, value in zip("xyz", motion, strict=True):
                spec = self._model.mappings[axis]
                counts = round(value * self._model.axis_scale * spec.scale)
                push[spec.byte1], push[spec.byte2] = counts.to_bytes(2, "little", signed=True)
            self._queue += [bytes(push), bytes([3, 1 if grip > 0 else 2, 0])]
        return self._queue.popleft() if self._queue else b""

    def close(self) -> None:
        pass


class StandInLeader(Teleoperator):
    """A leader without motors, which the script keeps in the follower's pose until it takes over."""

    name = "stand_in"
    is_connected = is_calibrated = True

    def __init__(self, stand_in: StandIn) -> None:
        self.id = None
        self._stand_in = stand_in

    @property
    def action_features(self) -> dict[str, type]:
        return self._stand_in.robot.action_features

    @property
    def feedback_features(self) -> dict[str, type]:
        return {}

    def get_action(self) -> dict[str, float]:
        values = []
        for hand, (*motion, grip) in zip(self._stand_in.robot.task.hands, self._stand_in.motion, strict=True):
            lead = (
                hand.joint_motion(LEAD_METRES * np.array(motion))
                if self._stand_in.status.phase == Phase.OPERATOR
                else 0
            )
            values += [*np.degrees(hand.joints + lead), 0 if grip > 0 else 100]
        return dict(zip(self.action_features, values, strict=True))

    def connect(self, calibrate: bool = True) -> None:
        pass

    def disconnect(self) -> None:
        pass

    def calibrate(self) -> None:
        pass

    def configure(self) -> None:
        pass

    def send_feedback(self, feedback: dict[str, Any]) -> None:
        raise NotImplementedError("This leader has no motors.")
