"""However a session ends, the arms stop and are parked before the driver lets go of them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from qoil.errors import DeviceFault, OperatorQuit, UserError
from qoil.pipeline.display import console
from qoil.pipeline.person import Person
from qoil.pipeline.phases import Action
from qoil.pipeline.realtime import Signals
from qoil.pipeline.rig.robot import RigRobot


@contextmanager
def parked_afterwards(robot: RigRobot, driver: Any, person: Person, signals: Signals) -> Iterator[None]:
    fault = None
    try:
        yield
    except OperatorQuit:
        raise
    except BaseException as error:
        fault = str(error) or type(error).__name__
        raise
    finally:
        with suppress(DeviceFault):
            robot.stop()
        _park(robot, driver, person, signals, fault)


def _park(robot: RigRobot, driver: Any, person: Person, signals: Signals, fault: str | None) -> None:
    """After a fault the arms hold until the operator answers. With nobody to ask, they park if they can."""
    while True:
        if fault and not signals.unattended:
            advice = "Press space to park the arms. Or support them and press !, which switches their motors off."
            if ask(person, signals, f"{fault}\n{advice}", ("go", "quit", "release")) == "release":
                return
        try:
            blind = fault is not None and _a_camera_is_down(driver)
            if fault and not blind:
                robot.resync()  # the arms may have moved while the bus was down
            if robot.park(person.parking(), blind):
                console.print("The arms are parked.")
                return
            fault = "Parking was stopped."
        except UserError as error:
            fault = str(error)
        if signals.unattended:
            console.print(f"The arms could not be parked. {fault}")
            return


def ask(person: Person, signals: Signals, question: str, choices: Sequence[Action]) -> Action | None:
    """Hold until the operator picks one of `choices`. None if nobody is there."""
    person.hold(question)
    while not signals.unattended:
        with suppress(DeviceFault):
            if answer := person.answer(choices):
                return answer
        time.sleep(0.02)
    return None


def _a_camera_is_down(driver: Any) -> bool:
    """Drivers read joints and cameras in one call, so a dead camera hides joints that still work."""
    try:
        for camera in getattr(driver, "cameras", {}).values():
            camera.read_latest()
    except Exception:
        return True
    return False
