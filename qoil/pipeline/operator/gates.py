"""Models of when an operator takes over: with chance alpha while a signal is below delta, and otherwise beta."""

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.recipe.sim import Gate

PROGRESS_DISCOUNT = 0.99  # progress is this to the power of the steps to go


def gate_signal(gate: Gate, progress: NDArray, window: int) -> NDArray:
    """For each step since the robot took control. It is infinite where the gate has no opinion."""
    signal = np.full(len(progress), np.inf)
    if gate == "pam":
        signal[window:] = progress[window:] - progress[:-window]
    elif gate == "suboptimality":
        # The robot's last action is worth the state that it led to. The expert's would have been one step nearer.
        signal[1:] = progress[1:] - progress[:-1] / PROGRESS_DISCOUNT
    return signal
