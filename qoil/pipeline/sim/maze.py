"""A point robot in a maze. It is state-based, and is its own task: scoring, expert and progress."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from qoil.layout import Image, Layout, Vector
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.residual.limits import Limiter, Limits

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


def maze_spec(settings: MazeSettings) -> RobotSpec:
    side = len(PLAN) * PIXELS_PER_CELL
    return RobotSpec(
        layout=Layout(("x", "y"), ("x.vel", "y.vel"), {"maze": (side, side)}, fps=20),
        limits=Limits(low=(-1.0, -1.0), high=(1.0, 1.0), absolute=(False, False)),
        reach=(1.0, 1.0),
        noise=(settings.noise, settings.noise),
        noise_memory=0.7,
        stages=Maze.stages,
        max_steps=settings.max_steps,
        axes={0: "x", 1: "y"},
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


class Maze:
    stages = ("goal reached",)

    def __init__(self, settings: MazeSettings) -> None:
        self.spec = maze_spec(settings)
        floor = np.where(WALLS[..., None], [52, 58, 68], [238, 240, 243]).astype(np.uint8)
        self._picture = _with_dot(floor.repeat(PIXELS_PER_CELL, 0).repeat(PIXELS_PER_CELL, 1), GOAL, 5, (42, 157, 111))

    def reset(self, seed: int) -> None:
        self._position = START + np.random.default_rng(seed).uniform(-0.4, 0.4, 2)
        self._limiter = Limiter(self.spec.limits, np.zeros(2, np.float32))

    def observe(self) -> Observation:
        images = {"maze": _with_dot(self._picture, self._position, 3, (31, 102, 208))}
        return Observation(self._position.astype(np.float32), images, self._limiter.command, self._limiter.velocity)

    def send(self, action: Vector) -> Vector:
        command = self._limiter.limit(action)
        self._position = moved(self._position, command)
        return command

    def stop(self) -> None:
        pass

    def stage(self) -> int:
        return int(np.linalg.norm(self._position - GOAL) < GOAL_RADIUS)

    def expert(self) -> NDArray:
        heading = _CENTRE - _CELLS[self._next_cell()] - self._position
        return heading / max(np.abs(heading).max(), SPEED)

    def steps_to_go(self) -> float:
        cell = self._next_cell()
        return float(_TO_GOAL[cell] + np.linalg.norm(_CENTRE - _CELLS[cell] - self._position)) / SPEED

    def _next_cell(self) -> int:
        here = int(cdist(_CELLS, [_CENTRE - self._position]).argmin())
        return here if _NEXT[here] < 0 else int(_NEXT[here])


def _with_dot(picture: Image, position: NDArray, radius: int, colour: tuple[int, int, int]) -> Image:
    picture = picture.copy()
    cv2.circle(picture, (in_picture(position) * len(picture)).astype(int).tolist(), radius, colour, -1, cv2.LINE_AA)
    return picture
