"""The rehearsal rig: a simulated task behind LeRobot's `Robot` interface, on the wall clock or in lock-step."""

import time
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np
from lerobot.robots import Robot, RobotConfig
from numpy.typing import NDArray

from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.sim.cameras import Cameras
from qoil.pipeline.sim.controller import Controllers
from qoil.pipeline.sim.hand import CLOSE, OPEN
from qoil.pipeline.sim.rehearsal.stand_in import StandIn
from qoil.pipeline.sim.robot import FPS, build_task, seeded
from qoil.pipeline.sim.task import find_task

FULL_OPENING = 0.08  # metres between the fingers at a gripper value of 100
OUT_OF_THE_WAY = 1.5  # metres
MAX_CATCH_UP = 3  # control steps
_JOINT_CONTROL = {
    "type": "JOINT_POSITION",
    "input_type": "absolute",
    "kp": 400,
    "damping_ratio": 1,
    "interpolation": None,
    "gripper": {"type": "GRIP"},
}


@RobotConfig.register_subclass("rehearsal")
@dataclass
class RehearsalRobotConfig(RobotConfig):
    task: str = "lift"
    views: list[str] = field(default_factory=lambda: ["robot0_eye_in_hand"])
    image_size: int = 64
    joint_space: bool = True  # joint targets in degrees, or else the hand's velocity from -1 to 1
    lock_step: bool = False  # advance one step for each command, whatever the time


class RehearsalRobot(Robot):
    config_class = RehearsalRobotConfig
    name = "rehearsal"
    is_calibrated = True

    def __init__(self, config: RehearsalRobotConfig) -> None:
        super().__init__(config)
        self.config = config
        arms = find_task(config.task).arms
        self._prefixes = [f"{arm}_" if len(arms) > 1 else "" for arm in arms]
        self._connected = False

    @property
    def observation_features(self) -> dict[str, Any]:
        frame = (self.config.image_size, self.config.image_size, 3)
        return dict.fromkeys(self._names("pos"), float) | dict.fromkeys(self.config.views, frame)

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(self._names("vel"), float)

    @property
    def is_connected(self) -> bool:
        return self._connected

    def connect(self, calibrate: bool = True) -> None:
        parts = {"type": "BASIC", "body_parts": {"right": _JOINT_CONTROL}}
        self.task = build_task(self.config.task, **({"controller_configs": parts} if self.config.joint_space else {}))
        self._cameras = Cameras(self.task.env.sim.model._model, tuple(self.config.views), self.config.image_size)
        self.reset_arms()
        self._step()  # the first compiles the controller
        self._simulated_until = time.monotonic()
        self._connected = True

    @property
    def grips(self) -> NDArray:
        """What each gripper was last told, as OPEN or CLOSE."""
        return np.where(self.command[:, -1] > 50, OPEN, CLOSE)

    def stand_in(self, settings: PamSettings, max_steps: int) -> StandIn:
        return StandIn(self, settings, max_steps)

    def reset_arms(self) -> None:
        """Put the arms in their pose at start-up, at once."""
        with seeded(0):
            self.task.reset()
        self._controllers = Controllers(self.task.env, self.config.joint_space)
        self.command = self._state()
        self.command[:, -1] = 100
        if not self.config.joint_space:
            self.command[:, :-1] = 0

    def clear_table(self) -> None:
        """What a person does before the arms go home: take away whatever they could catch on."""
        model, data = self.task.env.sim.model._model, self.task.env.sim.data._data
        for address in model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]:
            data.qpos[address] += OUT_OF_THE_WAY

    def reset_scene(self, seed: int) -> None:
        """What a person does between episodes. Joint-space arms stay where they were sent."""
        joints = [hand.joints for hand in self.task.hands]
        with seeded(seed):
            self.task.reset()
        if self.config.joint_space:
            for hand, angles in zip(self.task.hands, joints, strict=True):
                hand.joints = angles
            self.task.env.sim.forward()
        self._controllers = Controllers(self.task.env, self.config.joint_space)

    def get_observation(self) -> dict[str, Any]:
        if not self.config.lock_step:
            self._catch_up()
        images = self._cameras.capture(self.task.env.sim.data._data)
        return dict(zip(self._names("pos"), self._state().ravel().tolist(), strict=True)) | images

    def send_action(self, action: dict[str, float]) -> dict[str, float]:
        self.command = np.array([action[name] for name in self._names("vel")]).reshape(len(self._prefixes), -1)
        if self.config.lock_step:
            self._step()
        return action

    def disconnect(self) -> None:
        self._connected = False
        self._cameras.close()

    def calibrate(self) -> None:
        pass

    def configure(self) -> None:
        pass

    def _names(self, hand_suffix: str) -> list[str]:
        joints, hand = [f"joint{n}.pos" for n in range(1, 8)], [f"{axis}.{hand_suffix}" for axis in "xyz"]
        own = joints if self.config.joint_space else hand
        return [prefix + name for prefix in self._prefixes for name in (*own, "gripper.pos")]

    def _state(self) -> NDArray:
        poses = [np.degrees(hand.joints) if self.config.joint_space else hand.position for hand in self.task.hands]
        return np.column_stack([poses, [100 * hand.opening / FULL_OPENING for hand in self.task.hands]])

    def _catch_up(self) -> None:
        now = time.monotonic()
        for _ in range(min(round((now - self._simulated_until) * FPS), MAX_CATCH_UP)):
            self._step()
            self._simulated_until = now

    def _step(self) -> None:
        controls = []
        for hand, motion, grip in zip(self.task.hands, self.command[:, :-1], self.grips, strict=True):
            if self.config.joint_space:
                controls.append(np.array([*np.radians(motion), grip]))
            else:
                controls.append(hand.controller_action(motion, None, grip))
        self._controllers.step(np.concatenate(controls))
