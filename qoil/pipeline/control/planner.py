"""Asking the base policy for a plan, and taking it when it is ready."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from qoil.common.layout import Image, Vector
from qoil.pipeline.interfaces import Observation


@dataclass(frozen=True)
class Plan:
    actions: Vector  # steps x action values, starting at the step of the observation
    features: Vector  # of that observation's images
    state: Vector  # of that observation
    compressed: Tensor | None = None  # the features as the residual reads them, if that is done already


class NoPlan(Exception):
    """A plan could not be made this time, and may be asked for again."""


class Base(Protocol):
    """A frozen base policy, batched. Images are batch x RGB x height x width."""

    identity: str
    instruction: str

    def features(self, images: dict[str, Tensor], count: int) -> Tensor: ...

    def plan(self, images: dict[str, Tensor], state: Tensor, seed: int) -> tuple[Tensor, Tensor]: ...

    def keep_only_features(self) -> None:
        """It will not be asked to plan again."""


class NoBase:
    """Plans to do nothing and sees nothing, so that the residual is the whole policy."""

    identity = "none"

    def __init__(self, instruction: str, steps: int, action_size: int) -> None:
        self.instruction, self._shape = instruction, (steps, action_size)

    def features(self, images: dict[str, Tensor], count: int) -> Tensor:
        return torch.zeros(count, 0)

    def plan(self, images: dict[str, Tensor], state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(len(state), *self._shape), self.features(images, len(state))

    def keep_only_features(self) -> None:
        pass


class Planner(Protocol):
    def ask(self, observation: Observation, seed: int) -> None:
        """Start on a plan. The answer to any earlier request is dropped."""

    def take(self) -> Plan | None:
        """The plan that was last asked for, or None if it is not ready. It may raise `NoPlan`."""

    def identity(self) -> str:
        """The base's content hash."""


class PlanMaker(Protocol):
    """Makes one plan, and returns when it is ready."""

    def plan(self, observation: Observation, seed: int) -> Plan: ...

    def identity(self) -> str: ...


def as_batch(images: dict[str, Image]) -> dict[str, Tensor]:
    """torch takes no array that is read-only or reversed, as a frame flipped from BGR is, so those are copied."""
    plain = {name: np.require(image, requirements=["C_CONTIGUOUS", "WRITEABLE"]) for name, image in images.items()}
    return {name: torch.from_numpy(image).permute(2, 0, 1)[None] for name, image in plain.items()}


class LocalPlans:
    def __init__(self, base: Base) -> None:
        self._base = base

    def plan(self, observation: Observation, seed: int) -> Plan:
        actions, features = self._base.plan(as_batch(observation.images), torch.tensor(observation.state)[None], seed)
        return Plan(actions[0].numpy(), features[0].numpy(), observation.state)

    def identity(self) -> str:
        return self._base.identity


class InlinePlanner:
    """Waits for each plan. It is then held back for `delay` calls of `take`, as if it were slow to make."""

    def __init__(self, maker: PlanMaker, delay: int = 0) -> None:
        self._maker, self._delay, self.identity = maker, delay, maker.identity

    def ask(self, observation: Observation, seed: int) -> None:
        self._plan, self._wait = self._maker.plan(observation, seed), self._delay

    def take(self) -> Plan | None:
        self._wait -= 1
        return self._plan if self._wait < 0 else None


class ThreadedPlanner:
    """Never waits: plans are made on another thread."""

    def __init__(self, maker: PlanMaker) -> None:
        self._maker, self.identity = maker, maker.identity
        self._thread = ThreadPoolExecutor(1, "planner")
        self._plan: Future[Plan] | None = None

    def ask(self, observation: Observation, seed: int) -> None:
        if self._plan:
            self._plan.cancel()
        images = {name: image.copy() for name, image in observation.images.items()}  # a camera may reuse its buffer
        self._plan = self._thread.submit(self._maker.plan, replace(observation, images=images), seed)

    def take(self) -> Plan | None:
        return self._plan.result() if self._plan and self._plan.done() else None
