"""From trials to figures. A trial in which the operator took over is a failure."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from scipy.stats import binomtest

from qoil.pipeline.episode import Episode
from qoil.pipeline.interfaces import RobotSpec


def score(trials: Sequence[Episode], spec: RobotSpec) -> dict[str, Any]:
    stages = spec.stages
    won = [trial for trial in trials if trial.succeeded_alone]
    interval = binomtest(len(won), len(trials)).proportion_ci(0.95, "wilson")
    reached = [_stages_alone(trial, len(stages)) for trial in trials]
    return {
        "successes": len(won),
        "trials": len(trials),
        "interval": [float(interval.low), float(interval.high)],
        "stages": {name: sum(count > index for count in reached) / len(trials) for index, name in enumerate(stages)},
        "judges": sorted({trial.setup.get("judge", "operator") for trial in trials}),
        "median_seconds_to_success": median(len(trial) / spec.layout.fps for trial in won) if won else None,
    }


def paired_test(base: Sequence[Episode], other: Sequence[Episode]) -> dict[str, Any]:
    """McNemar's exact test, on trials that share their starts."""
    pairs = [(a.succeeded_alone, b.succeeded_alone) for a, b in zip(base, other, strict=True)]
    gained, lost = pairs.count((False, True)), pairs.count((True, False))
    p_value = float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0
    return {"gained": gained, "lost": lost, "p_value": p_value}


def _stages_alone(trial: Episode, stages: int) -> int:
    return stages if trial.succeeded_alone else min(trial.stages_alone, stages - 1)
