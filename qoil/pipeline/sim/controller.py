"""robosuite's operational-space and joint controllers and its gripper, computed directly on MuJoCo's arrays.

Nine tenths of a stock `env.step` is Python bookkeeping. This applies the same torques without it.
"""

from typing import Any

import mujoco
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from qoil.pipeline.sim.hand import METRES_PER_UNIT, RADIANS_PER_UNIT


class Controllers:
    """Build it after each reset, which renews robosuite's own controllers."""

    def __init__(self, env: Any, joint_space: bool = False) -> None:
        self._model, self._data = env.sim.model._model, env.sim.data._data
        self._substeps = int(env.control_timestep / env.model_timestep)
        self._arms = [(_JointArm if joint_space else _HandArm)(robot, self._model, self._data) for robot in env.robots]
        self._inertia = np.zeros((self._model.nv, self._model.nv))

    def step(self, action: NDArray) -> None:
        """As `env.step`: for each arm, a twist or its joints' angles, and then its grip."""
        for substep in range(self._substeps):
            mujoco.mj_step1(self._model, self._data)
            mujoco.mj_fullM(self._model, self._inertia, self._data.qM)
            for arm, own in zip(self._arms, action.reshape(len(self._arms), -1), strict=True):
                if substep == 0:
                    arm.set_goal(own[:-1])
                    arm.set_grip(own[-1:].clip(-1, 1))
                arm.apply_torques(self._inertia)
            mujoco.mj_step2(self._model, self._data)


class _Arm:
    def __init__(self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        stock = robot.part_controllers["right"]
        self._model, self._data, self._gripper = model, data, robot.gripper["right"]
        self._site, self._base = data.site(stock.ref_name), stock.origin_ori.copy()
        self._joints, self._dofs = _span(stock.qpos_index), _span(stock.qvel_index)
        self._motors, self._fingers = (
            _span(robot._ref_actuators_indexes_dict[part]) for part in ("right", "right_gripper")
        )
        self._stiffness, self._posture = float(stock.kp[0]), stock.initial_joint.copy()
        self._jacobian = np.zeros((6, model.nv))

    def set_grip(self, grip: NDArray) -> None:
        low, high = self._model.actuator_ctrlrange[self._fingers].T
        self._data.ctrl[self._fingers] = (low + high + (high - low) * self._gripper.format_action(grip)) / 2


class _JointArm(_Arm):
    def set_goal(self, angles: NDArray) -> None:
        self._angles = angles

    def apply_torques(self, inertia: NDArray) -> None:
        """A critically damped spring on each joint."""
        data, dofs = self._data, self._dofs
        error = self._angles - data.qpos[self._joints]
        acceleration = self._stiffness * error - 2 * self._stiffness**0.5 * data.qvel[dofs]
        data.ctrl[self._motors] = data.qfrc_bias[dofs] + inertia[dofs, dofs] @ acceleration


class _HandArm(_Arm):
    def set_goal(self, twist: NDArray) -> None:
        action = twist.clip(-1, 1)
        self._position = self._site.xpos + self._base @ action[:3] * METRES_PER_UNIT
        turn = Rotation.from_rotvec(self._base @ action[3:6] * RADIANS_PER_UNIT).as_matrix()
        self._rotation = turn @ self._site.xmat.reshape(3, 3)

    def apply_torques(self, inertia: NDArray) -> None:
        data, dofs = self._data, self._dofs
        mujoco.mj_jacSite(self._model, data, self._jacobian[:3], self._jacobian[3:], self._site.id)
        data.ctrl[self._motors] = data.qfrc_bias[dofs] + _torques(
            inertia[dofs, dofs].copy(),
            self._jacobian[:, dofs].copy(),
            self._position - self._site.xpos,
            self._rotation @ self._site.xmat.reshape(3, 3).T,
            self._posture - data.qpos[self._joints],
            data.qvel[dofs],
            self._stiffness,
        )


@njit(cache=True)
def _torques(
    inertia: NDArray,
    jacobian: NDArray,
    offset: NDArray,
    turn: NDArray,
    posture: NDArray,
    speeds: NDArray,
    stiffness: float,
) -> NDArray:
    """A critically damped spring on the hand, and a weak one on the posture that leaves the hand alone."""
    twist = np.array([turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1]]) / 2
    acceleration = stiffness * np.concatenate((offset, twist)) - 2 * np.sqrt(stiffness) * (jacobian @ speeds)
    mobility = jacobian @ np.linalg.solve(inertia, jacobian.T)
    force = np.linalg.solve(mobility[:3, :3], acceleration[:3])
    moment = np.linalg.solve(mobility[3:, 3:], acceleration[3:])
    relaxing = 10 * posture - 2 * np.sqrt(10) * speeds
    felt_at_hand = np.linalg.solve(mobility, jacobian @ relaxing)
    return jacobian.T @ (np.concatenate((force, moment)) - felt_at_hand) + inertia @ relaxing


def _span(indices: Any) -> slice:
    return slice(min(indices), max(indices) + 1)
