import math
from dataclasses import replace

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from qoil.pipeline.recipe.load import load_recipe
from qoil.residual.network import ResidualObs
from qoil.rl.learner import Learner
from qoil.rl.losses import sirius_weights
from qoil.rl.replay import Kind, Trajectory
from qoil.rl.settings import LearnerSettings
from qoil.rl.soft_actor import FIRST_LOG_STD, SoftActor
from tests.helpers import CPU, small_residual

STATES, TAKEOVER, DISCOUNT, BONUS = 5, 2, 0.8, 0.3


def corridor(action=0.0):
    """Four steps to a reward of 1, whatever the action. The operator takes over on the third."""
    rest = torch.zeros(STATES, 1)
    obs = ResidualObs(rest, torch.eye(STATES), rest[:, None], rest, rest, torch.eye(STATES))
    takeover = (torch.arange(4) == TAKEOVER)[:, None]
    return Trajectory(
        obs,
        action * takeover.float(),
        -action * takeover.float(),
        takeover,
        torch.tensor([0, 0, 0, 1.0]),
        True,
        True,
    )


def learner_on(trajectory, **settings):
    torch.manual_seed(0)
    common = {
        "discount": DISCOUNT,
        "bonus": BONUS,
        "feature_noise": 0,
        "target_rate": 0.1,
        "lr": 1e-3,
        "weight_decay": 0,
        "q_weight": 1,
        "q_ramp_episodes": 1,
    }
    residual = small_residual(STATES, actions=1, horizon=1, features=1)
    learner = Learner(residual, LearnerSettings(critic_width=32, batch_size=32, **common | settings), CPU)
    learner.add(trajectory)
    return learner


def values(learner):
    now, windows, _ = learner.replay[torch.arange(4)]
    every = learner.critics(learner.residual.encode(now), windows.action).detach()
    return every[learner.task].mean(0).tolist(), every[learner.optimistic].mean(0).tolist()


TRUE_VALUES = [DISCOUNT**3, DISCOUNT**2, DISCOUNT, 1]


def test_with_two_critics_the_bonus_stays_on_the_takeover():
    learner = learner_on(corridor(), q_weight=0)
    learner.train(500, seed=0)
    task, optimistic = values(learner)
    assert task == pytest.approx(TRUE_VALUES, abs=0.02)
    assert optimistic == pytest.approx([DISCOUNT**3, DISCOUNT**2, DISCOUNT + BONUS, 1], abs=0.02)


def test_with_one_critic_the_bonus_leaks_backward():
    learner = learner_on(corridor(), q_weight=0, method="one-critic")
    learner.train(500, seed=0)
    leaked = [BONUS * DISCOUNT**2, BONUS * DISCOUNT, BONUS, 0]
    assert values(learner)[1] == pytest.approx([a + b for a, b in zip(TRUE_VALUES, leaked, strict=True)], abs=0.02)


def test_the_policy_copies_the_takeover_and_keeps_what_worked_after_it():
    learner = learner_on(corridor(action=0.6), bc_weight=10, anchor_weight=10)
    learner.train(300, seed=0)
    actions = learner.acting(corridor().obs).ravel().tolist()
    assert actions[TAKEOVER : TAKEOVER + 2] == pytest.approx([0.6, 0], abs=0.05)


def test_a_restored_learner_goes_on_identically():
    first, second = (learner_on(corridor(action=0.6)) for _ in range(2))
    first.train(10, seed=1)
    second.load_state_dict({name: tensor.clone() for name, tensor in first.state_dict().items()})
    assert first.train(10, seed=2) == second.train(10, seed=2)


@pytest.mark.parametrize(
    ("method", "expected"),
    [("bc-rl", TRUE_VALUES), ("hil", TRUE_VALUES), ("rlif", [-DISCOUNT, -1, 0, 0])],
)
def test_what_a_baselines_critic_values(method, expected):
    learner = learner_on(corridor(), q_weight=0, method=method)
    learner.train(400, seed=0)
    assert values(learner)[1] == pytest.approx(expected, abs=0.03)


