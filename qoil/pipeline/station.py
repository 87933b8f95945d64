"""Builds the robot, operator and clock that a recipe asks for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

from qoil.errors import UserError
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.loop import Station, StepClock
from qoil.pipeline.recipe.schema import Recipe


def robot_spec(recipe: Recipe) -> RobotSpec:
    if not find_spec("robosuite"):
        raise UserError("This recipe needs the simulator. Install qoil-pipeline with its extra `sim`.")
    from qoil.pipeline.sim.robot import sim_spec

    return sim_spec(recipe.robot)


@contextmanager
def open_station(recipe: Recipe) -> Iterator[Station]:
    from qoil.pipeline.sim.pam import Pam
    from qoil.pipeline.sim.robot import SimRobot

    with closing(SimRobot(recipe.robot)) as robot:
        yield Station(robot, Pam(robot.task, recipe.operator), StepClock(robot.spec.layout.fps))
