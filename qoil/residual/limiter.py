"""The one limiter: every command to a robot passes through it, and so does the policy in the losses."""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qoil.common.layout import Vector
from qoil.residual.limits import Limits

type Bounds = tuple[Vector, Vector]  # low and high

ARRIVED = 1e-4  # of a value's range


class BatchLimiter(nn.Module):
    """`Limits` for batches of action slices."""

    low: Tensor
    high: Tensor
    absolute: Tensor
    max_step: Tensor | None
    max_step_change: Tensor | None

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        for name, values in vars(limits).items():
            tensor = None if values is None else torch.tensor(values, dtype=torch.float32)
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, wanted: Tensor, command: Tensor, velocity: Tensor) -> Tensor:
        """Limit `wanted` (..., steps, action), which follows `command` and its last change `velocity`.

        Gradients pass straight through the rate limits, which delay a change and do not undo it.
        """
        wanted = wanted.clamp(self.low, self.high)
        if self.max_step is None:
            return wanted
        commands, last_target, rates = [], command, (self.max_step, self.max_step_change)
        for target in wanted.detach().unbind(-2):
            velocity = _next_step(target, last_target, command, velocity, (self.low, self.high), rates)
            command, last_target = command + velocity, target
            commands.append(command)
        return torch.stack(commands, -2) + (wanted - wanted.detach())


def _next_step(target: Any, last_target: Any, command: Any, velocity: Any, bounds: Any, rates: Any) -> Any:
    """The next change of command. A path within the limits passes unchanged.

    It keeps pace with the target, closes any gap without overshoot, and can always stop within the bounds.
    It takes tensors from the losses, and arrays from a control loop, where NumPy is several times as fast.
    """
    (low, high), (max_step, max_change), library = bounds, rates, torch if isinstance(target, Tensor) else np
    gap = target - command
    pace = (target - last_target).clip(-max_step, max_step) * (gap != 0)  # to ask for no change is to brake
    distances = library.stack([gap - pace, low - command, high - command])
    closing, lowest, highest = _approach_step(distances, max_change, library)
    desired = (pace + closing).clip(lowest, highest).clip(-max_step, max_step)
    return desired.clip(velocity - max_change, velocity + max_change)


def _approach_step(distance: Any, deceleration: Any, library: ModuleType) -> Any:
    """The largest step towards a target from which braking still ends on it, never beyond.

    A first step v and n later ones, each shorter by a, cover (n + 1) v - a n (n + 1) / 2. The last is not negative,
    so n is the largest count with a n (n + 1) / 2 <= distance, and v follows from it.
    """
    later_steps = library.floor((library.sqrt(1 + 8 * abs(distance) / deceleration) - 1) / 2)
    return distance / (later_steps + 1) + library.sign(distance) * deceleration * later_steps / 2


class Limiter:
    """Limits a stream of commands, starting from rest at `command`."""

    def __init__(self, limits: Limits, command: Vector) -> None:
        self._limits = limits
        self._rates = np.array([limits.max_step, limits.max_step_change], np.float32) if limits.max_step else None
        self._low, self._high = np.array([limits.low, limits.high], np.float32)
        self.command = self._last_target = command.astype(np.float32)
        self.velocity = np.zeros_like(self.command)

    def limit(self, wanted: Vector, bounds: Bounds | None = None) -> Vector:
        """`bounds` narrow the range for this step."""
        command, self._last_target = self._next(wanted, bounds)
        self.command, self.velocity = command, command - self.command
        return command

    def towards(self, pose: Vector, speed: float) -> Vector | None:
        """The next target on a straight line to `pose`, at `speed` as a share of the limit. None on arrival."""
        remaining = pose.clip(self._low, self._high) - self.command
        if (np.abs(remaining) + np.abs(self.velocity) <= ARRIVED * (self._high - self._low)).all():
            return None
        steps = np.abs(remaining / np.array(self._limits.max_step)).max() / speed
        return self.command + remaining / max(steps, 1)

    def braking_path(self, wanted: Vector, bounds: Bounds | None = None) -> list[Vector]:
        """Where `wanted` leads, and where braking straight afterwards would end."""
        command, _ = self._next(wanted, bounds)
        velocity, deceleration = command - self.command, np.array(self._limits.max_step_change)
        steps = np.floor(np.abs(velocity) / deceleration)
        return [command, command + steps * (velocity - np.sign(velocity) * deceleration * (steps + 1) / 2)]

    def _next(self, wanted: Vector, bounds: Bounds | None) -> tuple[Vector, Vector]:
        """The next command, and the target that it heads for."""
        if not np.isfinite(wanted).all():
            raise FloatingPointError(f"A command holds NaN or infinity: {wanted}")
        low, high = np.clip(bounds or (self._low, self._high), self._low, self._high, dtype=np.float32)
        target = np.clip(wanted, low, high, dtype=np.float32)
        if self._rates is None:
            return target, target
        step = _next_step(target, self._last_target, self.command, self.velocity, (low, high), self._rates)
        return self.command + step, target
