"""Connecting to a driver's motors and letting go of them, over a bus that drops packets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from lerobot.motors import SerialMotorsBus

from qoil.common.errors import DeviceFault, UserError, explain
from qoil.pipeline.rig.drivers import arms_of

RETRIES = 4  # for each packet on a serial bus


@contextmanager
def connected(driver: Any) -> Iterator[None]:
    """Connect without calibrating, which would prompt and switch the motors off."""
    try:
        for arm in filter(has_serial_bus, arms_of(driver).values()):
            with serial_bus(arm):
                require_motors_off(arm)
        driver.connect(calibrate=False)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Cannot connect to {driver}: {explain(error)}") from error
    try:
        if not twice(f"Cannot read {driver}", lambda: driver.is_calibrated):
            raise UserError(f"{driver} is not calibrated. Run `lerobot-calibrate` with the same id first.")
        yield
    finally:
        with suppress(Exception):  # a device that has failed would hide the message that says so
            driver.disconnect()


def twice[Result](failure: str, call: Callable[[], Result]) -> Result:
    """One lost packet is no fault. `failure` opens the message if the second try fails too."""
    with suppress(Exception):
        return call()
    try:
        return call()
    except Exception as error:
        raise DeviceFault(f"{failure}: {explain(error)}") from error


def has_serial_bus(arm: Any) -> bool:
    return isinstance(getattr(arm, "bus", None), SerialMotorsBus)


@contextmanager
def serial_bus(arm: Any) -> Iterator[None]:
    """Open the bus and change nothing. From now on it retries: LeRobot's drivers try most packets only once."""
    bus = arm.bus
    for name in ("ping", "read", "write", "sync_read", "enable_torque", "disable_torque"):
        setattr(bus, name, partial(getattr(bus, name), num_retry=RETRIES))
    bus.connect()
    try:
        yield
    finally:
        bus.disconnect(disable_torque=False)


def require_motors_off(arm: Any) -> None:
    """Connecting switches them off for a moment, and parking ends where the arm was found."""
    expected_on = not getattr(arm.config, "disable_torque_on_disconnect", True)
    if not expected_on and any(arm.bus.sync_read("Torque_Enable", normalize=False).values()):
        raise UserError(
            f"The motors of {arm} are still on, and may be holding it up. Support the arm, switch its power off, "
            "lay it in its rest pose, and switch it on again."
        )


def leave_holding(*drivers: Any) -> bool:
    """Let go of the buses with the motors on. False, and nothing is done, unless all can hold with no computer."""
    arms = [arm for driver in drivers for arm in arms_of(driver).values()]
    if not all(map(has_serial_bus, arms)):
        return False
    for arm in arms:
        arm.bus.disconnect(disable_torque=False)
        for camera in getattr(arm, "cameras", {}).values():
            with suppress(Exception):
                camera.disconnect()
    return True


def has_given_up(driver: Any) -> bool:
    """After a motor's fault, YAM's driver commands neither arm, and the motors cut out within 400 ms."""
    events = (getattr(getattr(arm, "controller", None), "fault_event", None) for arm in arms_of(driver).values())
    return any(event and event.is_set() for event in events)


def a_camera_is_down(driver: Any) -> bool:
    """Drivers read joints and cameras in one call, so a dead camera hides joints that still work."""
    try:
        for camera in getattr(driver, "cameras", {}).values():
            camera.read_latest(max_age_ms=200)  # the strictest that any driver allows
    except Exception:
        return True
    return False