def test_pvp_prefers_the_operators_action_and_ignores_the_reward():
    learner = learner_on(corridor(action=0.6), q_weight=0, method="pvp")
    learner.train(400, seed=0)
    now, windows, _ = learner.replay[torch.arange(4)]
    overridden = learner.critics(learner.residual.encode(now), windows.proposal)[:, TAKEOVER]
    assert overridden.tolist() == pytest.approx([-1, -1], abs=0.05)
    taken, last = values(learner)[0][TAKEOVER:]
    assert taken > 0.8 and last == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(
    ("method", "takeovers", "demos", "robot"),
    [
        ("qoil", True, False, False),
        ("one-critic", True, False, False),
        ("bc-rl", True, False, False),
        ("qoil-no-bc", False, False, False),
        ("hil", False, False, False),
        ("hg-dagger", True, True, False),
        ("sirius", True, True, True),
    ],
)
def test_what_each_method_clones_as_published(method, takeovers, demos, robot):
    def clones(trajectory):
        learner = learner_on(trajectory, method=method, preset="published")
        learner.replay.online_episodes = 1  # before that, every method clones the demos
        batch = learner.replay[torch.arange(4)]
        return bool(learner.cloning_loss(batch, batch.obs.base)[0] > 0)

    alone = replace(corridor(), action=torch.full((4, 1), 0.5), takeover=torch.zeros(4, 1, dtype=torch.bool))
    assert (clones(corridor(0.5)), clones(replace(alone, demo=True)), clones(alone)) == (takeovers, demos, robot)


@pytest.mark.parametrize("method", ["hg-dagger", "sirius"])
def test_imitation_has_no_critic_and_no_warm_up(method):
    learner = learner_on(corridor(action=0.6), method=method)
    learner.train(200, seed=0)
    assert not any(weight.numel() for weight in learner.critics.parameters())
    assert learner.acting(corridor().obs)[TAKEOVER].item() == pytest.approx(0.6, abs=0.05)


def test_qoil_without_cloning_follows_the_bonus_to_the_operators_action():
    helped = corridor(action=0.6)
    learner = learner_on(helped, method="qoil-no-bc", anchor_weight=0)
    learner.add(replace(helped, action=-helped.action, takeover=torch.zeros_like(helped.takeover)))
    learner.train(400, seed=0)
    assert learner.acting(helped.obs)[TAKEOVER].item() > 0.4


def test_sirius_gives_each_kind_of_step_its_mass():
    counts = torch.tensor([600.0, 100, 100, 200])
    mass = dict(zip(Kind, (sirius_weights(counts) * counts / 1000).tolist(), strict=True))
    assert mass == pytest.approx({Kind.TAKEOVER: 0.5, Kind.BEFORE_TAKEOVER: 0.002, Kind.DEMO: 0.2, Kind.ROBOT: 0.298})


def test_the_preset_wins_over_a_recipe_and_gives_way_to_what_is_set_beside_it(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: lift\nonline: {anchor_weight: 5, bonus: 0.2}")
    online = load_recipe(str(tmp_path / "mine.yaml"), ["--online.demo_share=0.5", "--online.preset=published"]).online
    assert (online.anchor_weight, online.clone_demos, online.bonus, online.demo_share) == (0, False, 0.2, 0.5)


def test_the_soft_actors_log_probability_is_that_of_a_squashed_gaussian():
    actor, mean = SoftActor(3, 4, horizon=2), torch.randn(5, 2, 2)
    drawn, log_probability = actor.sample(torch.randn(5, 3), mean, torch.Generator().manual_seed(0))
    squashed = TransformedDistribution(Normal(mean, math.exp(FIRST_LOG_STD)), TanhTransform())
    torch.testing.assert_close(log_probability, squashed.log_prob(drawn.tanh()).sum((1, 2)), atol=1e-2, rtol=0)


def test_hil_finds_the_better_action_without_cloning_it():
    good, bad = (
        replace(corridor(), action=torch.full((4, 1), 0.6)),
        replace(corridor(), action=torch.full((4, 1), -0.6)),
    )
    learner = learner_on(good, method="hil", anchor_weight=0)
    learner.add(replace(bad, reward=torch.zeros(4), succeeded=False))
    learner.train(400, seed=0)
    assert learner.acting(good.obs)[3].item() > 0.3


@pytest.mark.parametrize(
    ("time_limit", "cameras", "weight"), [(100, 0, 1), (500, 0, 0.5), (500, 1, 0.15), (2500, 1, 0.1)]
)
def test_the_critics_weigh_less_in_a_long_task_and_with_cameras(time_limit, cameras, weight):
    layout = replace(small_residual().config.layout, cameras={"wrist": (64, 64)} if cameras else {})
    assert LearnerSettings().for_task(time_limit, layout).q_weight == weight
    assert LearnerSettings(q_weight=0.7).for_task(time_limit, layout).q_weight == 0.7
