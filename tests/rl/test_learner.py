import pytest
import torch

from qoil.residual.network import Situation
from qoil.rl.learner import Learner
from qoil.rl.replay import Trajectory
from qoil.rl.settings import LearnerSettings
from tests.helpers import CPU, small_residual

STATES, TAKEOVER, DISCOUNT, BONUS = 5, 2, 0.8, 0.3


def corridor(action=0.0):
    """Four steps to a reward of 1, whatever the action. The operator takes over on the third."""
    rest = torch.zeros(STATES, 1)
    situations = Situation(rest, torch.eye(STATES), rest[:, None], rest, rest)
    takeover = (torch.arange(4) == TAKEOVER)[:, None]
    return Trajectory(situations, action * takeover.float(), takeover, torch.tensor([0, 0, 0, 1.0]), True, True)


def learner_on(trajectory, **settings):
    torch.manual_seed(0)
    common = {"discount": DISCOUNT, "bonus": BONUS, "feature_noise": 0, "target_rate": 0.1, "lr": 1e-3}
    residual = small_residual(STATES, actions=1, horizon=1, features=1)
    learner = Learner(residual, LearnerSettings(critic_width=32, batch_size=32, **common | settings), CPU)
    learner.replay.add(trajectory)
    return learner


def values(learner):
    now, windows, _ = learner.replay[torch.arange(4)]
    every = learner.critics(learner.residual.encode(now), windows.action).detach()
    return every[learner.task].mean(0).tolist(), every[learner.optimistic].mean(0).tolist()


TRUE_VALUES = [DISCOUNT**3, DISCOUNT**2, DISCOUNT, 1]


def test_with_two_critics_the_bonus_stays_on_the_takeover():
    learner = learner_on(corridor(), critic_warmup=10_000)
    learner.train(500, seed=0)
    task, optimistic = values(learner)
    assert task == pytest.approx(TRUE_VALUES, abs=0.02)
    assert optimistic == pytest.approx([DISCOUNT**3, DISCOUNT**2, DISCOUNT + BONUS, 1], abs=0.02)


def test_with_one_critic_the_bonus_leaks_backward():
    learner = learner_on(corridor(), critic_warmup=10_000, method="one-critic")
    learner.train(500, seed=0)
    leaked = [BONUS * DISCOUNT**2, BONUS * DISCOUNT, BONUS, 0]
    assert values(learner)[1] == pytest.approx([a + b for a, b in zip(TRUE_VALUES, leaked, strict=True)], abs=0.02)


def test_the_policy_copies_the_takeover_and_keeps_what_worked_after_it():
    learner = learner_on(corridor(action=0.6), critic_warmup=0, bc_weight=10, anchor_weight=10)
    learner.train(300, seed=0)
    actions = learner.averaged(corridor().situations).ravel().tolist()
    assert actions[TAKEOVER : TAKEOVER + 2] == pytest.approx([0.6, 0], abs=0.05)


def test_the_policy_waits_for_the_critics():
    learner = learner_on(corridor(action=0.6), critic_warmup=20)
    learner.train(20, seed=0)
    assert not learner.averaged(corridor().situations).any()


def test_a_restored_learner_goes_on_identically():
    first, second = (learner_on(corridor(action=0.6), critic_warmup=5) for _ in range(2))
    first.train(10, seed=1)
    second.load_state_dict({name: tensor.clone() for name, tensor in first.state_dict().items()})
    assert first.train(10, seed=2) == second.train(10, seed=2)
