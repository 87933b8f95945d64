import threading
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.configs.parser import load_plugin
from lerobot.datasets.lerobot_dataset import LeRobotDatasetMetadata
from lerobot.policies.factory import make_policy, make_pre_post_processors

from qoil.common.errors import UserError
from qoil.common.seeds import derive_seed
from qoil.pipeline.control.planner import LocalPlans, NoBase
from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.frames import decode_still
from qoil.residual.checkpoint import save_residual
from qoil.residual.limits import Limits
from qoil.residual.network import Residual
from tests.helpers import qoil, residual_trials, small_residual

CAMERA = "robot0_eye_in_hand"


@pytest.fixture(scope="module")
def policy(smoke_run):
    return Policy(smoke_run)


@pytest.fixture(scope="module")
def trial(smoke_run):
    return residual_trials(smoke_run).read(0)


def observation(policy, trial, step):
    return dict(zip(policy.layout.state, trial.state[step], strict=True)) | {
        CAMERA: decode_still(trial.frames[CAMERA][step])
    }


def test_it_acts_exactly_as_in_evaluate(policy, trial):
    policy.reset(derive_seed(derive_seed(0, "evaluate", 0), "policy"))
    actions = [list(policy.select_action(observation(policy, trial, step)).values()) for step in range(len(trial))]
    np.testing.assert_array_equal(actions, trial.action)


def test_planning_ahead_waits_for_no_plan_and_survives_a_camera_that_reuses_its_buffer(
    policy, trial, smoke_run, monkeypatch
):
    seen, may_plan, plan = observation(policy, trial, 0), threading.Event(), LocalPlans.plan
    bgr = seen[CAMERA][..., ::-1].copy()
    seen[CAMERA] = bgr[..., ::-1]
    policy.reset()
    planned, frames = policy.select_action(seen), SimpleQueue()

    def slow_plan(plans, observed, seed):
        may_plan.wait()
        frames.put(observed.images[CAMERA].copy())
        return plan(plans, observed, seed)

    monkeypatch.setattr(LocalPlans, "plan", slow_plan)
    ahead, first_frame = Policy(smoke_run, plan_ahead=True), seen[CAMERA].copy()
    still = ahead.select_action(seen)
    bgr[:] = 0
    may_plan.set()
    assert still != planned
    np.testing.assert_array_equal(frames.get(), first_frame)


def test_lerobots_own_factory_runs_it(policy, trial, smoke_run):
    load_plugin("qoil.lerobot_policy")
    config = PreTrainedConfig.from_pretrained(smoke_run / "residual")
    theirs = make_policy(config, LeRobotDatasetMetadata("local/demos", smoke_run / "demos"))
    preprocess, postprocess = make_pre_post_processors(config, config.pretrained_path)
    policy.reset()
    for step in range(10):
        seen = observation(policy, trial, step)
        frame = torch.tensor(seen[CAMERA]).permute(2, 0, 1) / 255
        batch = preprocess(
            {"observation.state": torch.tensor(trial.state[step]), f"observation.images.{CAMERA}": frame}
        )
        assert postprocess(theirs.select_action(batch)).tolist() == [list(policy.select_action(seen).values())]


@pytest.mark.parametrize(
    ("change", "message"), [({CAMERA: np.zeros((64, 64, 3))}, "should be uint8"), ({"arm_x": np.nan}, "NaN")]
)
def test_a_bad_observation_is_refused(policy, trial, change, message):
    with pytest.raises(UserError, match=message):
        policy.select_action(observation(policy, trial, 0) | change)


def test_a_joint_that_the_state_lacks_starts_from_its_own_reading_or_not_at_all(tmp_path):
    limits = Limits((-90.0,) * 2, (90.0,) * 2, (True,) * 2, (1.0,) * 2, (1.0,) * 2)
    config = replace(small_residual(states=1, features=0, limits=limits).config, base=NoBase.identity)
    save_residual(Residual(config), tmp_path, episodes=0, updates=0)
    with pytest.raises(UserError, match="no position for 'a1'"):
        Policy(tmp_path).select_action({"s0": 40.0})
    assert Policy(tmp_path).select_action({"s0": 40.0, "a1": -30.0}) == pytest.approx({"a0": 39, "a1": -29})


def test_the_command_runs_the_policy_and_learns_nothing(run_copy):
    weights = (run_copy / "residual" / "residual.safetensors").read_bytes()
    assert qoil("deploy", "smoke", out=run_copy) == 2
    assert qoil("deploy", "smoke", "--episodes=2", out=run_copy) == 0
    assert [episode.operator_steps for episode in EpisodeStore(run_copy / "deployed")] == [0, 0]
    assert (run_copy / "residual" / "residual.safetensors").read_bytes() == weights
