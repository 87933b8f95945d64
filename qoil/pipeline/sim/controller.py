"""robosuite's operational-space controller and gripper, computed directly on MuJoCo's arrays.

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

    def __init__(self, env: Any) -> None:
        self._model, self._data = env.sim.model._model, env.sim.data._data
        self._substeps = int(env.control_timestep / env.model_timestep)
        self._arms = [_Arm(robot, self._model, self._data) for robot in env.robots]
        self._inertia = np.zeros((self._model.nv, self._model.nv))

    def step(self, action: NDArray) -> None:
        """As `env.step`: seven values for each arm."""
        for substep in range(self._substeps):
            mujoco.mj_step1(self._model, self._data)
            mujoco.mj_fullM(self._model, self._inertia, self._data.qM)
            for index, arm in enumerate(self._arms):
                if substep == 0:
                    arm.set_goal(action[7 * index : 7 * index + 7].clip(-1, 1))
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

    def set_goal(self, action: NDArray) -> None:
        self._position = self._site.xpos + self._base @ action[:3] * METRES_PER_UNIT
        turn = Rotation.from_rotvec(self._base @ action[3:6] * RADIANS_PER_UNIT).as_matrix()
        self._rotation = turn @ self._site.xmat.reshape(3, 3)
        low, high = self._model.actuator_ctrlrange[self._fingers].T
        self._data.ctrl[self._fingers] = (low + high + (high - low) * self._gripper.format_action(action[6:])) / 2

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
