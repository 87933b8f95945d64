"""The maze's walls and motion, and its task: scoring, expert and progress."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from qoil.common.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.sim.scoring import ScriptedTask
from qoil.residual.limits import Limits

PLAN = (
    "#########",
    "#...#..G#",
    "#.#.#.###",
    "#.#.....#",
    "#.#####.#",
    "#...#...#",
    "###.#.#.#",
    "#S....#.#",
    "#########",
)
WALLS = np.array([[cell == "#" for cell in row] for row in PLAN])
SPEED = 0.25  # cells a step
GOAL_RADIUS = 0.4
PIXELS_PER_CELL = 14

_CELLS = np.argwhere(~WALLS)
_CENTRE = (len(PLAN) - 1) / 2
# Positions are in cells from the centre, with x up and y to the left, as for the arms.
START, GOAL = (_CENTRE - np.array(divmod("".join(PLAN).index(mark), len(PLAN))) for mark in "SG")
_TO_GOAL, _NEXT = shortest_path(
    cdist(_CELLS, _CELLS) == 1, indices=int(cdist(_CELLS, [_CENTRE - GOAL]).argmin()), return_predecessors=True
)


def describe(settings: Any, expected: Layout | None = None) -> RobotSpec:
    side = len(PLAN) * PIXELS_PER_CELL
    return RobotSpec(
        layout=Layout(("x", "y"), ("x.vel", "y.vel"), {"maze": (side, side)}, fps=20),
        limits=Limits(low=(-1.0, -1.0), high=(1.0, 1.0), absolute=(False, False)),
        reach=(1.0, 1.0),
        noise=(settings.noise, settings.noise),
        noise_memory=0.7,
        stages=MazeTask.stages,
        max_steps=settings.max_steps,
        axes={0: ("x", 1), 1: ("y", 1)},
        floor_size=len(PLAN),
    )


def moved(position: NDArray, action: NDArray) -> NDArray:
    """One step, sliding along any wall in the way."""
    for step in np.diag(SPEED * action):
        if not WALLS[tuple(np.rint(_CENTRE - position - step).astype(int))]:
            position = position + step
    return position


def in_picture(positions: NDArray) -> NDArray:
    """Across and down, from 0 to 1."""
    return (_CENTRE + 0.5 - positions[..., ::-1]) / len(PLAN)


class MazeTask(ScriptedTask):
    stages = ("goal reached",)
    position = START

    def stage(self) -> int:
        return int(np.linalg.norm(self.position - GOAL) < GOAL_RADIUS)

    def expert(self) -> NDArray:
        heading = _CENTRE - _CELLS[self._next_cell()] - self.position
        return heading / max(np.abs(heading).max(), SPEED)

    def steps_to_go(self) -> float:
        cell = self._next_cell()
        return float(_TO_GOAL[cell] + np.linalg.norm(_CENTRE - _CELLS[cell] - self.position)) / SPEED

    def _next_cell(self) -> int:
        here = int(cdist(_CELLS, [_CENTRE - self.position]).argmin())
        return here if _NEXT[here] < 0 else int(_NEXT[here])
