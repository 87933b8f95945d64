"""Online episodes: the policy acts with help at hand, and each episode is saved and learned from."""

from collections.abc import Iterator

from torch.utils.tensorboard import SummaryWriter

from qoil.pipeline.artifacts import open_residual
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.loop import Station, run_episode, save_episode
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.tally import Tally
from qoil.pipeline.workers import Workers
from qoil.seeds import derive_seed


def practise(run: RunFolder, station: Station, workers: Workers, tally: Tally, steps: int) -> Iterator[int]:
    """Go on until the run has `steps` steps, yielding the count after each episode."""
    recipe, spec, episodes = run.recipe, station.robot.spec, EpisodeStore(run.episodes)
    policy = PlanFollower(workers.planner, spec.limits, recipe.residual.horizon, None, spec.noise, spec.noise_memory)
    with SummaryWriter(run.logs / "online") as log:
        while tally.steps < steps:
            policy.residual = open_residual(run)  # weights change between episodes only
            episode = run_episode(station, policy, "assist", derive_seed(recipe.seed, "online", tally.episodes))
            save_episode(station, episodes, tally.episodes, episode)
            tally.add(episode)
            workers.training.learn(tally.episodes)
            _log(log, episode, tally)
            yield tally.steps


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
