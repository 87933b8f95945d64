"""The gate settings under which recorded takeovers are most likely."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from qoil.pipeline.episode.stats import spans
from qoil.pipeline.operator.gates import gate_signal
from qoil.pipeline.recipe.sim import Gate

LONGEST_WINDOW = 40


@dataclass(frozen=True)
class Segment:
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

    def log_likelihood(self, segment: Segment) -> float:
        chance = self._chance([segment])
        return float(np.log(np.where(_onsets([segment]), chance, 1 - chance)).sum())

    def _chance(self, segments: Sequence[Segment]) -> NDArray:
        return np.where(_signal(self.gate, segments, self.window) < self.delta, self.alpha, self.beta).clip(
            1e-6, 1 - 1e-6
        )

    def score(self, segments: Sequence[Segment]) -> dict[str, float]:
        """Precision and recall are those expected of this gate's takeovers, matched to the very step."""
        onset, alarmed = _onsets(segments), _signal(self.gate, segments, self.window) < self.delta
        chance = self._chance(segments)
        return {
            "precision": float(chance[onset].sum() / chance.sum()),
            "recall": float(chance[onset].mean()),
            "takeovers_with_alarm": float(alarmed[onset].mean()),
            "log_likelihood_per_step": sum(map(self.log_likelihood, segments)) / len(onset),
        }


def autonomous_segments(progress: NDArray, taken_over: NDArray) -> Iterator[Segment]:
    for alone in spans(~taken_over):
        interrupted = alone.stop < len(taken_over)
        yield Segment(progress[alone.start : alone.stop + interrupted], interrupted)


def fit_gate(gate: Gate, segments: Sequence[Segment]) -> GateFit:
    onset = _onsets(segments)
    best, fit = _likelihood(onset.sum(), len(onset)), GateFit(gate, 1, 0.0, float(onset.mean()), float(onset.mean()))
    for window in range(1, LONGEST_WINDOW + 1 if gate == "pam" else 2):
        signal = _signal(gate, segments, window)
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
            best, alpha, beta = likelihood[at], hits[at] / alarms[at], misses[at] / calm[at]
            fit = GateFit(gate, window, float(delta), float(alpha), float(beta))
    return fit


def best_gate(fits: Mapping[str, GateFit], segments: Sequence[Segment]) -> tuple[GateFit, str]:
    """The one that best predicts these held-out segments, unless chance does about as well, and a sentence on it."""
    scores = {name: np.array([*map(fit.log_likelihood, segments)]) for name, fit in fits.items()}

    def beats(name: str, other: str) -> bool:
        gaps = scores[name] - scores[other]
        return bool(gaps.mean() > 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)))

    best, second = sorted(scores, key=lambda name: -scores[name].sum())[:2]
    if not beats(best, "random"):
        return fits["random"], "No gate predicts these takeovers better than chance, so pam.yaml holds the random one."
    if not beats(best, second):
        return fits[best], f"It is too close to call between the gates {best} and {second}. pam.yaml holds {best}."
    return fits[best], f"The gate {best} predicts these takeovers best, and pam.yaml holds it."


def _likelihood(hits: NDArray, tries: NDArray | int) -> NDArray:
    return xlogy(hits, hits / tries) + xlogy(tries - hits, 1 - hits / tries)


def _signal(gate: Gate, segments: Sequence[Segment], window: int) -> NDArray:
    return np.concatenate([gate_signal(gate, segment.progress, window) for segment in segments])


def _onsets(segments: Sequence[Segment]) -> NDArray:
    ends = np.cumsum([len(segment.progress) for segment in segments])
    onset = np.zeros(ends[-1], bool)
    onset[ends - 1] = [segment.taken_over for segment in segments]
    return onset
