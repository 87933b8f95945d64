"""Asking the base policy for a plan, and taking it when it is ready."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from qoil.layout import Vector
from qoil.pipeline.interfaces import Observation


@dataclass(frozen=True)
class Plan:
    actions: Vector  # steps x action values, starting at the step of the observation
    features: Vector  # of that observation's images


class Base(Protocol):
    """A frozen base policy, batched. Images are batch x RGB x height x width."""

    identity: str
    instruction: str

    def features(self, images: dict[str, Tensor], count: int) -> Tensor: ...

    def plan(self, images: dict[str, Tensor], state: Tensor, seed: int) -> tuple[Tensor, Tensor]: ...


class NoBase:
    """Plans to do nothing and sees nothing, so that the residual is the whole policy."""

    identity = "none"

    def __init__(self, instruction: str, steps: int, action_size: int) -> None:
        self.instruction, self._shape = instruction, (steps, action_size)

    def features(self, images: dict[str, Tensor], count: int) -> Tensor:
        return torch.zeros(count, 0)

    def plan(self, images: dict[str, Tensor], state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(len(state), *self._shape), self.features(images, len(state))


class Planner(Protocol):
    def ask(self, observation: Observation, seed: int) -> None:
        """Start on a plan. The answer to any earlier request is dropped."""

    def take(self) -> Plan | None:
        """The plan that was last asked for, or None if it is not ready."""

    def identity(self) -> str:
        """The base's content hash."""


class InlinePlanner:
    """Plans at once, in this process."""

    def __init__(self, base: Base) -> None:
        self._base = base

    def plan(self, observation: Observation, seed: int) -> Plan:
        images = {name: torch.tensor(image).permute(2, 0, 1)[None] for name, image in observation.images.items()}
        actions, features = self._base.plan(images, torch.tensor(observation.state)[None], seed)
        return Plan(actions[0].numpy(), features[0].numpy())

    def ask(self, observation: Observation, seed: int) -> None:
        self._plan = self.plan(observation, seed)

    def take(self) -> Plan:
        return self._plan

    def identity(self) -> str:
        return self._base.identity
