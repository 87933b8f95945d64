"""An arm's kinematic model: inverse kinematics for a SpaceMouse, and clearance from the table and the other arm."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from lerobot.model.kinematics import RobotKinematics
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from qoil.common.errors import DeviceFault, UserError, suggest
from qoil.common.layout import Layout, Vector
from qoil.common.paths import expand_home
from qoil.pipeline.recipe.files import BUILT_IN
from qoil.pipeline.recipe.rig import ArmModelSettings, RigSettings
from qoil.pipeline.rig.joints import joint_table

IK_TOLERANCE = 0.002  # metres
SLACK = 0.002  # likewise
_ALONG_LINK = np.linspace(0, 1, 8)[:, None, None]


class ArmModel:
    def __init__(
        self, settings: ArmModelSettings, names: Sequence[str], indices: Sequence[int], degrees_per_unit: float
    ) -> None:
        self.indices = list(indices)  # of this arm's joints in an action
        self._degrees = degrees_per_unit
        self._joints = list(settings.joints or names)
        self._base = np.array(settings.base)
        self._heading = Rotation.from_euler("z", settings.yaw, degrees=True).as_matrix()
        built_in = {Path(path.stem): path for path in BUILT_IN.glob("*.urdf")}
        urdf = built_in.get(settings.urdf, expand_home(settings.urdf))
        if not urdf.is_file():
            raise UserError(f"robot.models: there is no URDF file at {urdf}.")
        try:
            self._solver = RobotKinematics(str(urdf), settings.tip, self._joints)
        except (ImportError, RuntimeError, ValueError) as error:
            raise UserError(
                f"robot.models: cannot load {settings.urdf} with the tip '{settings.tip}'. {error}"
            ) from None
        on_offer = list(self._solver.robot.joint_names())
        if len(self._joints) != len(names):
            raise UserError(f"robot.models: give {len(names)} joints, one for each of {', '.join(names)}.")
        for name in self._joints:
            if name not in on_offer:
                raise UserError(f"robot.models: {settings.urdf} has no joint '{name}'. {suggest(name, on_offer)}")

    def skeleton(self, command: Vector) -> NDArray:
        """Points along the arm from its second joint to its tip, in table coordinates."""
        tip = self._pose(command[self.indices])[:3, 3]
        corners = np.array([*(self._solver.robot.get_T_world_frame(name)[:3, 3] for name in self._joints[1:]), tip])
        points = corners[:-1] + _ALONG_LINK * np.diff(corners, axis=0)
        return points.reshape(-1, 3) @ self._heading.T + self._base

    def nudge(self, joints: NDArray, motion: NDArray, turn: NDArray) -> NDArray:
        """The joints after the tip moves and turns in table coordinates, or as they are if it cannot get there."""
        goal = self._pose(joints).copy()
        goal[:3, 3] += motion @ self._heading
        goal[:3, :3] = Rotation.from_rotvec(turn @ self._heading).as_matrix() @ goal[:3, :3]
        solved = (
            self._solver.inverse_kinematics(joints.astype(float) * self._degrees, goal, max_iters=3) / self._degrees
        )
        # The solver does not say whether it converged.
        missed_by = np.linalg.norm(self._pose(solved)[:3, 3] - goal[:3, 3])
        return solved if missed_by < IK_TOLERANCE else joints

    def _pose(self, joints: NDArray) -> NDArray:
        return self._solver.forward_kinematics(joints.astype(float) * self._degrees)


def arm_models(settings: RigSettings, layout: Layout, driver_order: Sequence[str]) -> dict[str, ArmModel]:
    if settings.models and settings.units == "other":
        raise UserError("robot.models needs joints in degrees or radians, and robot.units is 'other'.")
    table = dict(zip(layout.action, joint_table(settings, layout.action), strict=True))
    arms, models = layout.arms(), {}
    for arm, model in settings.models.items():
        if arm not in arms:
            raise UserError(f"robot.models: the robot has no arm '{arm}'. {suggest(arm, arms)}")
        own = [name for name in driver_order if arms[arm][layout.action.index(name)] and not table[name].grip]
        names = [name.removeprefix(f"{arm}_").removesuffix(".pos") for name in own]
        scale = np.degrees(1) if settings.units == "radians" else 1.0
        models[arm] = ArmModel(model, names, [layout.action.index(name) for name in own], scale)
    return models


def intrusion(models: dict[str, ArmModel], settings: RigSettings, command: Vector) -> dict[tuple[str, ...], float]:
    """Metres by which each arm is too near the table, and each pair of arms too near each other."""
    skeletons = {arm: model.skeleton(command) for arm, model in models.items()}
    depths: dict[tuple[str, ...], float] = {
        (arm,): settings.table_clearance - points[:, 2].min() for arm, points in skeletons.items()
    }
    for pair in combinations(skeletons, 2):
        depths[pair] = settings.arm_clearance - cdist(*(skeletons[arm] for arm in pair)).min()
    return {arms: max(depth, 0.0) for arms, depth in depths.items()}


def require_clear_way(
    models: dict[str, ArmModel], settings: RigSettings, start: Vector, end: Vector, rest: Vector
) -> None:
    """Along a straight line in joint space. An arm at `rest` lies on the table, so it may come as near as that."""
    at_start, at_rest = intrusion(models, settings, start), intrusion(models, settings, rest)
    for pose in np.linspace(start, end, 24):
        depths = intrusion(models, settings, pose)
        if any(depths[arms] > max(at_start[arms], at_rest[arms]) + SLACK for arms in depths):
            raise DeviceFault("The arms cannot get there: the table or an arm is in the way.")
