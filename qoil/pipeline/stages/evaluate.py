"""`evaluate`: base and residuals on the same unseen starts, with no help, learning or exploration."""

import random
from typing import Any

from qoil.pipeline.artifacts import open_residual, residual_folder
from qoil.pipeline.console.page import Page
from qoil.pipeline.display import console, progress, show_table
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.loop import Station, run_episode, save_episode
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.report.page import write_report
from qoil.pipeline.report.summary import COLUMNS, rows, verdict
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run_folder import RESULTS_VERSION, RunFolder
from qoil.pipeline.scores import paired_test, score
from qoil.pipeline.station import open_station
from qoil.pipeline.tally import Tally
from qoil.pipeline.trials import Contestant, counts
from qoil.pipeline.workers import open_planner
from qoil.residual.checkpoint import find_residual, load_residual, require_base, residual_hash, training_behind
from qoil.seeds import derive_seed
from qoil.storage import write_json


def evaluate(run: RunFolder, page: Page | None = None) -> None:
    recipe = run.recipe.for_evaluation()
    if page:
        page.begin("evaluate", recipe)
    spec = robot_spec(recipe, open_residual(run).config.layout, "the residual")
    others = {name: find_residual(source, f"evaluate.others.{name}") for name, source in recipe.evaluate.others.items()}
    with run.writing(), open_planner(run, recipe.on_the_clock) as planner:
        base = planner.identity()
        alone = PlanFollower(planner, spec.limits, recipe.residual.horizon)
        contestants = {"base": Contestant(alone, EpisodeStore(run.trials / f"base-{base[:12]}"))} if recipe.vla else {}
        for name, folder in {"residual": residual_folder(run), **others}.items():
            residual = load_residual(folder)
            require_base(residual, base)
            store = EpisodeStore(run.trials / f"residual-{residual_hash(folder)[:12]}")
            twins = [known for known in contestants.values() if known.store.folder == store.folder]
            policy = PlanFollower(planner, spec.limits, residual.config.horizon, residual)
            contestants[name] = twins[0] if twins else Contestant(policy, store)

        if any(len(contestant.counted) < recipe.evaluate.trials for contestant in contestants.values()):
            with open_station(recipe, spec, page) as station:
                _run_trials(station, list(contestants.values()), recipe)
        results = _results(run, spec, contestants)
        write_json(run.results, results)
        write_report(run, results, contestants, spec.layout.fps)
    show_table(COLUMNS, rows(results))
    console.print(f"{verdict(results)}\nReport: {run.report}")


def _run_trials(station: Station, contestants: list[Contestant], recipe: Recipe) -> None:
    with progress("evaluate", recipe.evaluate.trials) as update:
        for trial in range(recipe.evaluate.trials):
            seed = derive_seed(recipe.seed, "evaluate", trial)
            # Shuffled, so that the operator cannot tell which policy is running.
            for contestant in random.Random(seed).sample(contestants, len(contestants)):
                while len(contestant.counted) <= trial:
                    episode, index = (
                        run_episode(station, contestant.policy, "watch", seed),
                        len(contestant.store),
                    )
                    save_episode(station, contestant.store, index, episode)
                    contestant.counted += [index] * counts(episode)
            update(trial + 1, "starts")


def _results(run: RunFolder, spec: RobotSpec, contestants: dict[str, Contestant]) -> dict[str, Any]:
    count = run.recipe.evaluate.trials
    trials = {name: contestant.trials(count) for name, contestant in contestants.items()}
    scores = {name: score(trials[name], spec) | {"repeated": contestants[name].repeats(count)} for name in trials}
    for name in trials.keys() - {"base"} if "base" in trials else ():
        scores[name]["against_base"] = paired_test(trials["base"], trials[name])
    tally = Tally(EpisodeStore(run.episodes))
    return {
        "version": RESULTS_VERSION,
        **({"base": scores.pop("base")} if "base" in scores else {}),
        "residual": scores.pop("residual") | {"hash": residual_hash(residual_folder(run))},
        "others": scores,
        "online": {
            "episodes": tally.episodes,
            "steps": tally.steps,
            "operator_steps": tally.operator_steps,
            "updates": training_behind(residual_folder(run))["updates"],
        },
    }
