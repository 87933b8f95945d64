"""Operator steps until unassisted success holds 80% twice in a row: our default against the baselines.

It is state-based, on four Meta-World tasks that nothing was tuned on, and resumes if stopped. With `--tune`, it
instead tries each baseline's settings on the tuning tasks, and prints the best of each.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from qoil.pipeline.commands.compare import compare
from qoil.pipeline.evaluation.comparison.curve import Curve
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.folder import RunFolder

TASKS, SEEDS = ("assembly", "box-close", "coffee-push", "pick-place-wall"), [1, 2, 3]
TUNING_TASKS, TUNING_SEEDS = ("pick-place", "push-wall", "hammer", "push"), [100]

type Entry = tuple[str, dict[str, Any]]  # a method, and its changes to the `online` block

OURS: Entry = ("qoil", {})
BASELINES: dict[str, Entry] = {
    "hg-dagger": ("hg-dagger", {"anchor_weight": 0}),
    "sirius": ("sirius", {"anchor_weight": 0}),
    "hil": ("hil", {}),
    "published": ("qoil", {"preset": "published"}),
}
# These are reported beside the ratio, and have no part in it.
ABLATIONS: dict[str, Entry] = {"bc-rl": ("bc-rl", {}), "no-critics": ("hg-dagger", {})}
_CLONING = [{"weight_decay": decay, "updates_per_step": rate} for decay in (0.5, 2) for rate in (0.5, 2)]
_CRITICS = [{"q_weight": weight, "q_ramp_episodes": ramp} for weight in (0.1, 0.6) for ramp in (50, 200)]
CANDIDATES = {"hg-dagger": _CLONING, "sirius": _CLONING, "hil": _CRITICS, "published": _CRITICS}


def curves(task: str, name: str, entry: Entry, seeds: list[int], options: argparse.Namespace) -> list[Curve]:
    method, online = entry
    block = {"methods": [method], "settings": {name: {"online": online}}, "seeds": seeds, "stop_at_target": True}
    changes = [f"--out={options.out / task}", f"--robot.env.task={task}-v3", f"--seed={seeds[0]}"]
    changes.append(f"--compare={json.dumps(block | {'workers': options.workers})}")
    (own,) = compare(RunFolder(load_recipe("metaworld-state", changes))).values()
    return list(own)


def tune(options: argparse.Namespace) -> dict[str, Any]:
    """The best has the most runs that held the target, and then the fewest operator steps."""
    best = {}
    for name, (method, online) in BASELINES.items():
        scores = []
        for index, changes in enumerate(CANDIDATES[name]):
            entry = method, online | changes
            runs = [
                run for task in TUNING_TASKS for run in curves(task, f"{name}-{index}", entry, TUNING_SEEDS, options)
            ]
            scores.append((sum(not run.reached() for run in runs), sum(run.effort() for run in runs)))
        best[name] = {"scores": scores, "best": CANDIDATES[name][scores.index(min(scores))]}
    return best


def measure(task: str, options: argparse.Namespace) -> dict[str, Any]:
    entries = {"ours": OURS, **BASELINES, **ABLATIONS}
    runs = {name: curves(task, name, entry, SEEDS, options) for name, entry in entries.items()}
    steps = {name: mean(run.effort() for run in own) for name, own in runs.items()}
    rival = min(BASELINES, key=steps.__getitem__)
    unreached = sum(run.effort() for run in runs[rival] if not run.reached())
    return {
        "operator_steps": {name: [run.effort() for run in own] for name, own in runs.items()},
        "reached": {name: [bool(run.reached()) for run in own] for name, own in runs.items()},
        "best_baseline": rival,
        "its_share_from_runs_that_never_got_there": unreached / max(sum(run.effort() for run in runs[rival]), 1),
        "ratio": max(steps[rival], 1) / max(steps["ours"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/effort"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--workers", type=int, help="one for each core by default")
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    if options.tune:
        print(json.dumps(tune(options)))
        return
    tasks = {task: measure(task, options) for task in options.tasks}
    print(json.dumps({**tasks, "ratio": geometric_mean(task["ratio"] for task in tasks.values())}))


if __name__ == "__main__":
    main()
