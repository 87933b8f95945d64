import numpy as np
import pytest
import torch

from qoil.common.layout import Layout
from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.planner import Plan
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.interfaces import Decision, Observation, RobotSpec, Station
from qoil.pipeline.training.experience import episode_trajectory, plan_ages
from qoil.residual.limiter import Limiter
from qoil.residual.limits import Limits
from qoil.rl.replay import Replay
from tests.helpers import CPU, small_residual

HORIZON, OPERATOR = 4, -7.0
LIMITS = Limits((-5.0,), (1e6,), (False,))


class Counter:
    """A robot whose state counts every step that it has ever taken."""

    spec = RobotSpec(Layout(("steps",), ("move",), {}, 20), LIMITS, (1.0,), (0.0,), 0.0, ("done",), max_steps=14)
    steps = 1

    def reset(self, seed):
        self.limiter = Limiter(LIMITS, np.zeros(1))

    def observe(self):
        return Observation(np.float32([self.steps]), {}, self.limiter.command, self.limiter.velocity)

    def send(self, action):
        self.steps += 1
        return self.limiter.limit(action)

    def wait(self):
        self.steps += 1

    def stop(self):
        pass


class Stamper:
    """A planner whose action 1203 is step 3 of the plan made at robot step 12."""

    def __init__(self, delay=0):
        self.delay = delay

    def ask(self, observation, seed):
        self.plan, self.wait = (
            Plan(
                np.float32(100 * observation.state + np.arange(12))[:, None], np.zeros(1, np.float32), observation.state
            ),
            self.delay,
        )

    def take(self):
        self.wait -= 1
        return self.plan if self.wait < 0 else None


class Script:
    def __init__(self, takeover=(), pause=(), success_at=None):
        self.takeover, self.pause, self.success_at = takeover, pause, success_at

    def begin(self, seed, role):
        self.tick = -1

    def decide(self, observation):
        self.tick += 1
        outcome = "success" if self.tick == self.success_at else None
        return Decision(
            np.array([self.tick in self.takeover]), np.float32([OPERATOR]), 0, outcome, self.tick in self.pause
        )


def play(script, delay=0, episodes=1):
    station, policy = Station(Counter(), script, StepClock(20)), PlanFollower(Stamper(delay), LIMITS, HORIZON)
    return [run_episode(station, policy, "assist", seed) for seed in range(episodes)][-1]


def test_no_action_from_the_last_episodes_plan_is_sent():
    assert play(Script(success_at=2), episodes=2).action.ravel().tolist() == [300, 301]


def test_a_late_plan_is_joined_where_it_has_got_to():
    episode = play(Script(success_at=8), delay=2)
    assert episode.action.ravel().tolist() == [0, 0, 102, 103, 104, 105, 502, 503]
    assert episode.lag[2:].tolist() == [2] * 7
    assert episode.age[2:].tolist() == plan_ages(9, HORIZON, delay=2)[2:].tolist() == [2, 3, 4, 5, 2, 3, 4]


@pytest.mark.parametrize(("delay", "hold_back", "lag"), [(0, True, 2), (1, True, 2), (3, True, 3), (0, False, 0)])
def test_a_plan_is_never_fresher_than_those_that_the_residual_learned_from(delay, hold_back, lag):
    residual = small_residual(states=1, actions=1, horizon=HORIZON, features=1, limits=LIMITS)
    residual.usual_lag = 2
    station, policy = (
        Station(Counter(), Script(), StepClock(20)),
        PlanFollower(Stamper(delay), LIMITS, HORIZON, residual, hold_back=hold_back),
    )
    np.testing.assert_array_equal(run_episode(station, policy, "watch", 0).action, play(Script(), delay=lag).action)


def test_after_a_hand_back_the_plan_in_flight_is_dropped():
    episode = play(Script(takeover=range(3, 5), success_at=9), delay=2)
    assert episode.action.ravel().tolist() == [0, 0, 102, -5, -5, 0, 0, 602, 603]


def test_a_pause_is_not_recorded_and_drops_the_plan():
    assert play(Script(pause=range(2, 5), success_at=7)).action.ravel().tolist() == [100, 101, 600, 601]


def test_a_takeover_stores_the_limited_action_beside_the_proposal():
    episode = play(Script(takeover=range(2, 7)))
    assert np.flatnonzero(episode.takeover).tolist() == [2, 3, 4, 5, 6]
    assert episode.action[2:7].ravel().tolist() == [-5] * 5
    assert episode.proposal[2:7].ravel().tolist() == [102, 103, 500, 501, 502]


@pytest.mark.parametrize(("script", "bootstrap", "reward"), [(Script(), 0.9, 0), (Script(success_at=14), 0, 1)])
def test_a_time_out_bootstraps_from_the_true_last_observation(script, bootstrap, reward):
    replay = Replay(HORIZON, CPU)
    replay.add(episode_trajectory(play(script), Counter.spec, 0, torch.zeros(15, 1)), 0.9)
    _, window, after = replay[torch.tensor([13])]
    assert (after.state.item(), after.base[0, 0].item()) == (15, 1302)
    assert (window.bootstrap.item(), window.reward.item()) == (pytest.approx(bootstrap), reward)
