"""The default learner on a small position-controlled problem with rate limits, through the real loop."""

import numpy as np
import pytest
import torch

from qoil.common.layout import Layout
from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.planner import Plan
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.interfaces import RobotSpec, Station
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.sim.pam import Pam
from qoil.pipeline.sim.scoring import ScriptedTask
from qoil.pipeline.sim.simulator import Simulator
from qoil.pipeline.training.experience import episode_trajectory
from qoil.residual.config import ResidualConfig
from qoil.residual.limits import Limits
from qoil.residual.network import Residual
from qoil.rl.learner import Learner
from qoil.rl.settings import LearnerSettings
from tests.helpers import CPU

HORIZON = 4
LAYOUT = Layout(("a", "b", "goal_a", "goal_b"), ("a", "b"), {}, 20)
LIMITS = Limits((-90.0, -90.0), (90.0, 90.0), (True, True), (3.0, 3.0), (1.0, 1.0))
SPEC = RobotSpec(LAYOUT, LIMITS, (5.0, 5.0), (0.3, 0.3), 0.9, ("there",), max_steps=50)


class Joints(Simulator, ScriptedTask):
    """Two joints must come within a degree of their goal."""

    stages = SPEC.stages
    describe = staticmethod(lambda settings: SPEC)

    def _start(self, seed):
        self.pose, self.goal = np.zeros(2, np.float32), np.random.default_rng(seed).uniform(5, 20, 2)

    def _sense(self):
        return np.float32([*self.pose, *self.goal]), {}

    def _step(self, command):
        self.pose = command

    def stage(self):
        return int(np.abs(self.goal - self.pose).max() < 1)

    def steps_to_go(self):
        return np.abs(self.goal - self.pose).max()

    def expert(self):
        return self.goal


class Base:
    """It heads for the goal, but the second joint stops `error` degrees short."""

    def __init__(self, error):
        self.error = error

    def ask(self, observation, seed):
        pose, goal = observation.state[:2], observation.state[2:] - [0, self.error]
        reach = 2 * np.arange(1, 2 * HORIZON + 1)[:, None]
        actions = np.float32(pose + np.clip(goal - pose, -reach, reach))
        self.plan = Plan(actions, np.zeros(0, np.float32), observation.state)

    def take(self):
        return self.plan


def train(base, episodes, operator, updates=25, **settings):
    """Unassisted successes in 20 trials, before and after."""
    torch.manual_seed(0)
    residual = Residual(ResidualConfig(LAYOUT, LIMITS, SPEC.reach, HORIZON, 64, 2, 0, 0, "", "", measured_at=(0, 1)))
    residual.state_mean[:], residual.state_std[:] = 10, 6
    small = LearnerSettings(critic_width=32, batch_size=64, target_rate=0.02, **settings)
    learner, robot = Learner(residual, small.for_task(SPEC.max_steps, LAYOUT), CPU), Joints(None)
    station = Station(robot, Pam(robot, SPEC, operator), StepClock(20))

    def successes():
        policy = PlanFollower(base, LIMITS, HORIZON, learner.acting)
        return sum(run_episode(station, policy, "watch", 1000 + trial).succeeded for trial in range(20))

    before, exploring = successes(), PlanFollower(base, LIMITS, HORIZON, learner.acting, SPEC.noise, SPEC.noise_memory)
    for seed in range(episodes):
        episode = run_episode(station, exploring, "assist", seed)
        learner.add(episode_trajectory(episode, SPEC, 0, torch.zeros(len(episode) + 1, 0)))
        learner.train(updates, seed)
    return before, successes()


def test_a_residual_improves_its_base():
    before, after = train(Base(error=3), 30, PamSettings(window=4, delta=0.001))
    assert before == 0 and after >= 18


@pytest.mark.parametrize("method", ["qoil", "hil"])
def test_critics_that_have_seen_one_episode_leave_a_good_base_alone(method):
    before, after = train(Base(error=0), 1, PamSettings(), method=method, updates=400)
    assert before == 20 and after >= 19  # with the critics at full weight from the start, qoil scores 15
