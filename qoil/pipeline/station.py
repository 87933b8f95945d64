"""Builds the robot, operator and clock that a recipe asks for. The simulator and the rig meet only here."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from qoil.errors import UserError
from qoil.pipeline.clock import StepClock, WallClock
from qoil.pipeline.console.page import Page
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.loop import Station
from qoil.pipeline.person import Person
from qoil.pipeline.phases import Panel
from qoil.pipeline.realtime import Signals, punctual
from qoil.pipeline.recipe.rig import KeyboardSettings, LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.recipe.sim import MazeSettings, PamSettings, SimRobotSettings
from qoil.pipeline.robots import rig_driver
from qoil.pipeline.sim.pam import Pam, Referee
from qoil.pipeline.steering import Pushes, Steering
from qoil.pipeline.terminal import Terminal
from qoil.pipeline.trained_expert import TrainedExpert


@contextmanager
def open_station(
    recipe: Recipe, spec: RobotSpec, page: Page | None = None, watchdog: Callable[[], None] = lambda: None
) -> Iterator[Station]:
    """`page` is the console, if there is one. `watchdog` is called on every step, and may raise."""
    if page:
        page.attach(spec)
    with ExitStack() as stack:
        match recipe.robot, recipe.operator:
            case RigSettings() as robot, PersonSettings() as operator:
                station = _rig(robot, operator, spec, page, watchdog, stack)
            case SimRobotSettings() | MazeSettings() as robot, operator:
                station = _simulation(robot, operator, page, stack)
        yield replace(station, watcher=page)


def _simulation(
    settings: SimRobotSettings | MazeSettings,
    operator: PamSettings | PersonSettings,
    page: Page | None,
    stack: ExitStack,
) -> Station:
    robot: Any
    if isinstance(settings, MazeSettings):
        from qoil.pipeline.sim.maze import Maze

        robot = task = Maze(settings)
    else:
        from qoil.pipeline.sim.robot import SimRobot

        robot = stack.enter_context(closing(SimRobot(settings)))
        task = robot.task
    spec = robot.spec
    if isinstance(operator, PamSettings):
        expert = TrainedExpert(operator.expert, spec.layout) if operator.expert else None
        return Station(robot, Pam(task, len(spec.layout.action), operator, expert), StepClock(spec.layout.fps))
    assert not isinstance(operator.device, LeaderSettings), "the recipe refuses this"
    device = Steering(_pushes(operator, spec, page, stack), operator.device, spec, models={})
    stack.enter_context(punctual())
    panels: list[Panel] = [stack.enter_context(closing(Signals())), Referee(task), *_panels(operator, page, stack)]
    return Station(robot, Person(panels, device, spec.layout.arms(), len(spec.stages)), WallClock(spec.layout.fps))


def _rig(
    settings: RigSettings,
    operator: PersonSettings,
    spec: RobotSpec,
    page: Page | None,
    watchdog: Callable[[], None],
    stack: ExitStack,
) -> Station:
    from qoil.pipeline.rig.drivers import connected, make_leader
    from qoil.pipeline.rig.leader import Leader
    from qoil.pipeline.rig.robot import RigRobot
    from qoil.pipeline.rig.station import open_rig

    driver, stand_in = rig_driver(settings), None
    robot = RigRobot(settings, spec, driver, WallClock(settings.fps), watchdog)
    if operator.stand_in:
        from qoil.pipeline.sim.stand_in import StandIn

        stand_in = StandIn(driver, operator.stand_in)
    device: Leader | Steering
    if isinstance(operator.device, LeaderSettings):
        leader = stand_in.leader() if stand_in else make_leader(operator.device.driver)
        device = Leader(leader, spec)
        stack.enter_context(connected(leader))
    else:
        pushes = _pushes(operator, spec, page, stack, stand_in.mice() if stand_in else None)
        device = Steering(pushes, operator.device, spec, robot.models)
    panels: list[Panel] = [stand_in, *filter(None, [page])] if stand_in else _panels(operator, page, stack)
    return stack.enter_context(open_rig(robot, driver, device, panels))


def _pushes(
    operator: PersonSettings, spec: RobotSpec, page: Page | None, stack: ExitStack, mice: dict[str, Any] | None = None
) -> Pushes:
    if isinstance(operator.device, KeyboardSettings):
        if not page:
            raise UserError("The keyboard and the gamepad steer from the browser. Add --console.")
        return dict.fromkeys(spec.layout.arms(), page.push)
    from qoil.pipeline.rig.spacemouse import mouse_pushes, open_mice

    mice = mice or open_mice(getattr(operator.device, "paths", {}), list(spec.layout.arms()))
    for mouse in mice.values():
        stack.callback(mouse.close)
    return mouse_pushes(mice)


def _panels(operator: PersonSettings, page: Page | None, stack: ExitStack) -> list[Panel]:
    panels: list[Panel] = [page] if page else []
    if sys.stdin.isatty() or not page:
        panels.append(stack.enter_context(closing(Terminal())))
    if operator.pedals:
        from qoil.pipeline.rig.pedals import Pedals

        panels.append(stack.enter_context(closing(Pedals(operator.pedals))))
    return panels
