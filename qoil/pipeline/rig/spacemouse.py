"""SpaceMice, one for each arm or one for whichever arm is taken over."""

import contextlib
import io
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qoil.common.errors import DeviceFault, UserError, explain, suggest
from qoil.pipeline.operator.steering import AXES, Push, Pushes

MAX_REPORTS = 1000  # read on one step
SILENCE_SECONDS = 0.2  # while it is pushed, a mouse reports some 60 times a second


class Mouse:
    """`interfaces` are pyspacemouse devices. A wireless receiver shows several, and any one of them may speak."""

    def __init__(self, interfaces: Sequence[Any]) -> None:
        self._interfaces = interfaces
        self._push, self._heard_at = Push(), 0.0
        for interface in interfaces:
            interface.configure(callback=self._on_report, dof_callback=self._on_motion)

    def push(self) -> Push:
        """`read` takes one report a call, so a queue of them would keep the arm moving after the hand let go."""
        try:
            for interface in self._interfaces:
                for _ in range(MAX_REPORTS):
                    self._reported = False
                    interface.read()
                    if not self._reported:
                        break
        except Exception as error:
            raise DeviceFault(f"The SpaceMouse does not answer. Is it unplugged? ({explain(error)})") from error
        silent = time.monotonic() - self._heard_at > SILENCE_SECONDS
        return replace(self._push, twist=np.zeros(len(AXES))) if silent else self._push

    def close(self) -> None:
        for interface in self._interfaces:
            interface.close()

    def _on_report(self, state: Any) -> None:
        buttons, self._reported = state.buttons or [0], True
        self._push = replace(self._push, close=bool(buttons[0]), open=bool(buttons[-1]))

    def _on_motion(self, state: Any) -> None:
        self._push, self._heard_at = (
            replace(self._push, twist=np.array([state[axis] for axis in AXES])),
            time.monotonic(),
        )


def open_mice(given: Mapping[str, Path], arms: list[str]) -> dict[str, Mouse]:
    """One for each arm. Its axes are x forward, y left and z up."""
    for arm in given:
        if arm not in arms:
            raise UserError(f"operator.device.paths: the robot has no arm '{arm}'. {suggest(arm, arms)}")
    try:
        import pyspacemouse

        models = {Path(path).resolve(): name for path, name in pyspacemouse.get_connected_devices_by_path().items()}
    except (OSError, RuntimeError):
        raise UserError("A SpaceMouse needs the system's hidapi: `sudo apt install libhidapi-dev`.") from None
    devices = defaultdict(list)
    for path, model in models.items():
        devices[model, _usb_device(path)].append(path)
    found = [str(paths[0]) for paths in devices.values()]
    if not given and len(devices) != 1:
        raise UserError(f"Found {len(found)} SpaceMice {found}. Plug one in, or set operator.device.paths.")
    chosen = [path.resolve() for path in given.values()] or list(models)[:1]
    mice = []
    for path in chosen:
        if path not in models:
            raise UserError(f"operator.device.paths: there is no SpaceMouse at {path}. Found {found}.")
        own = [each for each in devices[models[path], _usb_device(path)] if each == path or each not in chosen]
        mice.append(Mouse([_open(each, models[path]) for each in own]))
    return dict.fromkeys(arms, mice[0]) if len(mice) == 1 else dict(zip(given, mice, strict=True))


def mouse_pushes(mice: Mapping[str, Mouse]) -> Pushes:
    return {arm: mouse.push for arm, mouse in mice.items()}


def parser_for(model: str) -> Any:
    """With only its first and last buttons: a receiver's parser expects more of them than a small mouse reports."""
    from pyspacemouse import AxisConvention, get_device_specs
    from pyspacemouse.config_helpers import apply_axis_convention

    spec = apply_axis_convention(get_device_specs()[model], AxisConvention.ROS)
    buttons, names = spec.button_specs, spec.button_names
    return replace(spec, button_specs=buttons[:1] + buttons[-1:], button_names=names[:1] + names[-1:])


def _usb_device(path: Path) -> Path:
    return Path("/sys/class/hidraw", path.name, "device").resolve().parents[1]


def _open(path: Path, model: str) -> Any:
    import pyspacemouse

    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return pyspacemouse.open_by_path(path, device_spec=parser_for(model))
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"Cannot open the SpaceMouse at {path}: {explain(error)}. Allow access with "
            'the udev rule KERNEL=="hidraw*", ATTRS{idVendor}=="256f", MODE="0660", GROUP="plugdev".'
        ) from None
