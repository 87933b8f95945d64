"""Success of one simulated run's finished policy, when its plans arrive later or sooner than they did in training."""

import argparse
import json
from pathlib import Path

from qoil.common.hardware import fastest_exact_products
from qoil.common.seeds import derive_seed
from qoil.pipeline.commands._shared import task_to_run
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.planner import InlinePlanner, LocalPlans
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.display import counted
from qoil.pipeline.evaluation.scores import score
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.artifacts import open_base, open_residual
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.station import open_station


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder from lock-step simulation")
    parser.add_argument("--milliseconds", type=int, nargs="+", default=[0, 100, 200, 400])
    parser.add_argument("--no-holding", action="store_true", help="use a plan that comes early at once")
    options = parser.parse_args()
    run = RunFolder(load_recipe(str(options.run / "recipe.yaml"), [f"--out={options.run}"]))
    recipe, (spec, instruction) = run.recipe.for_evaluation(), task_to_run(run)
    plans, residual = LocalPlans(open_base(run, spec.layout, instruction)), open_residual(run)
    starts, scores = [derive_seed(recipe.seed, "evaluate", trial) for trial in range(recipe.evaluate.trials)], {}
    horizon = residual.config.horizon
    with fastest_exact_products(), open_station(recipe, spec) as station:
        for delay in options.milliseconds:
            planner = InlinePlanner(plans, round(delay / 1000 * spec.layout.fps))
            policy = PlanFollower(planner, spec.limits, horizon, residual, hold_back=not options.no_holding)
            trials = [run_episode(station, policy, "watch", seed) for seed in counted(f"{delay} ms", starts, "trials")]
            scores[delay] = score(trials, spec)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
