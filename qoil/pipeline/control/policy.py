"""The policies that the loop runs: base plus residual, and one that stands still for demos."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from qoil.common.layout import Vector
from qoil.common.seeds import derive_seed
from qoil.pipeline.control.noise import SmoothNoise
from qoil.pipeline.control.planner import NoPlan, Plan, Planner
from qoil.pipeline.interfaces import Observation, Proposal
from qoil.residual.limits import Limits, standstill
from qoil.residual.network import Residual, ResidualObs


class PlanFollower:
    """Asks for a plan every `horizon` steps, and corrects one slice of it at a time.

    A plan that arrives late is joined at the step it has reached by then. With no plan, the robot stands still.

    With `hold_back`, a plan that comes sooner than in the residual's training waits until it is as late as they were.
    A residual learns to allow for the age of its frames, and on fresher ones it can fail badly.
    """

    def __init__(
        self,
        planner: Planner,
        limits: Limits,
        horizon: int,
        residual: Residual | None = None,
        noise: ArrayLike = 0.0,
        noise_memory: float = 0.0,
        hold_back: bool = True,
    ) -> None:
        self.residual = residual
        self._least_lag = residual.usual_lag if residual and hold_back else 0
        self._planner, self._limits, self._horizon = planner, limits, horizon
        self._noise_settings = noise, noise_memory

    def reset(self, seed: int) -> None:
        self._seed = seed
        self._step = -1
        self._noise = SmoothNoise(*self._noise_settings, seed)
        self.forget_plan()

    def forget_plan(self) -> None:
        self._plan: Plan | None = None
        self._asked_at: int | None = None  # the step of the request in flight
        self._planned_at = self._lag = 0
        self._slice: list[Vector] = []

    def propose(self, observation: Observation) -> Proposal:
        self._step += 1
        self._refresh_plan(observation)
        age = self._step - self._planned_at
        if self._plan is None or age >= len(self._plan.actions):
            return stand_still(self._limits, observation, self._horizon)
        low, high = self._limits.low, self._limits.high
        base = slice_of(self._plan.actions, age, self._horizon).clip(low, high, dtype=np.float32)
        if not self._slice:
            self._slice = list(self._correct(base, self._plan, observation))
        action = self._slice.pop(0) + self._noise.sample()
        return Proposal(action.astype(np.float32), base, self._lag, age, self._plan.features)

    def _refresh_plan(self, observation: Observation) -> None:
        if self._asked_at is None and (self._plan is None or self._step - self._planned_at >= self._horizon):
            self._planner.ask(observation, derive_seed(self._seed, self._step))
            self._asked_at = self._step
        try:
            plan = None if self._asked_at is None else self._planner.take()
        except NoPlan:
            plan = self._asked_at = None
        if plan and self._asked_at is not None and self._step - self._asked_at >= self._least_lag:
            self._plan, self._planned_at, self._lag = plan, self._asked_at, self._step - self._asked_at
            self._asked_at, self._slice = None, []

    @torch.inference_mode()
    def _correct(self, base: Vector, plan: Plan, observation: Observation) -> Vector:
        if self.residual is None:
            return base
        return self.residual(residual_obs(self.residual, plan, observation, base))[0].numpy()


class Idle:
    """Holds still whatever the operator is not moving."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def reset(self, seed: int) -> None:
        pass

    def forget_plan(self) -> None:
        pass

    def propose(self, observation: Observation) -> Proposal:
        return stand_still(self._limits, observation, horizon=1)


def residual_obs(residual: Residual, plan: Plan, observation: Observation, base: Vector) -> ResidualObs:
    """`base` is the slice of `plan` to correct."""
    features = residual.compress(torch.tensor(plan.features[None])) if plan.compressed is None else plan.compressed
    rest = (observation.state, base, observation.command, observation.velocity, plan.state)
    return ResidualObs(features, *(torch.from_numpy(values[None].copy()) for values in rest))


def stand_still(limits: Limits, observation: Observation, horizon: int) -> Proposal:
    action = standstill(limits, observation.command)
    return Proposal(action, np.tile(action, (horizon, 1)))


def slice_of(plan: Vector, start: int, horizon: int) -> Vector:
    """`horizon` steps of a plan. Its last action repeats if it runs out."""
    return plan.take(range(start, start + horizon), axis=0, mode="clip")
