from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qoil.rl.replay import Kind, Replay, Trajectory
from tests.helpers import CPU, random_obs, small_residual

HORIZON, DISCOUNT = 4, 0.9


def trajectory(takeover, terminated=True, succeeded=True):
    steps = len(takeover)
    obs = random_obs(small_residual(horizon=HORIZON), steps + 1)
    flags = torch.tensor(takeover)[:, None].expand(-1, 2)
    return Trajectory(obs, torch.rand(steps, 2), torch.rand(steps, 2), flags, torch.rand(steps), terminated, succeeded)


@given(st.lists(st.tuples(st.lists(st.booleans(), min_size=1, max_size=9), st.booleans()), min_size=1, max_size=4))
def test_windows_match_a_step_by_step_count(episodes):
    replay, row = Replay(HORIZON, CPU), 0
    trajectories = [trajectory(takeover, terminated) for takeover, terminated in episodes]
    for each in trajectories:
        replay.add(each, DISCOUNT)
    for each, (takeover, terminated) in zip(trajectories, episodes, strict=True):
        for start in range(len(takeover)):
            now, window, after = replay[torch.tensor([row])]
            steps = range(start, min(start + HORIZON, len(takeover)))
            assert torch.equal(now.state[0], each.obs.state[start])
            assert torch.equal(after.state[0], each.obs.state[steps.stop])
            assert torch.equal(window.action[0, : len(steps)], each.action[start : steps.stop])
            assert window.valid.sum() == len(steps)
            assert window.reward.item() == pytest.approx(
                sum(DISCOUNT ** (t - start) * each.reward[t].item() for t in steps), abs=1e-5
            )
            assert window.bootstrap.item() == pytest.approx(
                DISCOUNT ** len(steps) * (not terminated or steps.stop < len(takeover))
            )
            assert window.takeover_share.item() == pytest.approx(sum(takeover[t] for t in steps) / len(steps))
            assert window.takeover.sum() == 2 * sum(takeover[t] for t in steps)
            assert window.anchor_mask.sum() == sum(not any(takeover[t:]) for t in steps)
            row += 1
    assert len(replay) == row


def test_a_failed_episode_is_no_anchor():
    replay = Replay(HORIZON, CPU)
    replay.add(trajectory([False] * 5, succeeded=False), DISCOUNT)
    assert not replay[torch.arange(5)].windows.anchor_mask.any()


def test_each_step_has_its_kind_and_the_one_before_a_takeover_is_marked():
    replay = Replay(HORIZON, CPU)
    replay.add(trajectory([False] * 18 + [True] * 3 + [False] * 2), DISCOUNT)
    windows = replay[torch.arange(0, len(replay), HORIZON)].windows
    kinds = [Kind.ROBOT] * 3 + [Kind.BEFORE_TAKEOVER] * 15 + [Kind.TAKEOVER] * 3 + [Kind.ROBOT] * 2
    assert windows.kind[windows.valid > 0].tolist() == kinds
    assert windows.takeover_onsets.tolist() == pytest.approx([0, 0, 0, 0, DISCOUNT, 0])
    assert replay.counts.tolist() == [5, 15, 3, 0]


@pytest.mark.parametrize(("demo_steps", "capped", "even"), [(2000, 0.25, 0.5 * 2000 / 2020), (10, 10 / 110, 0.5 / 3)])
def test_many_demos_do_not_drown_a_few_takeovers(demo_steps, capped, even):
    replay, generator = Replay(HORIZON, CPU), torch.Generator().manual_seed(0)
    replay.add(replace(trajectory([False] * demo_steps), demo=True), DISCOUNT)
    replay.add(trajectory([True] * 20 + [False] * 80), DISCOUNT)
    for batch, share in ((replay.sample(4000, generator, 0.25), capped), (replay.sample_evenly(4000, generator), even)):
        assert (batch.windows.kind[:, 0] == Kind.DEMO).float().mean() == pytest.approx(share, abs=0.02)
