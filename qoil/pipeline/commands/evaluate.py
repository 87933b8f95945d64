"""`evaluate`: the base and its residuals on the same unseen starts, with no help, learning or exploration."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from qoil.common.errors import UserError
from qoil.common.seeds import derive_seed
from qoil.common.storage import write_json
from qoil.pipeline.commands._shared import catch_up, open_workers, task_to_run
from qoil.pipeline.control.loop import record_episode, run_episode, save_episode
from qoil.pipeline.control.planner import Planner
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.display import console, progress, show_table
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.evaluation.helpers import Runner, open_helpers, shared_trials
from qoil.pipeline.evaluation.scores import paired_test, score
from qoil.pipeline.evaluation.trials import PolicyTrials, Trial, trial_store
from qoil.pipeline.interfaces import RobotSpec, Station, Subscribers, Watchdog
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.report.page import write_report
from qoil.pipeline.report.summary import COLUMNS, ROWS, rows, verdict
from qoil.pipeline.run import artifacts
from qoil.pipeline.run.folder import RESULTS_VERSION, RunFolder
from qoil.pipeline.run.history import DEMOS_ONLY, kept_checkpoints
from qoil.pipeline.run.resources import announce_disk
from qoil.pipeline.station import open_station
from qoil.pipeline.training.processes import Worker
from qoil.residual.checkpoint import load_residual, require_base, require_robot
from qoil.residual.files import residual_hash, training_behind


def evaluate(run: RunFolder, subscribers: Subscribers = ()) -> None:
    recipe = run.recipe.for_evaluation()
    spec, instruction = task_to_run(run)
    with run.writing():
        catch_up(run)
        residuals = _residuals(run)
        with _open_policies(run, spec, instruction, residuals) as (policies, watchdog):
            if trials := _trials_to_run(policies, recipe):
                announce_disk(run, spec, "evaluate")
                open_runner = partial(_open_runner, run, spec, instruction, residuals)
                with (
                    open_helpers(recipe, len(trials) * spec.max_steps, open_runner) as helpers,
                    open_station(recipe, spec, subscribers, watchdog) as station,
                ):
                    while trials:
                        _run_trials(station, policies, trials, helpers, recipe)
                        trials = _trials_to_run(policies, recipe)  # the operator may have withdrawn one
        results = _results(run, spec, policies, residuals.get("residual"))
        write_json(run.results, results)
        write_report(run, results, policies, spec)
    show_table(COLUMNS, rows(results))
    console.print(f"{verdict(results)}\nReport: {run.report}")


def _residuals(run: RunFolder) -> dict[str, Path]:
    """By their names in the results. Before `online` there may be none."""
    settings, kept, found = run.recipe.evaluate, kept_checkpoints(run), {}
    learned_from_demos = run.recipe.robot.uses_demos and not run.recipe.residual.pretrained
    if settings.demos_only and learned_from_demos and DEMOS_ONLY in kept:
        found["demos_only"] = kept[DEMOS_ONLY]
    if artifacts.has_residual(run) or not run.recipe.vla:
        found["residual"] = artifacts.residual_folder(run)
    if unknown := set(settings.checkpoints) - kept.keys():
        raise UserError(f"evaluate.checkpoints: there is no checkpoint {min(unknown)}. The run has {list(kept)}.")
    earlier = {f"after {count} episodes": kept[count] for count in settings.checkpoints}
    return found | earlier | artifacts.other_residuals(run.recipe)


@contextmanager
def _open_policies(
    run: RunFolder, spec: RobotSpec, instruction: str, residuals: dict[str, Path]
) -> Iterator[tuple[dict[str, PolicyTrials], Watchdog]]:
    evaluated = RunFolder(run.recipe.for_evaluation())
    with ExitStack() as stack:
        workers = stack.enter_context(open_workers(evaluated, spec, instruction, learn=False))
        policies = _policies(run, spec, instruction, workers.planner, residuals)
        if distilled := artifacts.with_distilled_vla(evaluated):
            planner = stack.enter_context(open_workers(distilled, spec, instruction, learn=False)).planner
            policies["distilled"] = _policies(run, spec, instruction, planner, {}, "distilled")["base"]
        yield policies, workers.watchdog


@contextmanager
def _open_runner(run: RunFolder, spec: RobotSpec, instruction: str, residuals: dict[str, Path]) -> Iterator[Runner]:
    """In a helper's process."""
    with (
        _open_policies(run, spec, instruction, residuals) as (policies, watchdog),
        open_station(run.recipe.for_evaluation(), spec, (), watchdog) as station,
    ):
        yield lambda trial: run_episode(station, policies[trial.policy].policy, "watch", trial.seed)


