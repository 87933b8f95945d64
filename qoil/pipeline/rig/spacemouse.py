"""SpaceMice, one for each arm or one for whichever arm is taken over."""

import contextlib
import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qoil.errors import DeviceFault, UserError, suggest
from qoil.pipeline.rig.drivers import explain
from qoil.pipeline.steering import AXES, Push, Pushes

MAX_REPORTS = 1000  # read on one step


def open_mice(given: Mapping[str, Path], arms: list[str]) -> dict[str, Any]:
    """A pyspacemouse device for each arm. Its axes are x forward, y left and z up."""
    for arm in given:
        if arm not in arms:
            raise UserError(f"operator.device.paths: the robot has no arm '{arm}'. {suggest(arm, arms)}")
    try:
        import pyspacemouse

        found = pyspacemouse.get_connected_devices_by_path()
    except (OSError, RuntimeError):
        raise UserError("A SpaceMouse needs the system's hidapi: `sudo apt install libhidapi-dev`.") from None
    paths = list(given.values()) or [Path(path) for path in found]
    if not paths or (not given and len(paths) > 1):
        raise UserError(f"Found {len(paths)} SpaceMice {list(found)}. Plug one in, or set operator.device.paths.")
    mice = []
    for path in paths:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                mice.append(pyspacemouse.open_by_path(path, axis_convention=pyspacemouse.AxisConvention.ROS))
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Cannot open the SpaceMouse at {path}: {explain(error)}. If it is plugged in, allow access with "
                'the udev rule KERNEL=="hidraw*", ATTRS{idVendor}=="256f", MODE="0660", GROUP="plugdev".'
            ) from None
    return dict.fromkeys(arms, mice[0]) if len(mice) == 1 else dict(zip(given, mice, strict=True))


def mouse_pushes(mice: Mapping[str, Any]) -> Pushes:
    return {arm: partial(_latest, mouse) for arm, mouse in mice.items()}


def _latest(mouse: Any) -> Push:
    """`read` takes one report a call, so a queue of them would keep the arm moving after the hand let go."""
    try:
        state = mouse.read()
        for _ in range(MAX_REPORTS):
            if state.t == mouse.read().t:  # one object, whose time changes with each report
                break
    except Exception as error:
        raise DeviceFault(f"The SpaceMouse does not answer. Is it unplugged? ({explain(error)})") from error
    return Push(np.array([state[axis] for axis in AXES]), close=bool(state.buttons[0]), open=bool(state.buttons[-1]))
