"""`online`: the policy acts, the operator takes over when it stalls, and the residual learns."""

from contextlib import closing
from functools import partial

from torch.utils.tensorboard import SummaryWriter

from qoil.errors import OperatorQuit
from qoil.pipeline.artifacts import open_residual, training_demos
from qoil.pipeline.console.page import Page
from qoil.pipeline.display import console, progress
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.history import kept_checkpoints
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.loop import run_episode, save_episode
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.publish import BackgroundPush
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.report.maze_maps import learned_pictures
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.sim.maze import PLAN
from qoil.pipeline.station import open_station
from qoil.pipeline.tally import Tally
from qoil.pipeline.workers import Workers, open_workers
from qoil.seeds import derive_seed

MAZE_METHODS = ("qoil", "one-critic", "hil")


def online(run: RunFolder, page: Page | None = None) -> None:
    """On the maze's console, picking another method goes on in a run folder of that method's own."""
    current = run
    while True:
        try:
            return _train(current, page)
        except OperatorQuit:
            if not page or not page.chosen_method:
                raise
            current, page.chosen_method = run.with_method(page.chosen_method), None
            current.refuse_changes()
            console.print(f"Now training {current.recipe.online.method} in {current.root}.")


def _train(run: RunFolder, page: Page | None) -> None:
    spec = robot_spec_for_demos(run.recipe, training_demos(run))
    with run.writing(), closing(BackgroundPush(run)) as pushing, open_workers(run, spec) as workers:
        tally = Tally(EpisodeStore(run.episodes))
        if page:
            _set_up_page(page, run, tally)
        workers.training.learn(tally.episodes)
        if tally.steps < run.recipe.online.steps:
            _run_episodes(run, spec, workers, tally, pushing, page)
        workers.training.finish()
        pushing.offer(run.residual)


def _run_episodes(
    run: RunFolder, spec: RobotSpec, workers: Workers, tally: Tally, pushing: BackgroundPush, page: Page | None
) -> None:
    recipe, episodes = run.recipe, EpisodeStore(run.episodes)
    policy = PlanFollower(workers.planner, spec.limits, recipe.residual.horizon, None, spec.noise, spec.noise_memory)
    with (
        SummaryWriter(run.logs / "online") as log,
        open_station(recipe, spec, page, workers.check) as station,
        progress("online", recipe.online.steps, tally.steps) as update,
    ):
        while tally.steps < recipe.online.steps:
            policy.residual = open_residual(run)  # weights change between episodes only
            episode = run_episode(station, policy, "assist", derive_seed(recipe.seed, "online", tally.episodes))
            save_episode(station, episodes, tally.episodes, episode)
            tally.add(episode)
            workers.training.learn(tally.episodes)
            pushing.offer(max(kept_checkpoints(run).values(), default=None))
            _log(log, episode, tally)
            update(tally.steps, str(tally))


def _set_up_page(page: Page, run: RunFolder, tally: Tally) -> None:
    page.begin("online", run.recipe, tally)
    if isinstance(run.recipe.robot, MazeSettings):
        page.pictures = partial(learned_pictures, run)
        page.facts |= {"mazeCells": len(PLAN), "methods": MAZE_METHODS, "method": run.recipe.online.method}


def _log(log: SummaryWriter, episode: Episode, tally: Tally) -> None:
    metrics = {
        "unassisted_success": tally.unassisted_success,
        "takeover_share": tally.takeover_share,
        "operator_steps": tally.operator_steps,
        "episode_success": episode.succeeded,
        "episode_steps": len(episode),
    }
    for name, value in metrics.items():
        log.add_scalar(f"online/{name}", value, tally.steps)
