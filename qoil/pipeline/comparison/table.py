"""A comparison in figures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from qoil.pipeline.comparison.curve import Curve
from qoil.pipeline.recipe.schema import CompareSettings

type Curves = Mapping[str, Sequence[Curve]]  # by label, one for each seed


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
    return [
        (
            label,
            _with_margin([curve.points[-1].success for curve in seeds], "{:.0%}"),
            _with_margin([np.mean([point.success for point in curve.points]) for curve in seeds], "{:.0%}"),
            f"{sum(bool(curve.reached()) for curve in seeds)} of {len(seeds)}",
            ("" if all(curve.reached() for curve in seeds) else "over ")
            + _with_margin([curve.effort() for curve in seeds], "{:,.0f}"),
            f"{np.mean([curve.points[-1].operator_steps for curve in seeds]):,.0f}",
        )
        for label, seeds in curves.items()
    ]


def margin(by_seed: ArrayLike) -> NDArray:
    """Half the 95% Student interval of the mean over the first axis. One seed has none."""
    values = np.asarray(by_seed, float)
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.zeros_like(values[0])


def _with_margin(by_seed: Sequence[Any], form: str) -> str:
    mean = form.format(np.mean(by_seed))
    return f"{mean} ± {form.format(float(margin(by_seed)))}" if len(by_seed) > 1 else mean
