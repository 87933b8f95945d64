"""Any LeRobot env, with its own seeds, resets, success and time limit."""

from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from lerobot.envs import EnvConfig, make_task_env
from lerobot.utils.constants import OBS_STATE
from lerobot.utils.import_utils import register_third_party_plugins

from qoil.common.errors import UserError
from qoil.common.layout import Image, Layout, Vector
from qoil.pipeline.episode import Outcome
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.lerobot_configs import decode_config
from qoil.pipeline.recipe.sim import EnvSettings
from qoil.pipeline.sim.envs.spec import STAGES, env_spec
from qoil.pipeline.sim.scoring import Scored
from qoil.pipeline.sim.simulator import Simulator
from qoil.vla.data.dataset import camera_name


class EnvTask(Scored):
    stages = STAGES

    def __init__(self, env: Any) -> None:
        self._env = env
        self.best_reward = 0.0

    def stage(self) -> int:
        return int(self._env.latest.is_success[0])

    def progress(self) -> float:
        return self.best_reward

    def ending(self) -> Outcome | None:
        latest = self._env.latest
        if latest.terminated[0]:
            return "failure"
        return "timeout" if latest.truncated[0] else None


class LeRobotEnv(Simulator):
    task: EnvTask

    def __init__(self, settings: EnvSettings, spec: RobotSpec | None = None) -> None:
        super().__init__(settings, spec)
        self._env = _make(settings)
        self.task = EnvTask(self._env)

    @staticmethod
    def describe(settings: EnvSettings, expected: Layout | None = None) -> RobotSpec:
        with closing(_make(settings)) as env:
            first, _ = env.reset(seed=0)
            described, instruction, bounds = env.descriptor, env.latest.task[0], _declared_bounds(env)
        features = {feature.name: feature for feature in described.features}
        if OBS_STATE not in features:
            raise UserError("robot.env: the residual needs the robot's own state. Set obs_type to pixels_agent_pos.")
        cameras = {camera_name(key): feature.shape[:2] for key, feature in features.items() if feature.kind == "rgb"}
        layout = Layout(features[OBS_STATE].names, described.action_feature.names, cameras, round(described.fps))
        positions, size = described.control_mode != "delta", len(layout.action)
        if positions and len(layout.state) < size:
            raise UserError(f"robot.env: it takes {size} position targets, and reports only {len(layout.state)}.")
        spec = env_spec(settings, layout, expected, bounds, positions, described.max_episode_steps, instruction)
        start = first[OBS_STATE][0, :size]
        if positions and (start != start.clip(spec.limits.low, spec.limits.high)).any():
            raise UserError("This env starts outside its own range of actions. Set robot.range to [low, high].")
        return spec

    def _start(self, seed: int) -> None:
        self._env.reset(seed=seed % 2**32)
        self.task.best_reward = 0.0

    def _sense(self) -> tuple[Vector, dict[str, Image]]:
        seen = {camera_name(key): batch[0] for key, batch in self._env.latest.obs.items()}
        return seen[OBS_STATE], {name: seen[name] for name in self.spec.layout.cameras}

    def _step(self, command: Vector) -> None:
        _, reward, *_ = self._env.step(command[None])
        self.task.best_reward = max(self.task.best_reward, float(reward[0]))

    def close(self) -> None:
        self._env.close()


def _make(settings: EnvSettings) -> Any:
    register_third_party_plugins()
    config = decode_config(EnvConfig, settings.env, "robot.env")
    try:
        return make_task_env(config)
    except (ImportError, NotImplementedError, RuntimeError, ValueError, gymnasium.error.Error) as error:
        raise UserError(f"robot.env: {error}") from None


def _declared_bounds(env: Any) -> tuple[Any, Any]:
    """LeRobot's own description leaves them out. An env on a server has none to read."""
    for inner in getattr(env, "_envs", []):
        space = getattr(inner, "single_action_space", inner.action_space)
        return space.low, space.high
    return -np.inf, np.inf
