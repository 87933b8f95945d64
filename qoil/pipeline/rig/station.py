"""Switches a rig on, with a person in charge of it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from qoil.pipeline.interfaces import Observation
from qoil.pipeline.loop import Station
from qoil.pipeline.person import Device, Person
from qoil.pipeline.phases import Panel
from qoil.pipeline.realtime import Signals, punctual
from qoil.pipeline.rig.drivers import connected
from qoil.pipeline.rig.robot import RigRobot
from qoil.pipeline.rig.shutdown import ask, parked_afterwards


@contextmanager
def open_rig(robot: RigRobot, driver: Any, device: Device, panels: Sequence[Panel]) -> Iterator[Station]:
    """The robot connects last, so that nothing else can fail while its motors are on and unguarded."""
    with punctual(), closing(Signals()) as signals:
        person = Person([signals, *panels], device, robot.spec.layout.arms(), len(robot.spec.stages))

        def may_home(observation: Observation) -> bool:
            device.steer(observation, np.zeros(len(observation.command), bool))  # a leader follows the arms home
            return person.lets_arms_home()

        def try_again(problem: str) -> bool:
            return (
                ask(person, signals, f"{problem}\nPress space to try again, or q to give up.", ("go", "quit")) == "go"
            )

        with connected(driver):
            robot.engage(may_home)
            with parked_afterwards(robot, driver, person, signals):
                yield Station(robot, person, robot.clock, try_again)
