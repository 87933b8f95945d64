"""Operator steps until unassisted success holds 80% twice in a row: our default against the published baselines.

It is state-based, and resumes if stopped. Each baseline's reach is chosen first, on another seed and half the budget.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from qoil.pipeline.comparison.curve import Curve
from qoil.pipeline.comparison.table import Curves
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.stages.compare import compare

BUDGETS = {"lift": 10_000, "can": 20_000}
BASELINES = ("qoil", "bc-rl", "hil", "hg-dagger")
REACHES = (0.15, 0.5, 1.0)
TUNING_SEEDS, SEEDS = [100], [1, 2, 3]


def published(reach: float) -> dict[str, Any]:
    return {f"published-{reach}": {"online": {"preset": "published"}, "robot": {"reach": reach}}}


def shortfall(curve: Curve) -> tuple[bool, float]:
    """Least for the best run."""
    return (False, curve.effort()) if curve.reached() else (True, -mean(point.success for point in curve.points))


def measure(task: str, out: Path, workers: int | None) -> dict[str, Any]:
    def run(methods: list[str], settings: dict[str, Any], seeds: list[int], steps: int = BUDGETS[task]) -> Curves:
        block = {"methods": methods, "settings": settings, "seeds": seeds, "stop_at_target": True, "workers": workers}
        changes = [f"--out={out / task}", f"--online.steps={steps}", f"--compare={json.dumps(block)}"]
        return compare(RunFolder(load_recipe(f"{task}-state", changes)))

    final: Curves = {}
    every_reach = {name: changes for reach in REACHES for name, changes in published(reach).items()}
    sweep = run(list(BASELINES), every_reach, TUNING_SEEDS, BUDGETS[task] // 2)
    for method in BASELINES:
        best = min(every_reach, key=lambda name: shortfall(sweep[f"{method}, {name}"][0]))
        final |= run([method], {best: every_reach[best]}, SEEDS)
    final["ours"] = run(["qoil"], {"default": {}}, SEEDS)["qoil"]

    steps = {label: mean(curve.effort() for curve in curves) for label, curves in final.items()}
    return {
        "operator_steps": {label: [curve.effort() for curve in curves] for label, curves in final.items()},
        "reached": {label: [bool(curve.reached()) for curve in curves] for label, curves in final.items()},
        "ratio": min(value for label, value in steps.items() if label != "ours") / steps["ours"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/effort"))
    parser.add_argument("--tasks", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--workers", type=int, help="one for each core by default")
    options = parser.parse_args()
    tasks = {task: measure(task, options.out, options.workers) for task in options.tasks}
    all_reached = all(all(task["reached"]["ours"]) for task in tasks.values())
    ratio = geometric_mean(task["ratio"] for task in tasks.values())
    print(json.dumps({**tasks, "all_of_ours_reached": all_reached, "ratio": ratio}))


if __name__ == "__main__":
    main()
