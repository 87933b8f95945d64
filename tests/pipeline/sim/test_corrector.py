import numpy as np
import pytest

from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.sim.corrector import Corrector

SPEC = robot_spec(load_recipe("lift"))


def correct(wanted, drift=0.0, seed=0, **settings):
    corrector = Corrector(SPEC, PamSettings(**settings), drift, seed, expert_speed=1)
    actions = [np.float32([0, 0, 0, -1])]
    corrector.take_over()
    for action in wanted:
        actions.append(corrector.act(np.array(action, float), actions[-1]))
    return np.array(actions[1:])


def test_it_moves_at_half_speed_in_the_experts_direction_and_leaves_small_moves_alone():
    actions = correct([[1, -0.5, 0, 1], [0.1, 0.2, 0, 1]], reaction_steps=0, pause_chance=0)
    np.testing.assert_allclose(actions, [[0.5, -0.25, 0, 1], [0.1, 0.2, 0, 1]])


def test_it_works_the_gripper_late():
    grips = correct([[0, 0, 0, -1]] * 3 + [[0, 0, 0, 1]] * 12, reaction_steps=0, pause_chance=0)[:, 3]
    assert grips.tolist() == [-1] * 12 + [1] * 3


def test_it_pauses_as_a_takeover_starts_and_now_and_then_and_keeps_its_grip():
    first_moves = {int(correct([[1, 0, 0, 1]] * 9, seed=seed, pause_chance=0)[:, 0].argmax()) for seed in range(40)}
    assert first_moves == {0, 1, 2, 3, 4, 5}
    actions = correct([[1, 0, 0, -1]] * 5000)
    assert (actions[:, 0] == 0).mean() == pytest.approx(0.12 / 1.1, abs=0.03)
    assert (actions[:, 3] == -1).all()


def test_its_drift_lasts_and_fades_near_a_target():
    far, near = (correct([[speed, 0, 0, 1]] * 3000, 0.15, pause_chance=0)[:, 1] for speed in (1, 0.05))
    assert (far.std(), near.std()) == pytest.approx((0.15, 0.015), rel=0.15)
    assert np.corrcoef(far[1:], far[:-1])[0, 1] == pytest.approx(0.9, abs=0.03)
