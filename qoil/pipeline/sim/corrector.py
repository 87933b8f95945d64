"""An expert's actions as a person would make them: slowly, late, with pauses and drift."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from qoil.common.layout import Vector
from qoil.pipeline.control.noise import SmoothNoise
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.sim import PamSettings
from qoil.residual.limits import standstill

STEADY = 0.5  # the drift fades as the expert slows below this share of its speed, which it does near a target


class Corrector:
    """For one episode. `expert_speed` is how fast the expert cruises, as a share of the robot's top speed."""

    def __init__(self, spec: RobotSpec, settings: PamSettings, drift: float, seed: int, expert_speed: float) -> None:
        self._spec, self._settings = spec, settings
        limits, size = spec.limits, len(spec.layout.action)
        self._random = np.random.default_rng(seed)
        self._drift = SmoothNoise(np.full(size, drift), settings.noise_memory, seed + 1)
        self._grips = np.isin(np.arange(size), list(spec.grips))
        self._arms = [own & ~self._grips for own in spec.layout.arms().values()]
        # A position target has no top speed, so a step as long as the reach counts as one.
        self._unit = expert_speed * np.maximum(np.where(limits.absolute, spec.reach, limits.high), 1e-9)
        self._pause = 0
        self._wanted_grips: deque[NDArray] = deque(maxlen=settings.grip_delay + 1)

    def take_over(self) -> None:
        self._wanted_grips.clear()
        self._pause = int(self._random.integers(self._settings.reaction_steps, endpoint=True))

    def act(self, expert: NDArray, command: Vector) -> Vector:
        """`command` is the last one sent."""
        settings, limits, drift = self._settings, self._spec.limits, self._drift.sample()
        rest = np.where(self._grips, command, standstill(limits, command))
        if not self._pause and self._random.random() < settings.pause_chance:
            self._pause = int(self._random.integers(*settings.pause_steps, endpoint=True))
        if self._pause:
            self._pause -= 1
            return rest
        action = np.clip(expert, limits.low, limits.high)
        self._wanted_grips.append(action[self._grips])
        action[self._grips] = self._wanted_grips[0]
        for arm in self._arms:
            motion = (action - rest)[arm] / self._unit[arm]
            speed = max(np.abs(motion).max(), 1e-9)
            motion = motion * min(settings.speed / speed, 1) + drift[arm] * min(speed / STEADY, 1)
            action[arm] = rest[arm] + motion * self._unit[arm]
        return action.astype(np.float32)
