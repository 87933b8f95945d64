"""`online`: the policy acts, the operator takes over when it stalls, and the residual learns."""

from contextlib import closing

from torch.utils.tensorboard import SummaryWriter

from qoil.pipeline.artifacts import open_demos, open_residual
from qoil.pipeline.display import progress
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.history import kept_checkpoints
from qoil.pipeline.loop import run_episode, save_episode
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.publish import BackgroundPush
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.station import open_station, robot_spec_for_demos
from qoil.pipeline.tally import Tally
from qoil.pipeline.workers import open_workers
from qoil.seeds import derive_seed


def online(run: RunFolder) -> None:
    recipe = run.recipe
    spec = robot_spec_for_demos(recipe, open_demos(run))
    with run.writing(), closing(BackgroundPush(run)) as pushing, open_workers(run, spec) as workers:
        episodes = EpisodeStore(run.episodes)
        tally = Tally(episodes)
        workers.training.learn(tally.episodes)
        if tally.steps < recipe.online.steps:
            policy = PlanFollower(
                workers.planner, spec.limits, recipe.residual.horizon, None, spec.noise, spec.noise_memory
            )
            with (
                SummaryWriter(run.logs / "online") as log,
                open_station(recipe, spec, workers.check) as station,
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
        workers.training.finish()
        pushing.offer(run.residual)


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
