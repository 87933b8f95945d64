"""Trains and evaluates the runs of a comparison, on local processes or on a Ray cluster."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from typing import Any

import torch

from qoil.common.errors import UserError
from qoil.common.garbage import collect_garbage_rarely
from qoil.common.hardware import fastest_exact_products
from qoil.common.seeds import derive_seed
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.evaluation.comparison.curve import Curve, Point
from qoil.pipeline.interfaces import Station
from qoil.pipeline.recipe.schema import CompareSettings, Recipe
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run.artifacts import instruction_for, open_residual, training_demos
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.station import open_station
from qoil.pipeline.training.processes import exit_with_parent, process_context
from qoil.pipeline.training.rollouts import online_rollouts
from qoil.pipeline.training.workers import local_workers


def finish_runs(recipes: Sequence[Recipe], settings: CompareSettings) -> Iterator[None]:
    """Yields as each one finishes."""
    if recipes:
        yield from _on_ray(recipes, settings.ray) if settings.ray else _on_processes(recipes, settings.workers)


@fastest_exact_products()
def trace_curve(recipe: Recipe) -> None:
    torch.set_num_threads(1)  # so that the result does not depend on the machine's cores
    run = RunFolder(recipe)
    console.quiet, demos = True, training_demos(run)
    spec, instruction = robot_spec_for_demos(recipe, demos), instruction_for(recipe, demos)
    with (
        run.writing(),
        local_workers(run, spec, instruction, learn=True) as workers,
        open_station(recipe, spec) as station,
    ):
        curve, stats = Curve(recipe), OnlineStats(EpisodeStore(run.episodes))
        while (mark := curve.next_mark()) is not None:
            list(online_rollouts(run, station, workers, stats, mark))
            policy = PlanFollower(workers.planner, spec.limits, recipe.residual.horizon, open_residual(run))
            curve.add(Point(mark, stats.operator_steps, *_evaluate(station, policy, recipe)))
        assert workers.training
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
    gpus, context = torch.cuda.device_count(), process_context()
    count = min(workers or (gpus if gpus and _holds_a_vla(recipes[0]) else os.cpu_count() or 1), len(recipes))
    others, started = set(multiprocessing.active_children()), context.Value("i", 0)
    with ProcessPoolExecutor(count, context, _start_worker, (started, gpus)) as pool:
        try:
            for future in as_completed([pool.submit(trace_curve, recipe) for recipe in recipes]):
                yield future.result()
        except BrokenProcessPool:
            raise UserError("A worker died. If memory is short, lower compare.workers and run this again.") from None
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()  # all that it writes is atomic


def _start_worker(started: Any, gpus: int) -> None:
    """The workers take the GPUs in turn."""
    exit_with_parent()
    collect_garbage_rarely()
    with started.get_lock():
        if gpus:
            torch.cuda.set_device(started.value % gpus)
        started.value += 1


def _holds_a_vla(recipe: Recipe) -> bool:
    return bool(recipe.vla and not recipe.vla.state_mlp)


def _on_ray(recipes: Sequence[Recipe], address: str) -> Iterator[None]:
    if not find_spec("ray"):
        raise UserError("compare.ray needs Ray. Install qoil-pipeline with its extra `ray`.")
    import ray

    with ray.init(address, log_to_driver=False):
        wants_gpu = _holds_a_vla(recipes[0]) and "GPU" in ray.cluster_resources()
        remote = ray.remote(num_cpus=1, num_gpus=int(wants_gpu))(trace_curve)
        pending = [remote.remote(recipe) for recipe in recipes]
        while pending:
            (done,), pending = ray.wait(pending)
            try:
                yield ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
