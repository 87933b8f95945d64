"""robosuite's Lift, with the cube up to 8 cm from the centre so that the task needs a camera."""

from typing import Any

import numpy as np
import robosuite
from numpy.typing import NDArray
from robosuite.utils.placement_samplers import UniformRandomSampler

from qoil.pipeline.sim.hand import CLOSE, GENTLE
from qoil.pipeline.sim.skills import METRES_PER_STEP, grasp, steps_to_grasp
from qoil.pipeline.sim.task import Task

TABLE_HEIGHT = 0.8


class Lift(Task):
    stages = ("cube grasped", "cube lifted")
    objects = ("cube_main",)
    spread = 0.08, 0.08  # metres from the centre, in x and y

    def build(self, **options: Any) -> Any:
        placement = UniformRandomSampler(
            "cube",
            x_range=(-self.spread[0], self.spread[0]),
            y_range=(-self.spread[1], self.spread[1]),
            ensure_object_boundary_in_range=False,
            reference_pos=(0, 0, TABLE_HEIGHT),
            z_offset=0.01,
        )
        return robosuite.make("Lift", robots="Panda", placement_initializer=placement, **options)

    def stage(self) -> int:
        if not self._grasped():
            return 0
        return 2 if self.env._check_success() else 1

    def expert(self) -> NDArray:
        return np.array([0, 0, GENTLE, CLOSE]) if self._grasped() else grasp(self.hands[0], self._cube())

    def steps_to_go(self) -> float:
        lifting = max(TABLE_HEIGHT + 0.04 - self._cube()[2], 0) / METRES_PER_STEP
        return lifting if self._grasped() else steps_to_grasp(self.hands[0], self._cube()) + lifting

    def _cube(self) -> NDArray:
        return self.position("cube_main")

    def _grasped(self) -> bool:
        return self.hands[0].holds("cube_main")
