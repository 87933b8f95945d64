"""Base plus residual for your own control loop. It needs neither the simulator nor the learner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qoil.errors import UserError
from qoil.hardware import best_device
from qoil.pipeline.interfaces import Observation
from qoil.pipeline.planner import Base, InlinePlanner, NoBase
from qoil.pipeline.policy import PlanFollower
from qoil.residual.checkpoint import find_residual, load_residual, require_base
from qoil.residual.limits import Limiter
from qoil.residual.network import ResidualConfig
from qoil.vla.checkpoint import find_checkpoint
from qoil.vla.frozen import open_frozen


class Policy:
    def __init__(self, source: str | Path, vla: str | Path | None = None, device: str | None = None) -> None:
        """`source` is a run folder or a Hub id. `vla` is where its VLA is, if not in the same place."""
        residual = load_residual(find_residual(str(source), "source"))
        self.layout, self._limits = residual.config.layout, residual.config.limits
        base = _open_base(residual.config, str(vla or source), torch.device(device) if device else best_device())
        require_base(residual, base.identity)
        self._follower = PlanFollower(InlinePlanner(base), self._limits, residual.config.horizon, residual)
        self.reset()

    def reset(self, seed: int = 0) -> None:
        """Call before each episode, and after anything else has moved the robot. `seed` sets the VLA's sampling."""
        self._follower.reset(seed)
        self._limiter: Limiter | None = None

    def select_action(self, observation: Mapping[str, Any]) -> dict[str, float]:
        """From joint values and RGB frames by name, as LeRobot's robots give them, to a command within the limits."""
        layout = self.layout
        if missing := [name for name in (*layout.state, *layout.cameras) if name not in observation]:
            raise UserError(f"The observation lacks {missing}. It has {list(observation)}.")
        state = np.array([observation[name] for name in layout.state], np.float32)
        images = {name: np.ascontiguousarray(observation[name]) for name in layout.cameras}
        if not np.isfinite(state).all():
            raise UserError(f"The observation holds NaN or infinity: {state}")
        for name, image in images.items():
            if image.dtype != np.uint8 or image.shape != (*layout.cameras[name], 3):
                raise UserError(
                    f"'{name}' should be uint8 {(*layout.cameras[name], 3)}, not {image.dtype} {image.shape}."
                )
        if self._limiter is None:  # position targets start from where the joints are
            named = zip(layout.action, self._limits.absolute, strict=True)
            self._limiter = Limiter(
                self._limits, np.array([observation[name] if absolute else 0 for name, absolute in named])
            )
        proposal = self._follower.propose(Observation(state, images, self._limiter.command, self._limiter.velocity))
        return dict(zip(layout.action, self._limiter.limit(proposal.action).tolist(), strict=True))


def _open_base(config: ResidualConfig, source: str, device: torch.device) -> Base:
    if config.base == NoBase.identity:
        return NoBase(config.instruction, 2 * config.horizon, len(config.layout.action))
    return open_frozen(find_checkpoint(source, "vla"), config.layout, config.instruction, device)
