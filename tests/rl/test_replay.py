import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qoil.rl.replay import Kind, Replay, Trajectory
from tests.helpers import CPU, random_situations, small_residual

HORIZON, DISCOUNT = 4, 0.9


def trajectory(takeover, terminated=True, succeeded=True):
    steps = len(takeover)
    situations = random_situations(small_residual(horizon=HORIZON), steps + 1)
    flags = torch.tensor(takeover)[:, None].expand(-1, 2)
    return Trajectory(
        situations, torch.rand(steps, 2), torch.rand(steps, 2), flags, torch.rand(steps), terminated, succeeded
    )


@given(st.lists(st.tuples(st.lists(st.booleans(), min_size=1, max_size=9), st.booleans()), min_size=1, max_size=4))
def test_windows_match_a_step_by_step_count(episodes):
    replay, row = Replay(HORIZON, DISCOUNT, CPU), 0
    trajectories = [trajectory(takeover, terminated) for takeover, terminated in episodes]
    for each in trajectories:
        replay.add(each)
    for each, (takeover, terminated) in zip(trajectories, episodes, strict=True):
        for start in range(len(takeover)):
            now, window, after = replay[torch.tensor([row])]
            steps = range(start, min(start + HORIZON, len(takeover)))
            assert torch.equal(now.state[0], each.situations.state[start])
            assert torch.equal(after.state[0], each.situations.state[steps.stop])
            assert torch.equal(window.action[0, : len(steps)], each.action[start : steps.stop])
            assert window.executed.sum() == len(steps)
            assert window.reward.item() == pytest.approx(
                sum(DISCOUNT ** (t - start) * each.reward[t].item() for t in steps), abs=1e-5
            )
            assert window.bootstrap.item() == pytest.approx(
                DISCOUNT ** len(steps) * (not terminated or steps.stop < len(takeover))
            )
            assert window.takeover_share.item() == pytest.approx(sum(takeover[t] for t in steps) / len(steps))
            assert window.taught.sum() == 2 * sum(takeover[t] for t in steps)
            assert window.anchored.sum() == sum(not any(takeover[t:]) for t in steps)
            row += 1
    assert len(replay) == row


def test_a_failed_episode_is_no_anchor():
    replay = Replay(HORIZON, DISCOUNT, CPU)
    replay.add(trajectory([False] * 5, succeeded=False))
    assert not replay[torch.arange(5)].windows.anchored.any()


def test_without_overlap_each_step_is_in_one_window_and_has_its_kind():
    replay = Replay(HORIZON, DISCOUNT, CPU, overlap=False)
    replay.add(trajectory([False] * 18 + [True] * 3 + [False] * 2))
    windows = replay[torch.arange(len(replay))].windows
    kinds = [Kind.ROBOT] * 3 + [Kind.BEFORE_TAKEOVER] * 15 + [Kind.TAKEOVER] * 3 + [Kind.ROBOT] * 2
    assert windows.kind[windows.executed > 0].tolist() == kinds
    assert windows.provoked.tolist() == pytest.approx([0, 0, 0, 0, DISCOUNT, 0])
    assert replay.counts.tolist() == [5, 15, 3, 0]
