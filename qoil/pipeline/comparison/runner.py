"""Trains and evaluates the runs of a comparison, on local processes or on a Ray cluster."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec

import torch

from qoil.errors import UserError
from qoil.pipeline.artifacts import open_residual, training_demos
from qoil.pipeline.comparison.curve import Curve, Point
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.loop import Station, run_episode
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.practice import practise
from qoil.pipeline.recipe.schema import CompareSettings, Recipe
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.station import open_station
from qoil.pipeline.tally import Tally
from qoil.pipeline.workers import exit_with_parent, open_workers
from qoil.seeds import derive_seed


def finish_runs(recipes: Sequence[Recipe], settings: CompareSettings) -> Iterator[None]:
    """Yields as each one finishes."""
    if recipes:
        yield from _on_ray(recipes, settings.ray) if settings.ray else _on_processes(recipes, settings.workers)


def trace_curve(recipe: Recipe) -> None:
    torch.set_num_threads(1)  # so that the result does not depend on the machine's cores
    run = RunFolder(recipe)
    spec = robot_spec_for_demos(recipe, training_demos(run))
    with run.writing(), open_workers(run, spec) as workers, open_station(recipe, spec) as station:
        curve, tally = Curve(recipe), Tally(EpisodeStore(run.episodes))
        workers.training.learn(tally.episodes)
        while (mark := curve.next_mark()) is not None:
            list(practise(run, station, workers, tally, mark))
            policy = PlanFollower(workers.planner, spec.limits, recipe.residual.horizon, open_residual(run))
            curve.add(Point(mark, tally.operator_steps, *_evaluate(station, policy, recipe)))
        workers.training.finish()


def _evaluate(station: Station, policy: PlanFollower, recipe: Recipe) -> tuple[int, int]:
    """Successes and trials. Where only the target matters, it stops once that is out of reach."""
    settings, successes = recipe.compare, 0
    for trial in range(settings.trials):
        if settings.stop_at_target and (settings.trials - trial + successes) / settings.trials < settings.target:
            return successes, trial
        successes += run_episode(station, policy, "watch", derive_seed(recipe.seed, "evaluate", trial)).succeeded
    return successes, settings.trials


def _on_processes(recipes: Sequence[Recipe], workers: int | None) -> Iterator[None]:
    count, others = min(workers or os.cpu_count() or 1, len(recipes)), set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), exit_with_parent) as pool:
        try:
            for future in as_completed([pool.submit(trace_curve, recipe) for recipe in recipes]):
                yield future.result()
        except BrokenProcessPool:
            raise UserError("A worker died. If memory is short, lower compare.workers and run this again.") from None
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()  # all that it writes is atomic


def _on_ray(recipes: Sequence[Recipe], address: str) -> Iterator[None]:
    if not find_spec("ray"):
        raise UserError("compare.ray needs Ray. Install qoil-pipeline with its extra `ray`.")
    import ray

    with ray.init(address, log_to_driver=False):
        remote = ray.remote(num_cpus=1)(trace_curve)
        pending = [remote.remote(recipe) for recipe in recipes]
        while pending:
            (done,), pending = ray.wait(pending)
            try:
                yield ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
