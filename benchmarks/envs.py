"""A Meta-World step with its cameras against LeRobot's stock env, and `bag-joints` against real time."""

import tempfile
import time
from contextlib import closing

import numpy as np
from lerobot.envs import make_env_config, make_task_env

from benchmarks.common import finish, seconds_each
from qoil.pipeline.commands.collect import collect
from qoil.pipeline.commands.finetune import finetune
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.planner import InlinePlanner, LocalPlans
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.artifacts import open_base
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.envs.meta_world import MetaWorld
from qoil.pipeline.station import open_station

TASKS = ("pick-place-v3", "shelf-place-v3")
STILL = np.zeros(4, np.float32)


def step_times(task: str) -> dict[str, float]:
    """Ours draws the recipe's two cameras. The stock env draws one, at 480 px as it ships and at our size."""
    settings, times = load_recipe("metaworld", [f"--robot.env.task={task}"]).robot, {}
    with closing(MetaWorld(settings)) as robot:
        robot.reset(0)
        times |= seconds_each({"ours": lambda: (robot.send(STILL), robot.observe())}, rounds=30)
    for name, size in (("peer_480", 480), ("peer_small", settings.image_size)):
        with closing(make_task_env(make_env_config("metaworld", task=task))) as stock:
            (env,) = stock._envs
            env._ensure_env()
            env._env.mujoco_renderer.width = env._env.mujoco_renderer.height = size
            env.reset(seed=0)
            times |= seconds_each({name: lambda env=env: env.step(STILL)}, rounds=30)
    return times


def times_real_time() -> float:
    """One assisted episode, with the recipe's VLA planning and no learner."""
    with tempfile.TemporaryDirectory() as folder:
        run = RunFolder(load_recipe("bag-joints", [f"--out={folder}", "--demos.count=1", "--finetune.steps=1"]))
        collect(run)
        finetune(run)
        recipe, spec = run.recipe, robot_spec(run.recipe)
        planner = InlinePlanner(LocalPlans(open_base(run, spec.layout, recipe.instruction)), recipe.plan_delay)
        with open_station(recipe, spec) as station:
            start = time.perf_counter()
            episode = run_episode(station, PlanFollower(planner, spec.limits, recipe.residual.horizon), "assist", 0)
            return len(episode) / spec.layout.fps / (time.perf_counter() - start)


if __name__ == "__main__":
    finish({task: step_times(task) for task in TASKS}, bag_joints_times_real_time=times_real_time())
