"""Which implementation a recipe's robot has, and what it senses and accepts, found without connecting to it."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from typing import Any

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import SIMULATED_DRIVERS, RigSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.recipe.sim import EnvSettings, MazeSettings, SimRobotSettings
from qoil.pipeline.sim.simulator import Simulator
from qoil.vla.data.demos import Demos


def simulator_type(recipe: Recipe) -> type[Simulator] | None:
    """None on a rig. Each is imported only when it is asked for, since most need an extra."""
    match recipe.robot:
        case MazeSettings():
            from qoil.pipeline.sim.maze.robot import Maze

            return Maze
        case EnvSettings(scripted=True):
            _require("metaworld", extra="metaworld")
            from qoil.pipeline.sim.envs.meta_world import MetaWorld

            return MetaWorld
        case EnvSettings():
            from qoil.pipeline.sim.envs.lerobot_env import LeRobotEnv

            return LeRobotEnv
        case SimRobotSettings():
            _require("robosuite", extra="sim")
            from qoil.pipeline.sim.robot import SimRobot

            return SimRobot
    return None


def robot_spec(recipe: Recipe, expected: Layout | None = None, source: str = "") -> RobotSpec:
    """Raises unless the robot has the `expected` layout. `source` names where that layout came from."""
    if simulator := simulator_type(recipe):
        spec = simulator.describe(recipe.robot, expected)
    else:
        from qoil.pipeline.rig.joints import rig_spec

        assert isinstance(recipe.robot, RigSettings)
        spec = rig_spec(recipe.robot, rig_driver(recipe.robot), expected)
    if expected and (differences := expected.differences(spec.layout, source, "the recipe's robot")):
        raise UserError("\n".join([*differences, *_naming_advice(expected, spec.layout, source)]))
    return spec


def _naming_advice(demos: Layout, robot: Layout, source: str) -> Iterator[str]:
    if source == "the demos" and demos.action != robot.action and len(demos.action) == len(robot.action):
        yield f"If these are the same joints in the same order, set --demos.names='[{', '.join(robot.action)}]'."
        if demos.action[0].startswith("main_"):
            yield "Data with 'main_' names has an older zero pose for the SO arms, so convert its angles first."


def robot_spec_for_demos(recipe: Recipe, demos: Demos | None) -> RobotSpec:
    spec = robot_spec(recipe, demos.layout if demos else None, "the demos")
    if demos and isinstance(recipe.robot, RigSettings):
        from qoil.pipeline.rig.preflight.demos import require_same_units

        require_same_units(recipe.robot, spec, demos.action.numpy())
    return with_time_limit(recipe, spec, median(map(len, demos.episodes))) if demos else spec


def with_time_limit(recipe: Recipe, spec: RobotSpec, median_demo_steps: float) -> RobotSpec:
    """`max_steps: demos` is twice their median length, or the env's own limit if that is shorter."""
    derived = recipe.robot.max_steps == "demos"
    return replace(spec, max_steps=min(round(2 * median_demo_steps), spec.max_steps)) if derived else spec


def rig_driver(settings: RigSettings) -> Any:
    from qoil.pipeline.rig.drivers import make_robot

    register_driver(settings)
    return make_robot(settings.driver)


def register_driver(settings: RigSettings) -> None:
    if settings.simulated:
        _require("robosuite", extra="sim")
        import_module(SIMULATED_DRIVERS[settings.driver["type"]])


def _require(package: str, extra: str) -> None:
    if not find_spec(package):
        raise UserError(f"This recipe needs {package}. Install qoil-pipeline with its extra `{extra}`.")
