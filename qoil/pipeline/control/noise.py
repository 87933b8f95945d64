"""Gaussian noise that drifts instead of jumping."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SmoothNoise:
    """Starts at zero and settles at standard deviation `std`. A `memory` of 0 gives white noise."""

    def __init__(self, std: ArrayLike, memory: float, seed: int) -> None:
        self._kick = np.asarray(std) * np.sqrt(1 - memory**2)
        self._memory = memory
        self._random = np.random.default_rng(seed)
        self._value = np.zeros_like(self._kick)

    def sample(self) -> NDArray:
        self._value = self._memory * self._value + self._random.normal(0, self._kick)
        return self._value
