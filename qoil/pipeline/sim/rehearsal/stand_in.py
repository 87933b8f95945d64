"""A script in the operator's seat on the rehearsal rig: PAM presses the keys, and works a SpaceMouse or a leader."""

from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np

from qoil.pipeline.interfaces import Observation
from qoil.pipeline.operator.phases import Event, Phase, Status
from qoil.pipeline.recipe.sim import PamSettings, SimRobotSettings
from qoil.pipeline.sim.pam import Pam
from qoil.pipeline.sim.robot import SimRobot
from qoil.pipeline.sim.task import find_task

LEAD_METRES = 0.03  # how far the leader runs ahead of the follower at an expert action of 1


class StandIn:
    """A panel. `motion` is what its hands do on this step: x, y, z and grip for each arm."""

    def __init__(self, robot: Any, settings: PamSettings, max_steps: int) -> None:
        self.robot, self._settings, self._max_steps = robot, settings, max_steps
        self.arms = find_task(robot.config.task).arms
        self._hands = SimRobot.describe(SimRobotSettings(type="sim", task=robot.config.task))  # as the expert sees them
        self.motion = np.zeros((len(self.arms), 4))
        self.status = Status(Phase.HELD)
        self.step = 0
        self._scene_is_set = self._stuck = False

    def show(self, status: Status) -> None:
        self._stuck = (self.status.phase, status.phase) == (Phase.HOMING, Phase.HELD)
        self.status, self._scene_is_set = status, False

    def events(self) -> list[Event]:
        status = self.status
        self.motion = np.zeros_like(self.motion)
        self.step += 1
        if status.phase == Phase.WAITING and not self._scene_is_set:
            self.robot.reset_scene(status.seed)
            self._pam = Pam(self.robot.task, self._hands, self._settings)
            self._pam.begin(status.seed, status.role)
            self._scene_is_set, self._steps_left = True, self._max_steps
            return []  # this step's frames still show the last scene
        if status.phase == Phase.HELD:
            self.robot.clear_table()
        if status.phase in (Phase.HELD, Phase.WAITING):
            return [Event("release" if self._stuck else "go")]
        if status.phase == Phase.PAUSED and status.note:  # as when a link is lost. It pauses again if it still is
            return [Event("go")]
        if status.phase not in (Phase.POLICY, Phase.OPERATOR):
            return []
        command = np.zeros((len(self.arms), len(self._hands.reach) // len(self.arms)), np.float32)
        command[:, -1] = self.robot.grips
        decision = self._pam.decide(Observation(np.zeros(0, np.float32), {}, command.ravel(), command.ravel()))
        self.motion = decision.action.reshape(len(self.arms), -1)[:, [0, 1, 2, -1]].clip(-1, 1)
        events = [Event("take_over" if decision.takeover.any() else "hand_back")]
        if decision.stage > status.stage:
            events.append(Event("stage", stage=decision.stage))
        self._steps_left -= 1
        return events if self._steps_left else [*events, Event("time_out")]  # its takeovers stop the loop's clock

    def leader(self) -> "StandInLeader":
        return StandInLeader(self)

    def mice(self, parser: Any) -> dict[str, Any]:
        """Real pyspacemouse devices, whose USB reports this script writes."""
        from pyspacemouse import SpaceMouseDevice

        return {arm: SpaceMouseDevice(parser, _Reports(self, index, parser)) for index, arm in enumerate(self.arms)}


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


class StandInLeader:
    """A leader without motors, which the script keeps in the follower's pose until it takes over."""

    is_calibrated = True
    config = SimpleNamespace()

    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in, self._in_control = stand_in, False
        self.action_features, self.feedback_features = stand_in.robot.action_features, dict[str, type]()

    def get_action(self) -> dict[str, float]:
        robot, was_in_control = self._stand_in.robot, self._in_control
        self._in_control = self._stand_in.status.phase == Phase.OPERATOR
        if not (was_in_control and self._in_control):  # a takeover starts from the follower's own pose and grip
            return dict(zip(self.action_features, robot.command.ravel().tolist(), strict=True))
        values = []
        for hand, (*motion, grip) in zip(robot.task.hands, self._stand_in.motion, strict=True):
            lead = hand.joint_motion(LEAD_METRES * np.array(motion))
            values += [*np.degrees(hand.joints + lead), 0 if grip > 0 else 100]
        return dict(zip(self.action_features, values, strict=True))

    def connect(self, calibrate: bool = True) -> None:
        pass

    def disconnect(self) -> None:
        pass
