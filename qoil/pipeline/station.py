"""Builds the robot, operator and clock that a recipe asks for. The simulator and the rig meet only here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.pipeline.clock import StepClock
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.loop import Station
from qoil.pipeline.phases import Panel
from qoil.pipeline.recipe.rig import PersonSettings, RigSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.recipe.sim import PamSettings, SimRobotSettings
from qoil.pipeline.terminal import Terminal
from qoil.vla.demos import Demos


def robot_spec(recipe: Recipe, like: Layout | None = None, source: str = "") -> RobotSpec:
    """What the robot senses and accepts, without connecting to it. It must match `like`, from `source`."""
    if isinstance(recipe.robot, RigSettings):
        from qoil.pipeline.rig.joints import rig_spec

        spec = rig_spec(recipe.robot, rig_driver(recipe.robot), like)
    else:
        _require_simulator()
        from qoil.pipeline.sim.robot import sim_spec

        spec = sim_spec(recipe.robot)
    if like and (differences := like.differences(spec.layout, source, "the recipe's robot")):
        raise UserError("\n".join(differences))
    return spec


def robot_spec_for_demos(recipe: Recipe, demos: Demos) -> RobotSpec:
    spec = robot_spec(recipe, demos.layout, "the demos")
    if isinstance(recipe.robot, RigSettings):
        from qoil.pipeline.rig.joints import require_same_units

        require_same_units(recipe.robot, spec, demos.action.numpy())
    return spec


def rig_driver(settings: RigSettings) -> Any:
    from qoil.pipeline.rig.drivers import make_robot

    if settings.driver.get("type") == "rehearsal":
        _require_simulator()
        import_module("qoil.pipeline.sim.rehearsal")  # which registers the type with LeRobot
    return make_robot(settings.driver)


@contextmanager
def open_station(recipe: Recipe, spec: RobotSpec, watchdog: Callable[[], None] = lambda: None) -> Iterator[Station]:
    with ExitStack() as stack:
        match recipe.robot, recipe.operator:
            case SimRobotSettings() as robot, PamSettings() as operator:
                yield _simulation(robot, operator, stack)
            case RigSettings() as robot, PersonSettings() as operator:
                yield _rig(robot, operator, spec, watchdog, stack)


def _simulation(settings: SimRobotSettings, operator: PamSettings, stack: ExitStack) -> Station:
    from qoil.pipeline.sim.pam import Pam
    from qoil.pipeline.sim.robot import SimRobot

    robot = stack.enter_context(closing(SimRobot(settings)))
    return Station(robot, Pam(robot.task, operator), StepClock(robot.spec.layout.fps))


def _rig(
    settings: RigSettings,
    operator: PersonSettings,
    spec: RobotSpec,
    watchdog: Callable[[], None],
    stack: ExitStack,
) -> Station:
    from qoil.pipeline.rig.station import Hands, open_rig

    driver, hands = rig_driver(settings), Hands()
    panels: list[Panel]
    if operator.stand_in:
        from qoil.pipeline.sim.stand_in import StandIn, StandInLeader

        stand_in = StandIn(driver, operator.stand_in)
        hands = (
            Hands(leader=StandInLeader(stand_in)) if operator.device.type == "leader" else Hands(mice=stand_in.mice())
        )
        panels = [stand_in]
    else:
        panels = [stack.enter_context(closing(Terminal()))]
    return stack.enter_context(open_rig(settings, operator, spec, driver, panels, watchdog, hands))


def _require_simulator() -> None:
    if not find_spec("robosuite"):
        raise UserError("This recipe needs the simulator. Install qoil-pipeline with its extra `sim`.")
