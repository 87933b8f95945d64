from dataclasses import replace

import numpy as np
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import make_pre_post_processors

from qoil.common.layout import Layout
from qoil.pipeline.episode.dataset import write_dataset
from qoil.vla.data.demos import Demos
from qoil.vla.relative import targets_follow_the_state
from qoil.vla.settings import DemoSettings
from tests.helpers import made_up_episode, qoil

NAMES = ("elbow.pos", "gripper.pos")
PATH = np.float32([80, 30] + 40 * np.sin(np.arange(201)[:, None] / 60))


def demos_with(action, folder):
    episode = replace(made_up_episode(200), state=PATH, action=action)
    write_dataset([episode], Layout(NAMES, NAMES, {"wrist.left": (8, 8)}, 20), "sweep", folder)
    return Demos(folder, DemoSettings())


def test_velocities_under_the_states_own_names_are_not_taken_for_targets(tmp_path):
    assert not targets_follow_the_state(demos_with(np.diff(PATH, axis=0), tmp_path / "demos"))


def test_joint_targets_are_learned_as_offsets_and_stock_lerobot_turns_them_back(tmp_path):
    demos = demos_with(PATH[1:], tmp_path / "demos")
    assert qoil("finetune", "smoke", f"--demos.path={tmp_path / 'demos'}", out=tmp_path / "run") == 0
    vla = tmp_path / "run" / "vla"
    preprocess, postprocess = make_pre_post_processors(PreTrainedConfig.from_pretrained(vla), str(vla))
    chunks, padding = demos.chunks(torch.arange(200), 16)
    targets = preprocess({"observation.state": demos.state, "action": chunks, "task": demos.instructions})["action"]
    assert targets[~padding].mean(0).tolist() == pytest.approx([0, 0], abs=0.01)
    assert targets[~padding].std(0).tolist() == pytest.approx([1, 1], abs=0.01)
    assert targets[:, 0, 0].std() < 0.15 < 0.9 < targets[:, 0, 1].std(), "the elbow alone is relative"
    torch.testing.assert_close(postprocess(targets), chunks)
