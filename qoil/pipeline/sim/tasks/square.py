"""robosuite's NutAssemblySquare: pick up a square nut by its handle, and slide it down a square peg."""

from typing import Any

import numpy as np
import robosuite
from numpy.typing import NDArray

from qoil.pipeline.sim.hand import CLOSE, OPEN
from qoil.pipeline.sim.skills import (
    RADIANS_PER_STEP,
    carry,
    grasp,
    steps_to_carry,
    steps_to_grasp,
    with_turn,
    wrap,
)
from qoil.pipeline.sim.task import Task, View

NUT = "SquareNut_main"
WIDTH = 0.032
HANDLE = 0.058  # from the hole's centre
PEG_TOP = np.array([0.23, 0.1, 0.95])
ABOVE_PEG = PEG_TOP + np.array([0, 0, 0.035])
MAX_YAW = 2.0


class Square(Task):
    stages = ("nut grasped", "nut on the peg", "nut at the bottom")
    objects = (NUT,)
    turns = True
    views = (
        View("agentview", (0.25, 0.42, 1.15), (0.04, 0.15, 0.85)),
        View("sideview", (0.03, 0.34, 1.19), (-0.11, 0.165, 0.83)),  # close enough to show which way the handle points
    )

    def build(self, **options: Any) -> Any:
        return robosuite.make("NutAssemblySquare", robots="Panda", **options)

    def stage(self) -> int:
        if self.env._check_success():
            return 3
        return 2 if self._threaded() else int(self.hands[0].holds(NUT))

    def expert(self) -> NDArray:
        (hand,) = self.hands
        if self._threaded():
            return np.array([0, 0, 0, 0, OPEN])
        if not hand.holds(NUT):
            turn = self._turn_to_handle()
            return with_turn(grasp(hand, self._handle(), WIDTH, aligned=abs(turn) < 0.25), turn)
        offset, turn = ABOVE_PEG - self.position(NUT), self._turn_to_peg()
        misfit = np.linalg.norm(offset[:2]) + 0.03 * abs(turn)
        if misfit < 0.03:
            sinking = 0.06 * np.clip(1 - misfit / 0.012, 0, 1)
            motion = hand.towards(hand.position + offset * [1.5, 1.5, 1] - [0, 0, sinking])
            return with_turn(np.array([*motion, CLOSE]), turn)
        near = np.linalg.norm(offset[:2]) < 0.14
        return with_turn(carry(hand, hand.position + offset, ABOVE_PEG[2] - (0.005 if near else 0.11)), turn)

    def steps_to_go(self) -> float:
        (hand,) = self.hands
        if self._threaded():
            return 0
        placing = steps_to_carry(self.position(NUT), PEG_TOP) + abs(self._turn_to_peg()) / RADIANS_PER_STEP / 2 + 5
        if hand.holds(NUT):
            return placing
        return steps_to_grasp(hand, self._handle(), WIDTH) + abs(self._turn_to_handle()) / RADIANS_PER_STEP + placing

    def _handle(self) -> NDArray:
        return self.position(NUT) + HANDLE * self.rotation(NUT)[:, 0]

    def _nut_yaw(self) -> float:
        return float(np.arctan2(*self.rotation(NUT)[1::-1, 0]))

    def _turn_to_handle(self) -> float:
        yaw = self.hands[0].yaw
        turn = wrap(self._nut_yaw() - yaw, np.pi)
        return turn if abs(yaw + turn) < MAX_YAW else turn - np.copysign(np.pi, yaw + turn)

    def _turn_to_peg(self) -> float:
        """To the nearest square fit, but for the one whose handle lies beyond the arm's reach."""
        turns = [wrap(fit - self._nut_yaw(), 2 * np.pi) for fit in (np.pi / 2, np.pi, -np.pi / 2)]
        return min(turns, key=lambda turn: abs(turn) + 10 * (abs(self.hands[0].yaw + turn) > MAX_YAW))

    def _threaded(self) -> bool:
        offset = self.position(NUT) - PEG_TOP
        return bool(np.linalg.norm(offset[:2]) < 0.02 and offset[2] < -0.01)
