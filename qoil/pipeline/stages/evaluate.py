"""`evaluate`: base and residual on the same unseen starts, with no help, learning or exploration."""

import hashlib

from qoil.pipeline.artifacts import open_residual, open_vla, require_same_layout
from qoil.pipeline.display import console, progress
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.loop import run_episode
from qoil.pipeline.planner import InlinePlanner
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.scores import paired_test, score
from qoil.pipeline.station import open_station, robot_spec
from qoil.pipeline.tally import Tally
from qoil.residual.checkpoint import WEIGHTS, require_base, training_behind
from qoil.seeds import derive_seed
from qoil.storage import write_json


def evaluate(run: RunFolder) -> None:
    recipe = run.recipe
    spec, residual, base = robot_spec(recipe), open_residual(run), open_vla(run)
    require_base(residual, base.identity)
    require_same_layout(residual.config.layout, spec.layout)
    planner = InlinePlanner(base)
    policies = {
        "base": PlanFollower(planner, spec.limits, recipe.residual.horizon),
        "residual": PlanFollower(planner, spec.limits, recipe.residual.horizon, residual),
    }
    digest = hashlib.sha256((run.residual / WEIGHTS).read_bytes()).hexdigest()
    stores = {"base": EpisodeStore(run.trials / f"base-{base.identity[:12]}"), "residual": EpisodeStore(run.trials / f"residual-{digest[:12]}")}
    with run.writing():
        with open_station(recipe) as station, progress("evaluate", recipe.evaluate.trials) as update:
            for trial in range(recipe.evaluate.trials):
                for name, store in stores.items():
                    if not store.path(trial).exists():
                        store.write(trial, run_episode(station, policies[name], "watch", derive_seed(recipe.seed, "evaluate", trial)))
                update(trial + 1, "")
        trials = {name: list(store)[: recipe.evaluate.trials] for name, store in stores.items()}
        tally = Tally(EpisodeStore(run.episodes))
        results = {
            **{name: score(own, spec.stages) for name, own in trials.items()},
            "paired": paired_test(trials["base"], trials["residual"]),
            "online": {"steps": tally.steps, "operator_steps": tally.operator_steps, **training_behind(run.residual)},
        }
        write_json(run.results, results)
    console.print(results)
