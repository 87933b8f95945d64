import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qoil.residual.limiter import BatchLimiter, Limiter
from qoil.residual.limits import Limits, standstill

targets = st.lists(st.tuples(st.floats(-300, 300), st.integers(1, 30)), min_size=1, max_size=6)
rates = st.floats(0.5, 10), st.floats(0.05, 3)


def limits(step, change):
    return Limits((-90.0,), (90.0,), (True,), (step,), (change,))


def follow(limiter, wanted):
    return np.array([limiter.limit(np.float32([target]))[0] for target in wanted])


@given(targets, *rates, st.floats(-90, 90))
def test_any_commands_stay_within_range_speed_and_acceleration(targets, step, change, start):
    wanted = [target for target, steps in targets for _ in range(steps)]
    path = [start, start, *follow(Limiter(limits(step, change), np.float32([start])), wanted)]
    assert np.abs(path).max() <= 90 + 1e-3
    assert np.abs(np.diff(path)).max() <= step + 1e-4
    assert np.abs(np.diff(path, 2)).max() <= change + 1e-4


@given(st.floats(0, 90), *rates)
def test_a_target_is_reached_without_overshoot(target, step, change):
    path = follow(Limiter(limits(step, change), np.float32([0])), [target] * 200)
    assert path.max() <= target + 1e-3
    assert path[-1] == pytest.approx(target, abs=1e-3)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=60), *rates)
def test_a_legal_path_passes_unchanged(pushes, step, change):
    velocity, path = 0.0, [0.0]
    for push in pushes:
        velocity = np.clip(velocity + push * change, -step, step)
        path.append(path[-1] + velocity)
    wide = Limits((-2000.0,), (2000.0,), (True,), (step,), (change,))
    np.testing.assert_allclose(follow(Limiter(wide, np.float32([0])), path), path, atol=2e-3)


def test_the_losses_limit_a_slice_to_the_path_worked_out_by_hand():
    # From a speed of 1 it gains 1 a step up to 3, and brakes by 1 a step to end on the target.
    wanted = torch.full((1, 6, 1), 11.0, requires_grad=True)
    path = BatchLimiter(limits(3, 1))(wanted, torch.zeros(1, 1), torch.ones(1, 1))
    assert path.ravel().tolist() == pytest.approx([2, 5, 8, 10, 11, 11])
    assert follow(Limiter(limits(3, 1), np.float32([-1])), [0] + [11] * 6).tolist() == [0, 2, 5, 8, 10, 11, 11]
    assert torch.autograd.grad(path.sum(), wanted)[0].all()


@given(targets, *rates)
def test_the_losses_and_the_robot_limit_alike(targets, step, change):
    wanted = [target for target, steps in targets for _ in range(steps)]
    in_losses = BatchLimiter(limits(step, change))(torch.tensor(wanted)[:, None], torch.zeros(1), torch.zeros(1))
    on_robot = follow(Limiter(limits(step, change), np.float32([0])), wanted)
    np.testing.assert_allclose(in_losses[:, 0], on_robot, atol=1e-2)


@given(st.integers(1, 20), *rates)
def test_braking_ends_where_predicted(steps, step, change):
    limiter = Limiter(limits(step, change), np.float32([-90]))
    follow(limiter, [90] * steps)
    *_, predicted = limiter.braking_path(np.float32([90]))
    limiter.limit(np.float32([90]))
    while limiter.velocity.any():
        limiter.limit(standstill(limits(step, change), limiter.command))
    assert limiter.command == pytest.approx(predicted, abs=0.01)


def test_nan_is_refused_and_changes_nothing():
    limiter = Limiter(limits(1, 1), np.float32([5]))
    with pytest.raises(FloatingPointError):
        limiter.limit(np.float32([np.nan]))
    assert limiter.command == 5
