"""What a robot may be commanded to do."""

from dataclasses import dataclass

import numpy as np

from qoil.common.layout import Vector


@dataclass(frozen=True)
class Limits:
    """Bounds for each action value, in the robot's own units."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    absolute: tuple[bool, ...]  # true for a position target, false for a velocity
    max_step: tuple[float, ...] | None = None  # change per control step
    max_step_change: tuple[float, ...] | None = None  # change of that change, given with max_step


def standstill(limits: Limits, command: Vector) -> Vector:
    """The action that stops a robot whose last command was `command`."""
    return np.where(limits.absolute, command, np.float32(0))
