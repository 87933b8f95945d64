"""robosuite's Lift, with the cube up to 8 cm from the centre so that the task needs a camera."""

from typing import Any

import numpy as np
import robosuite
from numpy.typing import NDArray
from robosuite.utils.placement_samplers import UniformRandomSampler

from qoil.pipeline.sim.hand import CLOSE, OPEN
from qoil.pipeline.sim.task import Task

SPREAD = 0.08
TABLE_HEIGHT = 0.8
METRES_PER_STEP = 0.008


class Lift(Task):
    stages = ("cube grasped", "cube lifted")

    def build(self, **options: Any) -> Any:
        placement = UniformRandomSampler(
            "cube",
            x_range=(-SPREAD, SPREAD),
            y_range=(-SPREAD, SPREAD),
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
        (hand,), cube = self.hands, self._cube()
        if self._grasped():
            return np.array([0, 0, 0.6, CLOSE])
        offset = cube - hand.position
        sideways = np.linalg.norm(offset[:2])
        if sideways < 0.015 and abs(offset[2]) < 0.012 and hand.opening > 0.03:
            return np.array([*hand.towards(cube), CLOSE])
        # Come down a funnel, and only with room for the cube between the fingers.
        height = np.clip(3 * (sideways - 0.012), 0, 0.08) if hand.opening > 0.06 else 0.05
        return np.array([*hand.towards([*cube[:2], cube[2] + height], speed=0.6), OPEN])

    def steps_to_go(self) -> float:
        (hand,), cube = self.hands, self._cube()
        lifting = max(TABLE_HEIGHT + 0.04 - cube[2], 0) / METRES_PER_STEP
        if self._grasped():
            return lifting
        offset = cube - hand.position
        reaching = (np.linalg.norm(offset[:2]) + abs(offset[2])) / METRES_PER_STEP
        closing = 6 if hand.opening > 0.03 else 14
        return reaching + closing + lifting

    def _cube(self) -> NDArray:
        return self.env.sim.data.body_xpos[self.env.cube_body_id].copy()

    def _grasped(self) -> bool:
        return self.hands[0].holds(self.env.cube)
