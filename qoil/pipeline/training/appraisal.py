"""What a run's present critic and residual make of an episode."""

import numpy as np

from qoil.pipeline.episode import Episode
from qoil.pipeline.run.artifacts import open_base, open_learner
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.experience import episode_obs
from qoil.pipeline.training.features import Features
from qoil.rl.losses import task_target
from qoil.rl.methods import METHODS


class Appraisal:
    def __init__(self, run: RunFolder) -> None:
        recipe, self._learner = run.recipe, open_learner(run)
        config, self._delay = self._learner.acting.config, recipe.plan_delay
        base = open_base(run, config.layout, config.instruction)
        self._features = Features(run.features, base, config.horizon, self._delay, recipe.online.feature_stride)
        self._has_task_critic = task_target in METHODS[recipe.online.method].targets

    def along(self, episode: Episode, by_the_policy: bool) -> tuple[list[float] | None, list[float] | None]:
        """For each step: the task critic's value, and the correction that was made, as a share of the reach."""
        residual, value, size = self._learner.acting, None, None
        if self._has_task_critic:
            features, _, base = self._features.of_episode(lambda: episode, episode, residual)
            obs = episode_obs(episode, residual.config.limits, features, base, self._delay)
            value = self._learner.value(obs).tolist()
        if by_the_policy:
            shares = np.abs(episode.proposal - episode.base[:-1, 0]) / np.maximum(residual.config.reach, 1e-9)
            size = shares.max(1).clip(max=1).tolist()
        return value, size
