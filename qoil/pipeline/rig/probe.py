"""Tries a rig's devices without switching on a motor. Connecting a whole driver would do that."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from qoil.errors import UserError
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings, SpaceMouseSettings
from qoil.pipeline.rig.drivers import explain, make_leader
from qoil.pipeline.rig.kinematics import arm_models
from qoil.pipeline.rig.leader import Leader
from qoil.pipeline.rig.pedals import Pedals
from qoil.pipeline.rig.spacemouse import open_mice
from qoil.pipeline.steering import Steering

type Probe = tuple[str, Callable[[], object]]


def device_probes(settings: RigSettings, operator: PersonSettings, spec: RobotSpec, driver: Any) -> Iterator[Probe]:
    yield from _motor_probes("robot", driver)
    for name, camera in getattr(driver, "cameras", {}).items():
        yield f"camera {name}", partial(_try_camera, camera)
    models = partial(arm_models, settings, spec.layout, list(driver.action_features))
    if settings.models:
        yield "kinematic models", models
    if pedals := operator.pedals:
        yield "pedals", lambda: Pedals(pedals).close()
    if operator.stand_in:
        return
    if isinstance(device := operator.device, LeaderSettings):
        leader = make_leader(device.driver)
        yield "leader's joints", partial(Leader, leader, spec)
        yield from _motor_probes("leader", leader)
    else:
        yield "steering", lambda: Steering({}, device, spec, models())
    if isinstance(device, SpaceMouseSettings):
        yield (
            "SpaceMouse",
            lambda: [mouse.close() for mouse in open_mice(device.paths, list(spec.layout.arms())).values()],
        )


def _motor_probes(name: str, driver: Any) -> Iterator[Probe]:
    arms = {f"{name}'s {side} arm": getattr(driver, f"{side}_arm", None) for side in ("left", "right")}
    for title, arm in ({title: arm for title, arm in arms.items() if arm} or {name: driver}).items():
        if hasattr(arm, "bus"):
            yield title, partial(_try_bus, arm)


def _try_bus(arm: Any) -> None:
    port = Path(arm.config.port)
    if port.is_absolute() and not port.exists():
        raise UserError(f"There is no port {port}. Plug the arm in, and find its port with `lerobot-find-port`.")
    if port.is_absolute() and not os.access(port, os.R_OK | os.W_OK):
        raise UserError(f"No permission to use {port}. Run `sudo usermod -aG {port.group()} $USER`, and log in again.")
    try:
        arm.bus.connect()
        calibrated = arm.is_calibrated
        # A serial bus would otherwise switch off motors that are holding an arm up.
        arm.bus.disconnect(**({"disable_torque": False} if hasattr(arm.bus, "sync_read") else {}))
    except Exception as error:
        raise UserError(f"The motors on {port} do not answer: {explain(error)}") from None
    if not calibrated:
        raise UserError(f"{arm} is not calibrated. Run `lerobot-calibrate` with the same id.")


def _try_camera(camera: Any) -> None:
    try:
        camera.connect()
        camera.read()
        camera.disconnect()
    except Exception as error:
        raise UserError(f"{explain(error)} A camera also needs you in the group `video`.") from None
