"""Where tensors are placed. This says nothing of a real GPU's results or memory: `make gpu-check` does."""

from contextlib import nullcontext
from typing import get_args

import numpy as np
import pytest
import torch

from qoil.pipeline.deploy import Policy
from qoil.rl.learner import Learner
from qoil.rl.replay import Trajectory
from qoil.rl.settings import LearnerSettings, MethodName
from tests.helpers import random_obs, small_residual
from tests.pretend_gpu import GPU, Generator, PretendGpu, is_on_gpu


def test_the_pretend_gpu_refuses_what_a_real_one_would():
    with PretendGpu():
        there = torch.ones(2).to(GPU) * torch.tensor(2.0)
        assert there.device == GPU and there.cpu().numpy().tolist() == [2, 2]
        for mistake in (lambda: there + torch.ones(2), there.numpy, lambda: there.to("cuda")):
            with pytest.raises((AssertionError, RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("method", get_args(MethodName.__value__))
def test_every_method_learns_on_a_gpu(method, monkeypatch):
    monkeypatch.setattr(torch, "Generator", Generator)
    residual, action = small_residual(), torch.rand(20, 2)
    settings = LearnerSettings(method=method, batch_size=8, q_ramp_episodes=1).for_task(20, residual.config.layout)
    with PretendGpu():
        learner = Learner(residual, settings, GPU)
        for demo in (True, False):
            learner.add(
                Trajectory(random_obs(residual, 21), action, action, action < 0.3, action[:, 0], True, True, demo)
            )
        assert learner.train(2, seed=0) and all(map(is_on_gpu, learner.acting.parameters()))


def test_a_policy_plans_on_the_gpu_that_it_was_given(smoke_run, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: nullcontext())
    with PretendGpu():
        policy = Policy(smoke_run, device=str(GPU))
        observation = dict.fromkeys(policy.layout.state, 0.0) | {"robot0_eye_in_hand": np.zeros((64, 64, 3), np.uint8)}
        assert np.isfinite([*policy.select_action(observation).values()]).all()
