from dataclasses import replace

import numpy as np
import pytest
import torch

from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.training.features import Features
from tests.helpers import made_up_episode, small_residual

STEPS, HORIZON = 40, 4


class Stamper:
    """Its feature is the frame's number, and action 1203 is step 3 of the plan made on frame 12."""

    identity, instruction = "stamper", "count"

    def features(self, images, count):
        return images["top"][:, 0, 0, :1].float()

    def plan(self, images, state, seed):
        return (100 * self.features(images, 0) + torch.arange(12))[..., None].expand(-1, -1, 2), None


@pytest.fixture
def along(tmp_path):
    residual = small_residual(horizon=HORIZON, features=1)
    residual.feature_basis[:] = 1
    frames = {"top": Footage.of(np.full((2, 2, 3), step, np.uint8) for step in range(STEPS + 1))}

    def along(delay=0, **setup):
        episode = replace(made_up_episode(STEPS), frames=frames, setup=setup)
        return Features(tmp_path, Stamper(), HORIZON, delay, stride=2).of_episode(lambda: episode, episode, residual)

    return along


def test_no_step_sees_a_later_frame(along):
    assert along().features.ravel().tolist() == [step - step % 2 for step in range(STEPS + 1)]


def test_another_bases_episode_is_planned_afresh_as_the_robot_would_have(along):
    assert along(base="stamper", instruction="count").base is None
    assert along(base="another").base[:6, 0, 0].tolist() == [0, 1, 2, 3, 400, 401]
    assert along(delay=2).base[33:36, :2, 0].tolist() == [[2805, 2806], [3202, 3203], [3203, 3204]]
