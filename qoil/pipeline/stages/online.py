"""`online`: the policy acts, the operator takes over when it stalls, and the residual learns."""

from contextlib import closing
from functools import partial

from qoil.errors import OperatorQuit
from qoil.pipeline.artifacts import training_demos
from qoil.pipeline.console.page import Page
from qoil.pipeline.display import console, progress
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.history import kept_checkpoints
from qoil.pipeline.practice import practise
from qoil.pipeline.publish import BackgroundPush
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.report.maze_maps import learned_pictures
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.sim.maze import PLAN
from qoil.pipeline.station import open_station
from qoil.pipeline.tally import Tally
from qoil.pipeline.workers import open_workers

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
            with (
                open_station(run.recipe, spec, page, workers.check) as station,
                progress("online", run.recipe.online.steps, tally.steps) as update,
            ):
                for steps in practise(run, station, workers, tally, run.recipe.online.steps):
                    pushing.offer(max(kept_checkpoints(run).values(), default=None))
                    update(steps, str(tally))
        workers.training.finish()
        pushing.offer(run.residual)


def _set_up_page(page: Page, run: RunFolder, tally: Tally) -> None:
    page.begin("online", run.recipe, tally)
    if isinstance(run.recipe.robot, MazeSettings):
        page.pictures = partial(learned_pictures, run)
        page.facts |= {"mazeCells": len(PLAN), "methods": MAZE_METHODS, "method": run.recipe.online.method}
