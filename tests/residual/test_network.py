from dataclasses import replace

import pytest
import torch

from qoil.common.errors import UserError
from qoil.common.weights import read_tensors, write_tensors
from qoil.residual.checkpoint import load_residual, require_base, save_residual
from qoil.residual.files import VERSION, WEIGHTS, residual_hash
from qoil.residual.limits import Limits
from qoil.residual.network import Residual
from tests.helpers import random_obs, small_residual


@pytest.fixture
def trained():
    torch.manual_seed(0)
    residual = small_residual()
    for weight in residual.parameters():
        weight.data.normal_(0, 3)
    return residual


def test_an_untrained_residual_is_exactly_its_base():
    residual = small_residual()
    obs = random_obs(residual, 50)
    assert torch.equal(residual(obs), obs.base)


def test_corrections_stay_within_reach(trained):
    obs = random_obs(trained, 50)
    assert 0.9 < (trained(obs) - obs.base).abs().max() <= 1 + 1e-6


def test_its_inputs_do_not_give_away_how_a_joint_was_last_moving():
    limits = Limits((-90.0, 0.0), (90.0, 100.0), (True, True))  # a joint and a gripper
    residual = Residual(replace(small_residual(states=3, limits=limits).config, measured_at=(2, None)))
    obs = random_obs(residual, 20)
    joint, gripper = torch.eye(2)

    def seen_differently(**changes):
        return not torch.allclose(residual.encode(obs._replace(**changes)), residual.encode(obs), atol=1e-4)

    moved_since = {"planned_from": obs.planned_from + 2, "base": obs.base + 2 * joint}
    assert not seen_differently(command=obs.command + 3, velocity=obs.velocity + 1, **moved_since)
    assert seen_differently(base=obs.base + joint)
    assert seen_differently(base=obs.base + gripper)
    assert not residual.scale(obs.state[:, None, [2, 2]], obs)[..., 0].any()


def test_whitening_magnifies_the_gap_between_two_values_and_leaves_a_still_one_alone():
    torch.manual_seed(0)
    residual, shared = small_residual(states=3, features=0), torch.randn(5000)
    states = torch.stack([shared, shared + 0.02 * torch.randn(5000), torch.zeros(5000)], 1)
    residual.state_std[:2] = states[:, :2].std(0)
    residual.whiten_state(states)
    moves = torch.tensor([[1.0, 1, 0], [1, -1, 0], [0, 0, 1]])
    seen = residual.encode(random_obs(residual, 3)._replace(state=moves))[:, :3]
    assert (seen.norm(dim=1) / moves.norm(dim=1)).tolist() == pytest.approx([0.5**0.5, 10, 1], rel=0.02)


def test_a_saved_residual_acts_the_same(trained, tmp_path):
    save_residual(trained, tmp_path, episodes=1, updates=2)
    obs = random_obs(trained, 5)
    assert torch.equal(load_residual(tmp_path)(obs), trained(obs))


def test_the_hash_follows_the_weights_alone(trained, tmp_path):
    save_residual(trained, tmp_path / "a", episodes=1, updates=2)
    save_residual(trained, tmp_path / "b", episodes=3, updates=4)
    save_residual(small_residual(), tmp_path / "c", episodes=1, updates=2)
    assert residual_hash(tmp_path / "a") == residual_hash(tmp_path / "b") != residual_hash(tmp_path / "c")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weights: weights.update(renamed=weights.pop("state_std")), "state_std"),
        (lambda weights: weights.update(state_std=torch.ones(7)), "size mismatch"),
        (lambda weights: weights["state_std"].fill_(torch.nan), "NaN"),
    ],
)
def test_spoilt_weights_are_refused(trained, tmp_path, spoil, message):
    save_residual(trained, tmp_path, episodes=1, updates=2)
    weights, facts = read_tensors(tmp_path / WEIGHTS, VERSION)
    spoil(weights)
    write_tensors(tmp_path / WEIGHTS, weights, VERSION, **facts)
    with pytest.raises(UserError, match=message):
        load_residual(tmp_path)


def test_another_base_is_refused(trained):
    with pytest.raises(UserError, match="only on its own base"):
        require_base(trained, "another")
