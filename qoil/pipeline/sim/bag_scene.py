"""The bag task's robosuite environment: two opposed Pandas, a table, the bag and two items."""

from pathlib import Path
from typing import Any

import numpy as np
from robosuite.environments.manipulation.two_arm_env import TwoArmEnv
from robosuite.models.arenas import TableArena
from robosuite.models.base import MujocoXML
from robosuite.models.tasks import ManipulationTask

TABLE_HEIGHT = 0.8
ARM_DISTANCE = 0.62
SHUT = 0.65  # radians at each fold
# For each body: the centre of its starts, how far they spread in x and y, and how far in yaw.
STARTS = {
    "bag": ((0.0, -0.05, TABLE_HEIGHT), 0.04, 0.15),
    "green": ((-0.08, 0.18, TABLE_HEIGHT + 0.02), 0.04, np.pi),
    "blue": ((0.08, 0.18, TABLE_HEIGHT + 0.02), 0.04, np.pi),
}


class BagScene(TwoArmEnv):
    def __init__(self, **options: Any) -> None:
        super().__init__(robots=["Panda", "Panda"], env_configuration="opposed", **options)

    def reward(self, action: Any = None) -> float:
        return 0.0  # the task does the scoring

    def _load_model(self) -> None:
        super()._load_model()
        for robot, side in zip(self.robots, (-1, 1), strict=True):
            robot.robot_model.set_base_xpos(np.array([0, side * ARM_DISTANCE, 0]))
            robot.robot_model.set_base_ori(np.array([0, 0, -side * np.pi / 2]))
            robot.init_qpos = np.array([0, -0.1, 0, -2.45, 0, 2.35, np.pi / 4])  # high enough to clear the bag
        arena = TableArena(table_offset=(0, 0, TABLE_HEIGHT))
        arena.set_origin([0, 0, 0])
        self.model = ManipulationTask(arena, [robot.robot_model for robot in self.robots])
        bag = MujocoXML(str(Path(__file__).with_name("bag.xml")))
        self.model.merge(bag)

    def _reset_internal(self) -> None:
        super()._reset_internal()
        data = self.sim.data._data
        for name, (centre, spread, turn) in STARTS.items():
            x, y, yaw = np.random.uniform(-1, 1, 3) * (spread, spread, turn)
            data.joint(name).qpos = [*np.add(centre, (x, y, 0)), np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
        data.joint("near_fold").qpos = data.joint("far_fold").qpos = SHUT
