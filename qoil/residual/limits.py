"""The one limiter: every command to a robot passes through it, and so does the policy in the losses."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from qoil.layout import Vector


@dataclass(frozen=True)
class Limits:
    """Bounds for each action value, in the robot's own units."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    absolute: tuple[bool, ...]  # true for a position target, false for a velocity
    max_step: tuple[float, ...] | None = None  # change per control step
    max_step_change: tuple[float, ...] | None = None  # change of that change, given with max_step


class Envelope(nn.Module):
    """`Limits` as a differentiable function of batches."""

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
        """Limit `wanted` (..., steps, values), which follows `command` and its last change `velocity`."""
        wanted = wanted.clamp(self.low, self.high)
        if self.max_step is None or self.max_step_change is None:
            return wanted
        commands = []
        for target in wanted.unbind(-2):
            desired = _braking_step(target - command, self.max_step_change).clamp(-self.max_step, self.max_step)
            velocity = desired.clamp(velocity - self.max_step_change, velocity + self.max_step_change)
            command = command + velocity
            commands.append(command)
        return torch.stack(commands, -2)


def _braking_step(distance: Tensor, deceleration: Tensor) -> Tensor:
    """The largest step towards a target from which braking still ends on it, never beyond."""
    later_steps = (((1 + 8 * distance.detach().abs() / deceleration).sqrt() - 1) / 2).floor()
    return distance / (later_steps + 1) + distance.sign() * deceleration * later_steps / 2


class Limiter:
    """Limits a stream of commands, starting from rest at `command`."""

    def __init__(self, limits: Limits, command: Vector) -> None:
        self._limits, self._envelope = limits, Envelope(limits)
        self.command = command.astype(np.float32)
        self.velocity = np.zeros_like(self.command)

    def limit(self, wanted: Vector) -> Vector:
        command = self._next(wanted)
        self.command, self.velocity = command, command - self.command
        return command

    def braking_path(self, wanted: Vector) -> list[Vector]:
        """Where `wanted` leads, and where braking straight afterwards would end."""
        command = self._next(wanted)
        velocity, deceleration = command - self.command, np.array(self._limits.max_step_change)
        steps = np.floor(np.abs(velocity) / deceleration)
        return [command, command + steps * (velocity - np.sign(velocity) * deceleration * (steps + 1) / 2)]

    def _next(self, wanted: Vector) -> Vector:
        if not np.isfinite(wanted).all():
            raise FloatingPointError(f"A command holds NaN or infinity: {wanted}")
        steps = torch.tensor(wanted, dtype=torch.float32)[None]
        return self._envelope(steps, torch.from_numpy(self.command), torch.from_numpy(self.velocity))[0].numpy()


def standstill(limits: Limits, command: Vector) -> Vector:
    """The action that stops a robot whose last command was `command`."""
    return np.where(limits.absolute, command, np.float32(0))
