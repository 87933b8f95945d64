"""Connects a rig: the robot, the operator's device, and the panels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qoil.pipeline.clock import WallClock
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.loop import Station
from qoil.pipeline.person import Device, Person
from qoil.pipeline.phases import Panel
from qoil.pipeline.realtime import Signals, punctual
from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.rig.drivers import connect, make_leader
from qoil.pipeline.rig.leader import Leader
from qoil.pipeline.rig.pedals import Pedals
from qoil.pipeline.rig.robot import RigRobot
from qoil.pipeline.rig.shutdown import ask, parked_afterwards
from qoil.pipeline.rig.spacemouse import SpaceMice, open_mice


@dataclass(frozen=True)
class Hands:
    """Devices that stand in for those that the recipe names."""

    leader: Any = None
    mice: dict[str, Any] | None = None


@contextmanager
def open_rig(
    settings: RigSettings,
    operator: PersonSettings,
    spec: RobotSpec,
    driver: Any,
    panels: Sequence[Panel],
    watchdog: Callable[[], None],
    hands: Hands,
) -> Iterator[Station]:
    """The robot connects last, so that nothing else can fail while its motors are on and unguarded."""
    clock = WallClock(settings.fps)
    robot = RigRobot(settings, spec, driver, clock)
    with ExitStack() as stack:
        device = _open_device(operator, robot, hands, stack)
        pedals = [stack.enter_context(closing(Pedals(operator.pedals)))] if operator.pedals else []
        stack.enter_context(punctual())
        signals = stack.enter_context(closing(Signals()))
        person = Person([signals, *panels, *pedals], device, spec.layout.arms(), len(spec.stages))

        def may_home(observation: Observation) -> bool:
            device.steer(observation, np.zeros(len(observation.command), bool))  # a leader follows the arms home
            return person.lets_arms_home()

        def try_again(problem: str) -> bool:
            return (
                ask(person, signals, f"{problem}\nPress space to try again, or q to give up.", ("go", "quit")) == "go"
            )

        robot.may_home, robot.watchdog = may_home, watchdog
        stack.enter_context(_connected(driver))
        robot.engage()
        with parked_afterwards(robot, driver, person, signals):
            yield Station(robot, person, clock, try_again)


def _open_device(operator: PersonSettings, robot: RigRobot, hands: Hands, stack: ExitStack) -> Device:
    if isinstance(operator.device, LeaderSettings):
        driver = hands.leader or make_leader(operator.device.driver)
        leader = Leader(driver, robot.spec)
        stack.enter_context(_connected(driver))
        return leader
    mice = hands.mice or open_mice(operator.device, list(robot.spec.layout.arms()))
    for mouse in mice.values():
        stack.callback(mouse.close)
    return SpaceMice(mice, operator.device, robot)


@contextmanager
def _connected(driver: Any) -> Iterator[None]:
    connect(driver)
    try:
        yield
    finally:
        with suppress(Exception):  # a device that has failed would hide the message that says so
            driver.disconnect()
