"""Learns from a run's demos and then from its episodes, one at a time, and keeps the checkpoints."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Protocol

import torch
from lerobot.utils.constants import OBS_STATE

from qoil.common.errors import UserError
from qoil.common.hardware import best_device
from qoil.common.seeds import derive_seed
from qoil.common.storage import atomic
from qoil.common.weights import read_tensors, write_tensors
from qoil.pipeline.control.planner import Base
from qoil.pipeline.display import console, counted, progress, waiting_for
from qoil.pipeline.episode import EpisodeStore, Outcome
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.run import history
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.history import DEMOS_ONLY, LEARNER, LEARNER_VERSION
from qoil.pipeline.run.metrics import MetricLog
from qoil.pipeline.training.detector import DetectorTraining
from qoil.pipeline.training.experience import demo_trajectory, episode_trajectory, require_fit
from qoil.pipeline.training.features import Features, Tensors
from qoil.pipeline.training.lineage import Lineage, link
from qoil.residual.checkpoint import load_residual, require_base, require_robot, save_residual
from qoil.residual.config import ResidualConfig
from qoil.residual.files import find_residual
from qoil.residual.network import Residual
from qoil.rl.learner import Learner
from qoil.vla.data.demos import Demos

JOINT_GAIN = 0.25  # a joint's reach must cover the rare large correction, so the usual one is far smaller


class Training(Protocol):
    """The loop's view of learning. New weights appear in the run folder."""

    def learn(self) -> None:
        """The run holds a new episode."""

    def finish(self) -> None:
        """Return once every episode has been learned from."""


