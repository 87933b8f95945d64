"""Tries a rig's devices and leaves every motor as it was. Connecting a whole driver would switch them on."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from lerobot.motors.damiao import DamiaoMotorsBus

from qoil.common.errors import Caution, UserError, explain
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.operator.steering import Steering
from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings, SpaceMouseSettings
from qoil.pipeline.rig.bus import has_serial_bus, require_motors_off, serial_bus
from qoil.pipeline.rig.drivers import arms_of, make_leader
from qoil.pipeline.rig.kinematics import arm_models
from qoil.pipeline.rig.leader import Leader
from qoil.pipeline.rig.pedals import Pedals
from qoil.pipeline.rig.spacemouse import open_mice

type Probe = tuple[str, Callable[[], object]]

CAMERA_SECONDS = 1.5
SLOWEST_CAMERA = 0.8  # as a share of the control rate
_NUMBERED_DEVICE = re.compile(r"/dev/(?:ttyACM|ttyUSB|video|hidraw|input/event)\d+")
_STABLE_NAMES = ("serial/by-id/*", "v4l/by-path/*", "input/by-id/*", "input/by-path/*")


def device_probes(settings: RigSettings, operator: PersonSettings, spec: RobotSpec, driver: Any) -> Iterator[Probe]:
    yield from motor_probes("robot", driver)
    if cameras := getattr(driver, "cameras", {}):
        yield "cameras, all at once", partial(_try_cameras, cameras, settings.fps)
    models = partial(arm_models, settings, spec.layout, list(driver.action_features))
    if settings.models:
        yield "kinematic models", models
    if pedals := operator.pedals:
        yield "pedals", lambda: Pedals(pedals).close()
    if operator.stand_in:
        return
    yield "device names", partial(_require_stable_names, f"{settings.driver} {operator}")
    if isinstance(device := operator.device, LeaderSettings):
        leader = make_leader(device.driver)
        yield "leader's joints and units", partial(Leader, leader, spec, settings)
        yield from motor_probes("leader", leader)
        if len(spec.layout.arms()) > 1:
            yield "a way to hand back", partial(_require_pedals, operator)
    else:
        yield "steering", lambda: Steering({}, device, spec, models())
    if isinstance(device, SpaceMouseSettings):
        yield "SpaceMouse", partial(_try_mice, device, list(spec.layout.arms()))


def motor_probes(name: str, driver: Any) -> Iterator[Probe]:
    for side, arm in arms_of(driver).items():
        if hasattr(arm, "bus"):
            yield name if side == "arm" else f"{name}'s {side} arm", partial(_try_motors, arm)


def _try_motors(arm: Any) -> None:
    port = Path(arm.config.port)
    if port.is_absolute() and not port.exists():
        raise UserError(f"There is no port {port}. Plug the arm in, and find its port with `lerobot-find-port`.")
    if port.is_absolute() and not os.access(port, os.R_OK | os.W_OK):
        raise UserError(f"No permission to use {port}. Run `sudo usermod -aG {port.group()} $USER`, and log in again.")
    try:
        answered, calibrated = _read_motors(arm)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The motors on {port} do not answer. Are they powered? ({explain(error)})") from None
    if not calibrated:
        raise UserError(f"{arm} is not calibrated. Run `lerobot-calibrate` with the same id.")
    if not answered:
        raise Caution("Its motors were not tried, since this driver cannot read them without switching them on.")


def _read_motors(arm: Any) -> tuple[bool, bool]:
    """Whether they could be read, and whether the arm is calibrated."""
    bus = arm.bus
    if has_serial_bus(arm):
        with serial_bus(arm):
            require_motors_off(arm)
            return True, arm.is_calibrated
    if isinstance(bus, DamiaoMotorsBus):  # OpenArm
        bus.connect(handshake=False)  # its handshake is the command that switches a motor on
        try:
            for motor in bus.motors:
                bus.read("Present_Position", motor)
        finally:
            bus.disconnect(disable_torque=False)
    elif hasattr(bus, "read_states"):  # YAM, whose bus opens whether or not anything is on it
        bus.connect()
        try:
            bus.read_states()
        finally:
            bus.disconnect()
    else:
        return False, bool(arm.calibration)
    return True, arm.is_calibrated


def _try_mice(settings: SpaceMouseSettings, arms: list[str]) -> None:
    for mouse in open_mice(settings.paths, arms).values():
        mouse.close()


def _try_cameras(cameras: dict[str, Any], fps: int) -> None:
    """Together, since they share a USB bus."""
    with ExitStack() as stack:
        for name, camera in cameras.items():
            try:
                camera.connect()
            except Exception as error:
                raise UserError(
                    f"'{name}': {explain(error)} A camera needs you in the group `video`, and on Linux "
                    "`backend: V4L2` and `fourcc: MJPG`."
                ) from None
            stack.callback(camera.disconnect)
        rates = _frame_rates(cameras)
    if slow := [f"'{name}' gives {rate:.0f}" for name, rate in rates.items() if rate < SLOWEST_CAMERA * fps]:
        raise UserError(
            f"The rig needs {fps} frames a second, and {', '.join(slow)}. Set `fourcc: MJPG`, spread the cameras "
            "over USB controllers, or add light."
        )


def _frame_rates(cameras: dict[str, Any]) -> dict[str, float]:
    latest, counts, end = dict.fromkeys(cameras), dict.fromkeys(cameras, 0), time.monotonic() + CAMERA_SECONDS
    while time.monotonic() < end:
        for name, camera in cameras.items():
            with suppress(RuntimeError, TimeoutError):
                frame = camera.read_latest()
                counts[name] += frame is not latest[name]
                latest[name] = frame
        time.sleep(0.002)
    return {name: count / CAMERA_SECONDS for name, count in counts.items()}


def _require_stable_names(settings: str) -> None:
    """Linux numbers devices in the order in which it finds them, so left and right can swap at the next start."""
    stable = {str(link.resolve()): link for pattern in _STABLE_NAMES for link in Path("/dev").glob(pattern)}
    if numbered := sorted(set(_NUMBERED_DEVICE.findall(settings))):
        advice = (f"{stable[path]} for {path}" if path in stable else f"a udev link for {path}" for path in numbered)
        raise Caution(f"Numbered devices can swap places when they are plugged in again. Use {', '.join(advice)}.")


def _require_pedals(operator: PersonSettings) -> None:
    if not operator.pedals:
        raise UserError("Two leaders take both hands, which leaves none for the keys. Set operator.pedals.")
