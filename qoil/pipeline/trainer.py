"""Learns from a run's episodes, one at a time, and keeps the checkpoints."""

import copy
from typing import Protocol

import torch
from lerobot.utils.constants import OBS_STATE
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from qoil.hardware import best_device
from qoil.pipeline import experience
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.history import LEARNER, LEARNER_VERSION, keep_checkpoint
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.planner import Base
from qoil.pipeline.run_folder import RunFolder
from qoil.residual.checkpoint import find_residual, load_residual, require_base, require_robot, save_residual
from qoil.residual.network import Residual, ResidualConfig
from qoil.rl.learner import Learner
from qoil.seeds import derive_seed
from qoil.vla.demos import Demos
from qoil.weights import read_tensors, write_tensors

FEATURES_VERSION = 1


class Training(Protocol):
    """The loop's view of learning: hand over episodes. New weights appear in the run folder."""

    def learn(self, episodes: int) -> None:
        """The run now holds this many episodes."""

    def finish(self) -> None:
        """Return once every episode has been learned from."""


class Trainer:
    """Learns at once, in this process. Its state after an episode depends on the files alone."""

    def __init__(self, run: RunFolder, spec: RobotSpec, base: Base, demos: Demos | None) -> None:
        self._run, self._spec, self.base = run, spec, base
        self._settings = run.recipe.online
        self._episodes = EpisodeStore(run.episodes)
        self._state_file = run.residual / LEARNER
        self._demo_file = run.features / "demos.safetensors"

        torch.manual_seed(derive_seed(run.recipe.seed, "residual"))
        self._inputs = self._starting_residual(demos)
        torch.manual_seed(derive_seed(run.recipe.seed, "critics"))
        self.learner = Learner(copy.deepcopy(self._inputs), self._settings, best_device())
        if demos:
            along, _ = read_tensors(self._demo_file, FEATURES_VERSION)
            for demo in experience.demo_trajectories(demos, along["features"], along["base"], self._inputs):
                self.learner.replay.add(demo)

        self.learned = self._steps = 0
        if self._state_file.exists():
            state, facts = read_tensors(self._state_file, LEARNER_VERSION)
            self.learner.load_state_dict(state)
            for _ in range(facts["episodes"]):
                self._read_next_episode()
        self._log = SummaryWriter(run.logs / "learner")
        self._publish()

    def learn(self, episodes: int) -> None:
        while self.learned < episodes:
            steps_before = self._steps
            self._read_next_episode()
            rate = self._settings.updates_per_step
            updates = int(rate * self._steps) - int(rate * steps_before)
            metrics = self.learner.train(updates, derive_seed(self._run.recipe.seed, "updates", self.learned))
            for name, value in metrics.items():
                self._log.add_scalar(f"learner/{name}", value, self._steps)
            write_tensors(self._state_file, self.learner.state_dict(), LEARNER_VERSION, episodes=self.learned)
            self._publish()
            if self.learned % self._settings.keep_every == 0:
                keep_checkpoint(self._run, self.learned)

    def finish(self) -> None:
        self._log.close()

    def _publish(self) -> None:
        save_residual(self.learner.acting, self._run.residual, episodes=self.learned, updates=self.learner.updates)

    def _starting_residual(self, demos: Demos | None) -> Residual:
        """The run's own residual, a pretrained one, or a new one whose input scaling is fitted to the demos."""
        settings, residual = self._run.recipe.residual, None
        if len(self._episodes):
            residual = load_residual(self._run.residual)
        else:  # nothing has been learned, so settings may have changed since a false start
            self._demo_file.unlink(missing_ok=True)
            if settings.pretrained:
                residual = load_residual(find_residual(settings.pretrained, "residual.pretrained"))
        if residual:
            require_base(residual, self.base.identity)
            require_robot(residual, self._spec.layout, self._spec.limits, settings.horizon)
        if residual and (not demos or self._demo_file.exists()):
            return residual
        if not demos:
            return self._new_residual(torch.zeros(0, 0), None)
        features, base = experience.plan_along_demos(demos, self.base, settings.horizon, self._run.recipe.seed)
        residual = residual or self._new_residual(features, demos)
        write_tensors(self._demo_file, {"features": residual.compress(features), "base": base}, FEATURES_VERSION)
        return residual

    def _new_residual(self, features: Tensor, demos: Demos | None) -> Residual:
        settings = self._run.recipe.residual
        config = ResidualConfig(
            layout=self._spec.layout,
            limits=self._spec.limits,
            reach=self._spec.reach,
            horizon=settings.horizon,
            width=settings.width,
            depth=settings.depth,
            image_features=features.shape[1],
            components=min(settings.components, *features.shape),
            instruction=self.base.instruction,
            base=self.base.identity,
        )
        residual = Residual(config)
        if demos:
            state = demos.statistics()[OBS_STATE]
            residual.fit_inputs(features, state["mean"], state["std"])
            if self._settings.whiten:
                residual.whiten_state(demos.state)
        return residual

    def _read_next_episode(self) -> None:
        episode = self._episodes.read(self.learned, frames=False)
        if episode.outcome != "discarded":
            features, stages = self._features(self.learned), len(self._spec.stages)
            self.learner.replay.add(
                experience.episode_trajectory(episode, features, stages, self._settings.stage_reward)
            )
            self._steps += len(episode)
        self.learned += 1

    def _features(self, index: int) -> Tensor:
        path = self._run.features / self._episodes.path(index).name
        if not path.exists():
            features = experience.episode_features(self._episodes.read(index), self.base, self._settings.feature_stride)
            write_tensors(path, {"features": self._inputs.compress(features)}, FEATURES_VERSION)
        return read_tensors(path, FEATURES_VERSION)[0]["features"]
