"""The gate settings under which recorded takeovers are most likely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from qoil.pipeline.gates import gate_signal
from qoil.pipeline.recipe.sim import Gate

LONGEST_WINDOW = 40


@dataclass(frozen=True)
class Stint:
    """The steps on which the operator watched the robot, and could have taken over."""

    progress: NDArray
    taken_over: bool  # on the last of them


@dataclass(frozen=True)
class GateFit:
    gate: Gate
    window: int
    delta: float
    alpha: float
    beta: float

    def score(self, stints: Sequence[Stint]) -> dict[str, float]:
        """Precision and recall are those expected of this gate's takeovers, matched to the very step."""
        onset, alarmed = _onsets(stints), _signal(self.gate, stints, self.window) < self.delta
        chance = np.where(alarmed, self.alpha, self.beta).clip(1e-6, 1 - 1e-6)
        return {
            "precision": float(chance[onset].sum() / chance.sum()),
            "recall": float(chance[onset].mean()),
            "takeovers_with_alarm": float(alarmed[onset].mean()),
            "log_likelihood_per_step": float(np.log(np.where(onset, chance, 1 - chance)).mean()),
        }


def spans(flags: NDArray) -> list[range]:
    """Each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


def stints_of(progress: NDArray, taken_over: NDArray) -> Iterator[Stint]:
    for alone in spans(~taken_over):
        interrupted = alone.stop < len(taken_over)
        yield Stint(progress[alone.start : alone.stop + interrupted], interrupted)


def fit_gate(gate: Gate, stints: Sequence[Stint]) -> GateFit:
    onset = _onsets(stints)
    best, fit = _likelihood(onset.sum(), len(onset)), GateFit(gate, 1, 0.0, float(onset.mean()), float(onset.mean()))
    for window in range(1, LONGEST_WINDOW + 1 if gate == "pam" else 2):
        signal = _signal(gate, stints, window)
        order = np.argsort(signal)
        signal = signal[order]
        # Each gap between two neighbouring values is a place for delta.
        for_delta = np.flatnonzero((signal[:-1] < signal[1:]) & np.isfinite(signal[1:]))
        alarms, hits = for_delta + 1, np.cumsum(onset[order])[for_delta]
        calm, misses = len(onset) - alarms, onset.sum() - hits
        likelihood = np.where(
            hits / alarms > misses / calm, _likelihood(hits, alarms) + _likelihood(misses, calm), -np.inf
        )
        if likelihood.max(initial=-np.inf) > best:
            at = likelihood.argmax()
            delta = signal[for_delta[at] : for_delta[at] + 2].mean()
            best, fit = (
                likelihood[at],
                GateFit(gate, window, float(delta), float(hits[at] / alarms[at]), float(misses[at] / calm[at])),
            )
    return fit


def _likelihood(hits: NDArray, tries: NDArray | int) -> NDArray:
    return xlogy(hits, hits / tries) + xlogy(tries - hits, 1 - hits / tries)


def _signal(gate: Gate, stints: Sequence[Stint], window: int) -> NDArray:
    return np.concatenate([gate_signal(gate, stint.progress, window) for stint in stints])


def _onsets(stints: Sequence[Stint]) -> NDArray:
    ends = np.cumsum([len(stint.progress) for stint in stints])
    onset = np.zeros(ends[-1], bool)
    onset[ends - 1] = [stint.taken_over for stint in stints]
    return onset
