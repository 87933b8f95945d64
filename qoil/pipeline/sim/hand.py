"""One robosuite arm, seen from its gripper, in world coordinates."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

METRES_PER_UNIT = 0.05  # how far an action of 1 moves the controller's goal
RADIANS_PER_UNIT = 0.5
OPEN, CLOSE = -1.0, 1.0
GENTLE = 0.6
EASING = 0.2  # the share of a tilt or a strained posture that is taken out at once


class Hand:
    """The gripper points down, and moves in x, y, z and yaw."""

    def __init__(self, env: Any, index: int) -> None:
        robot = env.robots[index]
        self._model, self._data = env.sim.model._model, env.sim.data._data
        geoms = robot.gripper["right"].important_geoms
        self._pads = {self._model.geom(name).id for name in geoms["left_fingerpad"] + geoms["right_fingerpad"]}
        self._site = self._data.site(robot.eef_site_id["right"])
        self._base = self._data.body(robot.robot_model.root_body)
        self._joints, self._dofs = robot._ref_joint_pos_indexes, robot._ref_joint_vel_indexes
        self._posture = robot.init_qpos
        self._fingers = robot._ref_gripper_joint_pos_indexes["right"]

    @property
    def position(self) -> NDArray:
        return self._site.xpos.copy()

    @property
    def yaw(self) -> float:
        """Radians about the vertical, from the pose at rest."""
        turn = self._site.xmat.reshape(3, 3) @ self._pointing_down().T
        return float(np.arctan2(turn[1, 0], turn[0, 0]))

    @property
    def joints(self) -> NDArray:
        return self._data.qpos[self._joints]

    @joints.setter
    def joints(self, angles: NDArray) -> None:
        self._data.qpos[self._joints] = angles

    @property
    def opening(self) -> float:
        """Metres between the fingers."""
        return float(np.abs(self._data.qpos[self._fingers]).sum())

    def holds(self, body: str) -> bool:
        """Whether both finger pads touch the named body."""
        pairs = self._data.contact.geom
        touching = pairs[self._model.geom_bodyid[pairs[:, ::-1]] == self._model.body(body).id]
        return self._pads.issubset(touching.tolist())

    def towards(self, target: ArrayLike) -> NDArray:
        """The x, y, z action that heads straight for `target`: at full speed from 20 cm, gently within 10."""
        step = (np.asarray(target) - self.position) / METRES_PER_UNIT
        distance = max(np.abs(step).max(), 1e-9)
        return step * min(1.0, np.clip(0.2 + distance / 5, GENTLE, 1) / distance)

    def controller_action(self, motion: NDArray, turn: float | None, grip: float) -> NDArray:
        """robosuite's seven values. They keep the gripper upright and, without `turn`, at yaw 0."""
        rotation = self._rotation_to(0.0 if turn is None else self.yaw + turn * RADIANS_PER_UNIT)
        to_base = self._base.xmat.reshape(3, 3).T
        return np.concatenate([to_base @ motion, to_base @ rotation / RADIANS_PER_UNIT, [grip]])

    def joint_motion(self, metres: NDArray) -> NDArray:
        """The change of joint angles that moves the gripper, and keeps it upright at yaw 0."""
        jacobian = np.zeros((6, self._model.nv))
        mujoco.mj_jacSite(self._model, self._data, jacobian[:3], jacobian[3:], self._site.id)
        # The seventh joint is spare. Like a person, it uses that to ease back to a natural posture.
        own, easing = jacobian[:, self._dofs], EASING * (self._posture - self.joints)
        return easing + np.linalg.lstsq(own, [*metres, *EASING * self._rotation_to(0.0)] - own @ easing, rcond=0.02)[0]

    def _rotation_to(self, yaw: float) -> NDArray:
        goal = Rotation.from_rotvec([0, 0, yaw]).as_matrix() @ self._pointing_down()
        return Rotation.from_matrix(goal @ self._site.xmat.reshape(3, 3).T, assume_valid=True).as_rotvec()

    def _pointing_down(self) -> NDArray:
        return self._base.xmat.reshape(3, 3) @ np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