def _policies(
    run: RunFolder, spec: RobotSpec, instruction: str, planner: Planner, residuals: dict[str, Path], vla: str = "base"
) -> dict[str, PolicyTrials]:
    base, horizon, policies = planner.identity(), run.recipe.residual.horizon, {}
    if run.recipe.vla:
        store = trial_store(run, f"{vla}-{base[:12]}", spec, instruction, horizon)
        policies["base"] = PolicyTrials(PlanFollower(planner, spec.limits, horizon), store)
    by_hash: dict[str, PolicyTrials] = {}  # the same weights under two names are tried once
    for name, folder in residuals.items():
        residual, key = load_residual(folder), residual_hash(folder)[:12]
        require_base(residual, base)
        require_robot(residual, spec.layout, spec.limits, spec.reach)
        store = trial_store(run, f"residual-{key}", spec, instruction, residual.config.horizon)
        policy = PlanFollower(planner, spec.limits, residual.config.horizon, residual)
        policies[name] = by_hash.setdefault(key, PolicyTrials(policy, store))
    return policies


def _trials_to_run(policies: dict[str, PolicyTrials], recipe: Recipe) -> list[Trial]:
    names, trials = {policy: name for name, policy in policies.items()}, []
    for policy in names:
        policy.recount()
    for number in range(recipe.evaluate.trials):
        seed = derive_seed(recipe.seed, "evaluate", number)
        shuffled = random.Random(seed).sample(list(names), len(names))  # so that the operator cannot tell which it is
        trials += [Trial(names[policy], number, seed) for policy in shuffled if number not in policy.counted]
    return trials


def _run_trials(
    station: Station, policies: dict[str, PolicyTrials], trials: list[Trial], helpers: list[Worker], recipe: Recipe
) -> None:
    def run_here(trial: Trial) -> None:
        own, counts = policies[trial.policy], False
        while not counts:
            _, episode = record_episode(station, own.policy, "watch", trial.seed, own.store, trial=trial.number)
            counts = episode.counts_as_trial

    total = recipe.evaluate.trials * len(set(policies.values()))
    done = total - len(trials)
    with progress("evaluate", total, done) as update:
        for trial, episode in shared_trials(trials, run_here, helpers):
            if episode is not None:
                save_episode(station, policies[trial.policy].store, episode, {"trial": trial.number})
            update(done := done + 1, "trials")


def _demo_cost(run: RunFolder) -> dict[str, int] | None:
    """Every attempt counts, if they were recorded here."""
    lengths = [len(episode) for episode in EpisodeStore(run.recordings)]
    if not lengths and artifacts.has_demos(run):
        lengths = [len(episode) for episode in artifacts.open_demos(run).episodes]
    return {"episodes": len(lengths), "steps": sum(lengths)} if lengths else None


def _results(
    run: RunFolder, spec: RobotSpec, policies: dict[str, PolicyTrials], residual: Path | None
) -> dict[str, Any]:
    count = run.recipe.evaluate.trials
    trials = {name: policy.trials(count) for name, policy in policies.items()}
    scores = {name: score(trials[name], spec) | {"repeated": policies[name].repeats(count)} for name in trials}
    for name in trials:
        if name != "base" and "base" in trials:
            scores[name]["against_base"] = paired_test(trials["base"], trials[name])
    behind = training_behind(residual) if residual else {"episodes": 0, "updates": 0}
    if residual:
        scores["residual"]["hash"] = residual_hash(residual)
        if "demos_only" in trials:
            scores["residual"]["against_demos_only"] = paired_test(trials["demos_only"], trials["residual"])
    stats = OnlineStats(islice(EpisodeStore(run.episodes), behind["episodes"]))
    return {
        "version": RESULTS_VERSION,
        **{name: scores.pop(name) for name in ROWS if name in scores},
        "others": scores,
        "online": {
            "episodes": stats.episodes,
            "steps": stats.steps,
            "operator_steps": stats.operator_steps,
            "updates": behind["updates"],
        },
        "demos": _demo_cost(run),
    }
