"""However a session ends, the arms stop and are parked before the driver lets go of them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from qoil.errors import OperatorQuit, UserError
from qoil.pipeline.display import console
from qoil.pipeline.person import Person
from qoil.pipeline.realtime import Signals
from qoil.pipeline.rig.robot import DeviceFault, RigRobot

RELEASE = "Or support the arms and press q, which switches their motors off."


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
            person.hold(f"{fault}\nPress space to park the arms. {RELEASE}")
            if not wait_for_answer(person.answer, signals) and not signals.unattended and not signals.interrupted:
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


def wait_for_answer(answer: Callable[[], bool | None], signals: Signals) -> bool:
    signals.interrupted = False
    while not signals.unattended:
        with suppress(DeviceFault):
            if (said := answer()) is not None:
                return said
        time.sleep(0.02)
    return False


def _a_camera_is_down(driver: Any) -> bool:
    """Drivers read joints and cameras in one call, so a dead camera hides joints that still work."""
    try:
        for camera in getattr(driver, "cameras", {}).values():
            camera.read_latest()
    except Exception:
        return True
    return False
