"""Online episodes: the policy acts with help at hand, and each episode is saved and learned from."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from qoil.common.seeds import derive_seed
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.interfaces import RobotSpec, Role, Station
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.metrics import MetricLog
from qoil.pipeline.training.workers import Workers
from qoil.residual.checkpoint import load_residual


def online_rollouts(
    run: RunFolder, station: Station, workers: Workers, stats: OnlineStats, steps: int
) -> Iterator[int]:
    """Go on until the run has `steps` steps, yielding the count after each episode."""
    recipe, spec, episodes = run.recipe, station.robot.spec, EpisodeStore(run.episodes)
    horizon = recipe.residual.horizon
    assert workers.training
    with closing(MetricLog(run, "online")) as log:
        while stats.steps < steps:
            index, residual = episodes.next_index(), load_residual(run.residual)  # weights change between episodes only
            hands_off = bool(recipe.hands_off_every) and (index + 1) % recipe.hands_off_every == 0
            role: Role = "watch" if hands_off else "assist"
            noise = 0 if hands_off else spec.noise
            # Plans are not held back here, so that the residual can get used to a faster computer.
            policy = PlanFollower(
                workers.planner, spec.limits, horizon, residual, noise, spec.noise_memory, hold_back=False
            )
            setup = {"base": residual.config.base, "instruction": residual.config.instruction, "hands_off": hands_off}
            _, episode = record_episode(
                station, policy, role, derive_seed(recipe.seed, "online", index), episodes, **setup
            )
            stats.add(episode)
            workers.training.learn()
            log.add(_metrics(episode, stats, spec), stats.steps)
            yield stats.steps


def _metrics(episode: Episode, stats: OnlineStats, spec: RobotSpec) -> dict[str, float]:
    metrics = {
        "unassisted_success": stats.unassisted_success,
        "takeover_share": stats.takeover_share,
        "operator_steps": stats.operator_steps,
        "episode_success": episode.succeeded,
        "episode_steps": len(episode),
    }
    won, tried = stats.hands_off
    if tried:
        metrics["hands_off_success"] = won / tried
    if episode.operator_steps:
        beyond = (np.abs(episode.action - episode.base[:-1, 0]) > np.array(spec.reach)) & episode.takeover
        metrics["takeovers_out_of_reach"] = beyond.any(1).sum() / episode.operator_steps
    return metrics
