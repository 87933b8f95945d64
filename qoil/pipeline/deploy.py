"""Base plus residual for your own control loop. It needs neither the simulator nor the learner."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qoil.common.errors import UserError
from qoil.common.hardware import best_device, fastest_exact_products
from qoil.common.layout import Vector
from qoil.pipeline.control.planner import Base, InlinePlanner, LocalPlans, NoBase, Plan, ThreadedPlanner
from qoil.pipeline.control.policy import PlanFollower, residual_obs
from qoil.pipeline.interfaces import Observation
from qoil.residual.checkpoint import load_residual, require_base
from qoil.residual.config import ResidualConfig
from qoil.residual.files import find_residual
from qoil.residual.limiter import Limiter
from qoil.residual.network import Residual
from qoil.vla.bases import open_frozen
from qoil.vla.files import find_checkpoint


class Policy:
    def __init__(
        self,
        source: str | Path,
        vla: str | Path | None = None,
        device: str | None = None,
        plan_ahead: bool | None = None,
    ) -> None:
        """`source` is a run folder or a Hub id. `vla` is where its VLA is, if not in the same place.

        With `plan_ahead`, the VLA runs on another thread and no call waits for it. That is the default for a residual
        that was trained on the clock. One from lock-step simulation waits, and so acts exactly as in `evaluate`.
        """
        self._residual = residual = load_residual(find_residual(str(source), "source"))
        config = residual.config
        self.layout, self._limits = config.layout, config.limits
        base = _open_base(config, str(vla or source), torch.device(device) if device else best_device())
        require_base(residual, base.identity)
        self._plans = _CompressedPlans(base, residual)
        self.plans_ahead = config.plan_delay is None if plan_ahead is None else plan_ahead
        planner = (
            ThreadedPlanner(self._plans) if self.plans_ahead else InlinePlanner(self._plans, config.plan_delay or 0)
        )
        self._follower = PlanFollower(planner, self._limits, config.horizon, residual)
        self.reset()

    def reset(self, seed: int = 0) -> None:
        """Call before each episode, and after anything else has moved the robot. `seed` sets the VLA's sampling."""
        self._follower.reset(seed)
        self._limiter: Limiter | None = None

    def select_action(self, observation: Mapping[str, Any]) -> dict[str, float]:
        """From joint values and RGB frames by name, as LeRobot's robots give them, to a command within the limits."""
        seen = self._read(observation)
        if self._limiter is None:
            self._limiter = Limiter(self._limits, seen.command)
        with nullcontext() if self.plans_ahead else fastest_exact_products():
            proposal = self._follower.propose(
                replace(seen, command=self._limiter.command, velocity=self._limiter.velocity)
            )
        return dict(zip(self.layout.action, self._limiter.limit(proposal.action).tolist(), strict=True))

    def plan(self, observation: Mapping[str, Any], seed: int = 0) -> Vector:
        """(horizon, action): one corrected slice within the limits, from rest. It waits, and keeps no state."""
        seen, residual = self._read(observation), self._residual
        plan = self._plans.plan(seen, seed)
        base = plan.actions[: residual.config.horizon].clip(self._limits.low, self._limits.high, dtype=np.float32)
        obs = residual_obs(residual, plan, seen, base)
        with torch.no_grad():
            return residual.limit(residual(obs), obs)[0].numpy()

    def _read(self, observation: Mapping[str, Any]) -> Observation:
        """With the robot taken to be at rest."""
        layout = self.layout
        if missing := [name for name in (*layout.state, *layout.cameras) if name not in observation]:
            raise UserError(f"The observation lacks {missing}. It has {list(observation)}.")
        state = np.array([observation[name] for name in layout.state], np.float32)
        images = {name: np.asarray(observation[name]) for name in layout.cameras}
        if not np.isfinite(state).all():
            raise UserError(f"The observation holds NaN or infinity: {state}")
        for name, image in images.items():
            if image.dtype != np.uint8 or image.shape != (*layout.cameras[name], 3):
                raise UserError(
                    f"'{name}' should be uint8 {(*layout.cameras[name], 3)}, not {image.dtype} {image.shape}."
                )
        is_target = enumerate(self._limits.absolute)
        command = np.array([self._position(observation, index) if own else 0 for index, own in is_target], np.float32)
        return Observation(state, images, command, np.zeros_like(command))

    def _position(self, observation: Mapping[str, Any], action: int) -> float:
        """Where the joint that this action value drives now is."""
        name = self.layout.action[action]
        if name not in observation and (index := self.layout.measured_at(action)) is not None:
            name = self.layout.state[index]
        if not math.isfinite(position := observation.get(name, math.nan)):
            raise UserError(f"The observation gives no position for '{name}', from which its motion must start.")
        return position


class _CompressedPlans(LocalPlans):
    """Compressing the image features takes as long as the rest of the residual, so the planner's thread does it."""

    def __init__(self, base: Base, residual: Residual) -> None:
        super().__init__(base)
        self._residual = residual

    def plan(self, observation: Observation, seed: int) -> Plan:
        plan = super().plan(observation, seed)
        return replace(plan, compressed=self._residual.compress(torch.tensor(plan.features[None])))


def _open_base(config: ResidualConfig, source: str, device: torch.device) -> Base:
    if config.base == NoBase.identity:
        return NoBase(config.instruction, 2 * config.horizon, len(config.layout.action))
    return open_frozen(find_checkpoint(source, "vla"), config.layout, config.instruction, device)
