"""Switches a rig on, with a person in charge of it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from qoil.pipeline.interfaces import Station
from qoil.pipeline.operator.person import Aids, Device, Person
from qoil.pipeline.operator.phases import Panel
from qoil.pipeline.operator.realtime import Signals
from qoil.pipeline.rig.bus import connected
from qoil.pipeline.rig.leader import Leader
from qoil.pipeline.rig.robot import RigRobot
from qoil.pipeline.rig.shutdown import Shutdown


@contextmanager
def open_rig(robot: RigRobot, device: Device, panels: Sequence[Panel], aids: Aids | None = None) -> Iterator[Station]:
    """The robot connects last, so that nothing else can fail while its motors are on and unguarded."""
    with closing(Signals()) as signals, ExitStack() as stack:
        person = Person([signals, *panels], device, robot.spec.layout.arms(), len(robot.spec.stages), aids)
        leader = device if isinstance(device, Leader) else None
        if leader:
            stack.enter_context(connected(leader.driver))
        stack.enter_context(connected(robot.driver))
        if leader:
            leader.engage()
        robot.engage(person.lets_arms_home, leader)
        powered = [robot.driver, leader.driver] if leader and leader.has_motors else [robot.driver]
        shutdown = Shutdown(robot, powered, person, signals)

        def try_again(problem: str) -> bool:
            return shutdown.ask(f"{problem}\nPress space to try again, or q to give up.", ["go", "quit"]) == "go"

        with shutdown.afterwards():
            yield Station(robot, person, robot.clock, try_again, shutdown.halt)
