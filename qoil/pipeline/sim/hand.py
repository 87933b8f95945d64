"""One robosuite arm, seen from its gripper, in world coordinates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

METRES_PER_UNIT = 0.05  # how far an action of 1 moves the controller's goal
RADIANS_PER_UNIT = 0.5
OPEN, CLOSE = -1.0, 1.0


class Hand:
    """The gripper points down, and moves in x, y, z and yaw."""

    def __init__(self, env: Any, index: int) -> None:
        self._env = env
        self._robot = env.robots[index]
        self._data = env.sim.data._data
        self._site = self._data.site(self._robot.eef_site_id["right"])
        self._base = self._data.body(self._robot.robot_model.root_body)
        self._fingers = self._robot._ref_gripper_joint_pos_indexes["right"]

    @property
    def position(self) -> NDArray:
        return self._site.xpos.copy()

    @property
    def yaw(self) -> float:
        """Radians about the vertical, from the pose at rest."""
        turn = self._site.xmat.reshape(3, 3) @ self._pointing_down().T
        return float(np.arctan2(turn[1, 0], turn[0, 0]))

    @property
    def opening(self) -> float:
        """Metres between the fingers."""
        return float(np.abs(self._data.qpos[self._fingers]).sum())

    def holds(self, geoms: Any) -> bool:
        """Whether both finger pads touch a robosuite object, or any of the named geoms."""
        return bool(self._env._check_grasp(self._robot.gripper["right"], geoms))

    def towards(self, target: ArrayLike, speed: float = 1.0) -> NDArray:
        """The x, y, z action that heads straight for `target`."""
        step = (np.asarray(target) - self.position) / METRES_PER_UNIT
        return step * min(1.0, speed / max(np.abs(step).max(), 1e-9))

    def controller_action(self, motion: NDArray, turn: float | None, grip: float) -> NDArray:
        """robosuite's seven values. They keep the gripper upright and, without `turn`, at yaw 0."""
        yaw = 0.0 if turn is None else self.yaw + turn * RADIANS_PER_UNIT
        goal = Rotation.from_rotvec([0, 0, yaw]).as_matrix() @ self._pointing_down()
        rotation = Rotation.from_matrix(goal @ self._site.xmat.reshape(3, 3).T, assume_valid=True).as_rotvec()
        to_base = self._base.xmat.reshape(3, 3).T
        return np.concatenate([to_base @ motion, to_base @ rotation / RADIANS_PER_UNIT, [grip]])

    def _pointing_down(self) -> NDArray:
        return self._base.xmat.reshape(3, 3) @ np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
