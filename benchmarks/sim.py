"""One control step with the recipe's cameras, against stock robosuite, and whether the task stays the same.

We leave out shadows, reflections and multisampling, and draw the arms as their collision shapes.
"""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import finish
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.recipe.sim import SimRobotSettings
from qoil.pipeline.sim.robot import FPS, SimRobot
from qoil.pipeline.sim.task import find_task

STARTS = {"lift": 10, "can": 5, "square": 4, "bag": 3}
TIMED_STEPS = 30
STOCK_TIMESTEP = 0.002


def seconds_per_step(step: Callable[[], object]) -> float:
    moments = []
    for _ in range(TIMED_STEPS):
        step()
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))


def step_times(settings: SimRobotSettings) -> dict[str, float]:
    """Both follow the expert, and the peer has our longer physics step too."""
    with closing(SimRobot(settings)) as robot:
        robot.reset(0)
        actions, advance = [], robot.advance
        robot.advance = lambda action: (actions.append(action), advance(action))
        ours = seconds_per_step(lambda: (robot.send(np.float32(robot.task.expert())), robot.observe()))
    size = settings.image_size
    cameras = {"camera_names": list(settings.cameras), "camera_heights": size, "camera_widths": size}
    with closing(find_task(settings.task)(control_freq=FPS, hard_reset=False, **cameras).env) as stock:
        stock.reset()
        return {"ours": ours, "peer": seconds_per_step(lambda: stock.step(actions.pop(0)))}


def expert_paths(settings: SimRobotSettings, stock: bool) -> list[tuple[bool, np.ndarray]]:
    with closing(SimRobot(settings.model_copy(update={"cameras": ()}))) as robot:
        played = []
        for seed in range(STARTS[settings.task]):
            robot.reset(seed)
            robot.advance = robot.task.env.step if stock else robot.advance
            path: list[Any] = []
            while len(path) < settings.max_steps and robot.task.stage() < len(robot.spec.stages):
                robot.send(np.float32(robot.task.expert()))
                path.append([hand.position for hand in robot.task.hands])
            played.append((len(path) < settings.max_steps, np.array(path)))
        return played


def agreement(settings: SimRobotSettings) -> dict[str, Any]:
    """Against robosuite's own controller at its own 2 ms physics step."""
    ours = expert_paths(settings, stock=False)
    with patch("qoil.pipeline.sim.robot.PHYSICS_TIMESTEP", STOCK_TIMESTEP):
        stock = expert_paths(settings, stock=True)
    gaps = [np.linalg.norm(a[: len(b)] - b[: len(a)], axis=-1) for (_, a), (_, b) in zip(ours, stock, strict=True)]
    return {
        "starts": len(ours),
        "successes": [sum(won for won, _ in played) for played in (ours, stock)],
        "mean_steps": [np.mean([len(path) for _, path in played]) for played in (ours, stock)],
        "median_gap_mm": 1000 * np.median(np.concatenate(gaps)),
    }


if __name__ == "__main__":
    robots: dict[str, Any] = {name: load_recipe(name).robot for name in STARTS}
    times = {name: step_times(settings) for name, settings in robots.items()}
    finish(times, ours_and_stock={name: agreement(settings) for name, settings in robots.items()})
