"""What a recipe's robot senses and accepts, found without connecting to it."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import RigSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.sim.maze import maze_spec
from qoil.vla.demos import Demos


def robot_spec(recipe: Recipe, like: Layout | None = None, source: str = "") -> RobotSpec:
    """It must match `like`, which came from `source`."""
    if isinstance(recipe.robot, RigSettings):
        from qoil.pipeline.rig.joints import rig_spec

        spec = rig_spec(recipe.robot, rig_driver(recipe.robot), like)
    elif isinstance(recipe.robot, MazeSettings):
        spec = maze_spec(recipe.robot)
    else:
        _require_simulator()
        from qoil.pipeline.sim.robot import sim_spec

        spec = sim_spec(recipe.robot)
    if like and (differences := like.differences(spec.layout, source, "the recipe's robot")):
        raise UserError("\n".join(differences))
    return spec


def robot_spec_for_demos(recipe: Recipe, demos: Demos | None) -> RobotSpec:
    spec = robot_spec(recipe, demos.layout if demos else None, "the demos")
    if demos and isinstance(recipe.robot, RigSettings):
        from qoil.pipeline.rig.joints import require_same_units

        require_same_units(recipe.robot, spec, demos.action.numpy())
    return spec


def rig_driver(settings: RigSettings) -> Any:
    from qoil.pipeline.rig.drivers import make_robot

    if settings.driver.get("type") == "rehearsal":
        _require_simulator()
        import_module("qoil.pipeline.sim.rehearsal")  # which registers the type with LeRobot
    return make_robot(settings.driver)


def _require_simulator() -> None:
    if not find_spec("robosuite"):
        raise UserError("This recipe needs the simulator. Install qoil-pipeline with its extra `sim`.")
