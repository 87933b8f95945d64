"""Three USB foot pedals, read from the kernel, so that they work over SSH and under Wayland."""

from typing import Any

from qoil.common.errors import DeviceFault, UserError, suggest
from qoil.pipeline.operator.phases import PEDALS, Event, Pedal, Phase, Status
from qoil.pipeline.recipe.rig import PedalSettings

_NAMES: tuple[Pedal, ...] = ("left", "middle", "right")
_PRESSED = 1  # not released, and not repeating
BOUNCE_SECONDS = 0.1


class Pedals:
    def __init__(self, settings: PedalSettings) -> None:
        try:
            import evdev
        except ImportError:
            raise UserError("Pedals need Linux and evdev. Install qoil-pipeline with its extra `rig`.") from None
        codes = evdev.ecodes.ecodes
        for key in settings.keys:
            if key not in codes:
                raise UserError(f"operator.pedals.keys: there is no key '{key}'. {suggest(key, codes)}")
        self._pedals = {(codes["EV_KEY"], codes[key]): name for key, name in zip(settings.keys, _NAMES, strict=True)}
        try:
            self._device: Any = evdev.InputDevice(str(settings.path))
            self._device.grab()  # or they would type into the terminal too
        except PermissionError:
            raise UserError(
                f"No permission to read {settings.path}. Run `sudo usermod -aG input $USER`, and log in again."
            ) from None
        except OSError as error:
            raise UserError(f"operator.pedals.path: {error}. Look in /dev/input/by-id.") from None
        self._phase = Phase.HELD
        self._pressed_at = dict.fromkeys(_NAMES, 0.0)

    def events(self) -> list[Event]:
        events = []
        while report := self._read():
            pedal = self._pedals.get((report.type, report.code))
            if pedal and report.value == _PRESSED and report.timestamp() - self._pressed_at[pedal] > BOUNCE_SECONDS:
                self._pressed_at[pedal] = report.timestamp()
                if action := PEDALS[self._phase].get(pedal):
                    events.append(Event(action))
        return events

    def show(self, status: Status) -> None:
        self._phase = status.phase

    def close(self) -> None:
        if self._device:
            self._device.close()

    def _read(self) -> Any:
        try:
            return self._device and self._device.read_one()
        except OSError as error:
            self._device = None  # the keys must still work while the arms hold
            raise DeviceFault(f"The pedals do not answer. Are they unplugged? ({error})") from error
