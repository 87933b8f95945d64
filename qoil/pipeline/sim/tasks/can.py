"""robosuite's PickPlaceCan: move a can from anywhere in one bin to its own quarter of the other."""

from typing import Any

import numpy as np
import robosuite
from numpy.typing import NDArray

from qoil.pipeline.sim.hand import OPEN
from qoil.pipeline.sim.skills import carry, grasp, steps_to_carry, steps_to_grasp
from qoil.pipeline.sim.task import Task, View

CAN = "Can_main"
WIDTH = 0.05
CLEAR_OF_WALLS = 0.99
DROP = np.array([0.19, 0.39, 1.01])


class Can(Task):
    stages = ("can grasped", "can over its bin", "can placed")
    objects = (CAN,)
    views = (View("agentview", (0.45, -0.25, 1.35), (0.1, -0.25, 0.85)),)

    def build(self, **options: Any) -> Any:
        return robosuite.make("PickPlaceCan", robots="Panda", **options)

    def stage(self) -> int:
        if self.env._check_success():
            return 3
        return 2 if self._near_drop(0.09) else int(self.hands[0].holds(CAN))

    def expert(self) -> NDArray:
        (hand,) = self.hands
        held = hand.holds(CAN)
        if self._near_drop(0.05 if held else 0.09):
            return np.array([*hand.towards(DROP), OPEN])
        return carry(hand, DROP, CLEAR_OF_WALLS) if held else grasp(hand, self._grip_point(), WIDTH, hover=0.12)

    def steps_to_go(self) -> float:
        (hand,) = self.hands
        if hand.holds(CAN):
            return steps_to_carry(hand.position, DROP) + 5
        if self._near_drop(0.09):
            return 0
        return steps_to_grasp(hand, self._grip_point(), WIDTH) + steps_to_carry(self._grip_point(), DROP) + 5

    def _grip_point(self) -> NDArray:
        upright = abs(self.rotation(CAN)[2, 2])
        return self.position(CAN) + np.array([0, 0, 0.015 * upright])

    def _near_drop(self, distance: float) -> bool:
        return bool(np.linalg.norm((self.position(CAN) - DROP)[:2]) < distance)
