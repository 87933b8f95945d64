"""A comparison in figures, with intervals from a stratified bootstrap, and its conclusion."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.evaluation.comparison.curve import Curve
from qoil.pipeline.recipe.schema import CompareSettings

type Curves = Mapping[str, Sequence[Curve]]  # by label, one for each seed

DRAWS = 2000


def summary(curves: Curves) -> dict[str, Any]:
    return {
        label: [
            {"reached": bool(curve.reached()), "effort": curve.effort(), "points": [*map(asdict, curve.points)]}
            for curve in seeds
        ]
        for label, seeds in curves.items()
    }


def columns(settings: CompareSettings) -> tuple[str, ...]:
    return ("Method", "Last success", "Mean success", f"Held {settings.target:.0%}", "Operator steps to it", "In all")


def rows(curves: Curves) -> list[tuple[str, ...]]:
    """Means over seeds. A run that never held the target counts at all the operator steps that it used."""
    table: list[tuple[str, ...]] = []
    for label, seeds in curves.items():
        efforts, reached = [curve.effort() for curve in seeds], sum(bool(curve.reached()) for curve in seeds)
        spread = f" ({min(efforts):,} to {max(efforts):,})" if len(seeds) > 1 else ""
        table.append(
            (
                label,
                _success(seeds, slice(-1, None)),
                _success(seeds, slice(1, None)),
                f"{reached} of {len(seeds)}",
                f"{'over ' if reached < len(seeds) else ''}{np.mean(efforts):,.0f}{spread}",
                f"{np.mean([curve.points[-1].operator_steps for curve in seeds]):,.0f}",
            )
        )
    return table


def verdict(curves: Curves, settings: CompareSettings) -> str:
    """By mean success over training. Runs that stop at the target have no such mean, and go by operator steps."""
    if settings.stop_at_target:
        measure = "the fewest operator steps"
        draws = {
            label: -_over_seeds([np.full(DRAWS, curve.effort()) for curve in seeds]) for label, seeds in curves.items()
        }
        draws = {label: own for label, own in draws.items() if all(curve.reached() for curve in curves[label])}
    else:
        measure = "the highest mean success"
        draws = {
            label: _mean_draws(seeds, slice(1, None), stream) for stream, (label, seeds) in enumerate(curves.items())
        }
    if not draws:
        return "No method held the target on every seed."
    best, *others = sorted(draws, key=lambda label: -draws[label].mean())
    if len(curves[best]) < 2 and others:
        return f"Too close to call on one seed, though {best} has {measure}."
    if close := [label for label in others if (draws[best] > draws[label][::-1]).mean() < 0.975]:
        return f"Too close to call: {best} has {measure}, but {' and '.join(close)} may be as good."
    return f"{best} has {measure}{', by more than the noise' if others else ''}."


def band(seeds: Sequence[Curve], against: str, grid: NDArray) -> tuple[NDArray, NDArray]:
    """The mean success on `grid`, and the ends of its interval. A run that has stopped keeps its last value."""
    lines, draws = [], []
    for stream, curve in enumerate(seeds):
        x = [getattr(point, against) for point in curve.points]
        weights = np.array([np.interp(grid, x, one) for one in np.eye(len(x))])
        lines.append([point.success for point in curve.points] @ weights)
        draws.append(_rate_draws(curve, (0, stream)) @ weights)
    return np.mean(lines, 0), np.percentile(_over_seeds(draws), [2.5, 97.5], axis=0)


def _success(seeds: Sequence[Curve], points: slice) -> str:
    mean = np.mean([np.mean([point.success for point in curve.points[points]]) for curve in seeds])
    low, high = np.percentile(_mean_draws(seeds, points), [2.5, 97.5])
    return f"{mean:.0%} ({min(low, mean):.0%} to {max(high, mean):.0%})"


def _mean_draws(seeds: Sequence[Curve], points: slice, stream: int = 0) -> NDArray:
    return _over_seeds([_rate_draws(curve, (stream, own))[:, points].mean(1) for own, curve in enumerate(seeds)])


def _rate_draws(curve: Curve, stream: tuple[int, int]) -> NDArray:
    """(draws, points): rates that its trials allow. Unlike resampled trials, 30 of 30 then still has a spread."""
    won, tried = np.array([(point.successes, point.trials) for point in curve.points]).T
    return np.random.default_rng(stream).beta(won + 0.5, tried - won + 0.5, (DRAWS, len(won)))


def _over_seeds(draws: Sequence[NDArray]) -> NDArray:
    """For each draw, the mean over seeds picked with replacement."""
    picks = np.random.default_rng(0).integers(len(draws), size=(len(draws), DRAWS))
    return np.array(draws)[picks, np.arange(DRAWS)].mean(0)
