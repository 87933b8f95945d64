"""The maze as a simulated robot. It is state-based: its one camera is for the operator."""

import cv2
import numpy as np
from numpy.typing import NDArray

from qoil.common.layout import Image, Vector
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.sim.maze.maps import learned_pictures
from qoil.pipeline.sim.maze.world import GOAL, PIXELS_PER_CELL, START, WALLS, MazeTask, describe, in_picture, moved
from qoil.pipeline.sim.simulator import Simulator


class Maze(Simulator):
    task: MazeTask
    console_methods = ("qoil", "one-critic", "hil")
    describe = staticmethod(describe)
    pictures = staticmethod(learned_pictures)

    def __init__(self, settings: MazeSettings, spec: RobotSpec | None = None) -> None:
        super().__init__(settings, spec)
        self.task = MazeTask()
        floor = np.where(WALLS[..., None], [52, 58, 68], [238, 240, 243]).astype(np.uint8)
        self._picture = _with_dot(floor.repeat(PIXELS_PER_CELL, 0).repeat(PIXELS_PER_CELL, 1), GOAL, 5, (42, 157, 111))

    def _start(self, seed: int) -> None:
        self.task.position = START + np.random.default_rng(seed).uniform(-0.4, 0.4, 2)

    def _sense(self) -> tuple[Vector, dict[str, Image]]:
        position = self.task.position
        return position.astype(np.float32), {"maze": _with_dot(self._picture, position, 3, (31, 102, 208))}

    def _step(self, command: Vector) -> None:
        self.task.position = moved(self.task.position, command)


def _with_dot(picture: Image, position: NDArray, radius: int, colour: tuple[int, int, int]) -> Image:
    picture = picture.copy()
    cv2.circle(picture, (in_picture(position) * len(picture)).astype(int).tolist(), radius, colour, -1, cv2.LINE_AA)
    return picture
