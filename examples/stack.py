"""A task of your own: robosuite's Stack. From the checkout, run `qoil-pipeline run examples/stack.yaml`."""

from typing import Any

import numpy as np
import robosuite
from numpy.typing import NDArray

from qoil.pipeline.sim.hand import OPEN
from qoil.pipeline.sim.skills import carry, grasp, steps_to_carry, steps_to_grasp
from qoil.pipeline.sim.task import Task

RED, GREEN = "cubeA_main", "cubeB_main"


class Stack(Task):
    stages = ("red cube grasped", "cubes stacked")
    objects = (RED, GREEN)

    def build(self, **options: Any) -> Any:
        return robosuite.make("Stack", robots="Panda", **options)

    def stage(self) -> int:
        return 2 if self.env._check_success() else int(self.hands[0].holds(RED))

    def expert(self) -> NDArray:
        (hand,), offset = self.hands, self._place() - self.position(RED)
        if np.linalg.norm(offset) < 0.012:
            return np.array([0, 0, 0, OPEN])
        if not hand.holds(RED):
            return grasp(hand, self.position(RED))
        height = min(2 * np.linalg.norm(offset[:2]), 0.04)  # it comes down as it lines up
        return carry(hand, hand.position + offset + [0, 0, height], clear=self._place()[2] + height - 0.01)

    def steps_to_go(self) -> float:
        (hand,), carrying = self.hands, steps_to_carry(self.position(RED), self._place())
        return carrying if hand.holds(RED) else carrying + steps_to_grasp(hand, self.position(RED))

    def _place(self) -> NDArray:
        return self.position(GREEN) + np.array([0, 0, 0.047])