class Trainer:
    """Learns at once, in this process. It starts by catching up with the run's episodes and settings."""

    def __init__(self, run: RunFolder, spec: RobotSpec, base: Base, demos: Demos | None) -> None:
        self._run, self._spec, self.base, self._demos = run, spec, base, demos
        recipe, self._episodes = run.recipe, EpisodeStore(run.episodes)
        self._settings = recipe.online.for_task(spec.max_steps, spec.layout)
        stride = self._settings.feature_stride
        self._features = Features(run.features, base, recipe.residual.horizon, recipe.plan_delay, stride)
        self._log = MetricLog(run, "learner")
        self._catch_up()
        self._features.remove_unused()

    def learn(self) -> None:
        corrected = self._episodes.corrected
        if any(corrected.get(index, verdict) != verdict for index, verdict in self._verdicts.items()):
            self._catch_up()
        for index in self._episodes.indices()[self._learned :]:
            self._learn_from(index)

    def finish(self) -> None:
        self.learn()  # a verdict may have been mended since
        self._log.close()

    def _catch_up(self) -> None:
        self._lineage = Lineage(self._run, self._spec, self.base.identity, self.base.instruction, self._demos)
        self._verdicts: dict[int, Outcome] = {}  # of the episodes read so far
        self._learned = self._steps = 0
        self._lags: list[int] = []  # how late plans usually were in each of them
        self._chain = ""
        self._start_from(self._usable_checkpoint())
        if (total := len(self._episodes)) > self._learned:
            with progress("learn", total, self._learned) as update:
                for index in self._episodes.indices()[self._learned :]:
                    self._learn_from(index)
                    update(self._learned, "episodes")

    def _usable_checkpoint(self) -> Path | None:
        """The latest one that follows from the run as it now is. It clears away those that do not, and says why."""
        run, usable, objections = self._run, [], {}
        for folder in filter(Path.exists, [run.residual, *reversed(history.kept_checkpoints(run).values())]):
            if objection := self._lineage.objection(folder):
                objections[folder] = objection
            else:
                usable.append(folder)
        if objections:
            place = history.supersede(run, list(objections))
            if run.residual in objections:
                console.print(f"Learning again from the stored episodes, since {objections[run.residual]}.")
            console.print(f"The checkpoints that this replaces are kept in {place}.")
        return next(iter(usable), None)

    def _start_from(self, checkpoint: Path | None) -> None:
        state, facts = read_tensors(checkpoint / LEARNER, LEARNER_VERSION) if checkpoint else (None, {})
        if not state or not history.checkpoint_folder(self._run, DEMOS_ONLY).exists():
            self._learn_from_demos()
        if checkpoint and state:
            self._new_learner(load_residual(checkpoint), state)
            for index in self._episodes.indices()[: facts["episodes"]]:
                self._read(index)
        if checkpoint != self._run.residual:
            self._run.forget_results()
        self._save(self._run.residual, behind=facts.get("behind", 0))
        self._keep_if_due()

    def _learn_from_demos(self) -> None:
        """It costs the operator nothing. A pretrained residual has done it already."""
        pretrained = self._run.recipe.residual.pretrained
        self._new_learner(self._pretrained_residual(pretrained) if pretrained else self._new_residual())
        if self._demos and not pretrained:
            with waiting_for("Learning from the demos"):
                self._train(self._settings.demo_updates)
        with atomic(history.checkpoint_folder(self._run, DEMOS_ONLY)) as draft:
            self._save(draft, behind=0)

    def _new_learner(self, residual: Residual, state: Tensors | None = None) -> None:
        torch.manual_seed(derive_seed(self._run.recipe.seed, "critics"))
        self.learner = Learner(residual, self._settings, best_device())
        if state:
            self.learner.load_state_dict(state)
        self._inputs = copy.deepcopy(self.learner.residual).cpu()  # for its fixed compression of features
        self._detector = None
        if self._run.recipe.detector != "off":
            self._detector = DetectorTraining(self._inputs, len(self._spec.stages), self._spec.layout.fps)
        if demos := self._demos:
            stage_reward, delay = self._settings.stage_reward, self._run.recipe.plan_delay
            for rows in counted("read", demos.episodes, "demos"):
                features, colours, base = self._features.of_demo(demos, rows, self._inputs)
                assert base is not None
                self.learner.add(demo_trajectory(demos, rows, self._spec, stage_reward, features, base, delay))
                if self._detector:
                    self._detector.add_demo(features, colours, demos.state[rows])

    def _pretrained_residual(self, source: str) -> Residual:
        residual = load_residual(find_residual(source, "residual.pretrained"))
        require_base(residual, self.base.identity)
        require_robot(residual, self._spec.layout, self._spec.limits, self._spec.reach)
        if residual.config.horizon != (horizon := self._run.recipe.residual.horizon):
            raise UserError(f"The residual's horizon is {residual.config.horizon}, and residual.horizon is {horizon}.")
        return residual

    def _new_residual(self) -> Residual:
        """Its input scaling is fitted to the demos."""
        demos, components = self._demos, self._run.recipe.residual.components

        def fit() -> Tensors:
            assert demos
            features, state = self._features.sample_of_demos(demos), demos.statistics()[OBS_STATE]
            residual = self._empty_residual(features.shape[1], min(components, *features.shape))
            residual.fit_inputs(features, state["mean"], state["std"])
            residual.whiten_state(demos.state)
            return {name: residual.get_buffer(name) for name in Residual.INPUT_SCALING}

        scaling = self._features.cached(fit, demos.identity, components) if demos else {}
        residual = self._empty_residual(*(scaling["feature_basis"].shape if scaling else (0, 0)))
        residual.load_state_dict(scaling, strict=False)
        return residual

    def _empty_residual(self, image_features: int, components: int) -> Residual:
        recipe, spec, settings = self._run.recipe, self._spec, self._run.recipe.residual
        torch.manual_seed(derive_seed(self._run.recipe.seed, "residual"))
        sizes = settings.horizon, settings.width, settings.depth, image_features, components
        base = self.base.instruction, self.base.identity, None if recipe.on_the_clock else recipe.plan_delay
        joints = [absolute and index not in spec.grips for index, absolute in enumerate(spec.limits.absolute)]
        measured_at = tuple(spec.layout.measured_at(index) if joint else None for index, joint in enumerate(joints))
        gain = tuple(JOINT_GAIN if joint else 1.0 for joint in joints)
        return Residual(ResidualConfig(spec.layout, spec.limits, spec.reach, *sizes, *base, measured_at, gain))

    def _learn_from(self, index: int) -> None:
        steps_before, rate = self._steps, self._settings.updates_per_step
        self._read(index)
        self._train(int(rate * self._steps) - int(rate * steps_before))
        self._run.forget_results()
        self._save(self._run.residual, behind=self._learned)
        self._keep_if_due()

    def _read(self, index: int) -> None:
        episode = self._episodes.read(index, frames=False)
        if episode.outcome != "discarded":
            require_fit(episode, self._spec.layout, self.base.instruction, self._episodes.path(index))
            with_frames = partial(self._episodes.read, index)
            features, colours, base = self._features.of_episode(with_frames, episode, self._inputs)
            stage_reward, delay = self._settings.stage_reward, self._run.recipe.plan_delay
            self.learner.add(episode_trajectory(episode, self._spec, stage_reward, features, base, delay))
            self._steps += len(episode)
            self._lags.append(median_low(episode.lag.tolist()) if base is None else delay)
            if self._detector:
                overruled = {"judge": "operator"} if index in self._episodes.corrected else {}
                self._detector.add(replace(episode, setup=episode.setup | overruled), features, colours)
        self._verdicts[index] = episode.outcome
        self._learned, self._chain = self._learned + 1, link(self._chain, episode)

    def _train(self, updates: int) -> None:
        metrics = self.learner.train(updates, derive_seed(self._run.recipe.seed, "updates", self._learned))
        if not self.learner.is_finite():
            raise UserError(
                f"The learner diverged after {self._learned} episodes, and its last good weights are kept. "
                "Lower online.lr and run this again: it will learn afresh from the stored episodes."
            )
        self._log.add(metrics, self._steps)

    def _save(self, folder: Path, behind: int) -> None:
        """`behind` is how many episodes are behind the weights, which after a rollback is fewer than were read."""
        facts = {"episodes": self._learned, "behind": behind, "chain": self._chain, "made_from": self._lineage.inputs}
        write_tensors(folder / LEARNER, self.learner.state_dict(), LEARNER_VERSION, **facts)
        if self._detector:
            self._detector.save(folder)
        if lags := self._lags[:behind]:
            self.learner.acting.usual_lag = median_low(lags)
        save_residual(self.learner.acting, folder, episodes=behind, updates=self.learner.updates)

    def _keep_if_due(self) -> None:
        if self._learned % self._settings.keep_every == 0:
            history.keep_checkpoint(self._run, self._learned)
