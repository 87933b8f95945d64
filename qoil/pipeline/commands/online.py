"""`online`: the policy acts, the operator takes over when it stalls, and the residual learns."""

from contextlib import closing

from qoil.pipeline.commands._shared import open_task, open_workers
from qoil.pipeline.display import progress
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.interfaces import Subscribers
from qoil.pipeline.publish import BackgroundPush
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.history import kept_checkpoints
from qoil.pipeline.run.resources import announce_disk
from qoil.pipeline.station import open_station
from qoil.pipeline.training.rollouts import online_rollouts


def online(run: RunFolder, subscribers: Subscribers = ()) -> None:
    spec, instruction, _ = open_task(run)
    with (
        run.writing(),
        closing(BackgroundPush(run)) as pushing,
        open_workers(run, spec, instruction, learn=True) as workers,
    ):
        assert workers.training
        announce_disk(run, spec, "online")
        stats = OnlineStats(EpisodeStore(run.episodes))
        if stats.steps < run.recipe.online.steps:
            with (
                open_station(run.recipe, spec, subscribers, workers.watchdog) as station,
                progress("online", run.recipe.online.steps, stats.steps) as update,
            ):
                for steps in online_rollouts(run, station, workers, stats, run.recipe.online.steps):
                    pushing.offer(max(kept_checkpoints(run).values()))
                    update(steps, str(stats))
        workers.training.finish()
        pushing.offer(run.residual)
