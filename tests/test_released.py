"""Run folders from earlier releases must open, resume, evaluate and deploy."""

import json
import shutil

import numpy as np
import pytest

from qoil.common.seeds import derive_seed
from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.frames import decode_still
from tests.helpers import digests, qoil

CAMERA = "robot0_eye_in_hand"


@pytest.fixture(params=["2aabd47"])
def released(request, datasets, tmp_path):
    shutil.unpack_archive(datasets / "released" / f"{request.param}-smoke.tar.xz", tmp_path, filter="data")
    return tmp_path / "smoke"


def test_it_opens_resumes_and_evaluates(released):
    recipe, before = released / "recipe.yaml", digests(released / "episodes")
    episodes = [EpisodeStore(released / "episodes").read(index) for index in range(3)]
    assert [episode.outcome for episode in episodes] == ["failure", "success", "timeout"]
    assert all(len(episode.frames[CAMERA]) == len(episode) + 1 for episode in episodes)

    assert qoil("check", recipe, out=released) == 0
    longer = f"--online={{steps: {sum(map(len, episodes)) + 1}, demo_updates: 20}}"
    assert qoil("run", recipe, longer, out=released) == 0
    online = json.loads((released / "results.json").read_text())["online"]
    assert online["episodes"] == 4
    assert before.items() < digests(released / "episodes").items()
    assert [folder.name for folder in sorted(released.glob("superseded/*/*"))] == ["000002", "residual"]


def test_it_evaluates_and_rolls_back_as_it_stands_and_can_be_retrained_from(released, tmp_path):
    recipe, results = released / "recipe.yaml", json.loads((released / "results.json").read_text())
    assert qoil("evaluate", recipe, out=released) == 0
    assert json.loads((released / "results.json").read_text())["residual"]["hash"] == results["residual"]["hash"]
    other_method = "--online={method: sirius, demo_updates: 20}"
    assert qoil("retrain", recipe, "--from", released, other_method, out=tmp_path / "new") == 0
    assert [episode.outcome for episode in EpisodeStore(tmp_path / "new/episodes")] == ["failure", "success", "timeout"]
    assert digests(tmp_path / "new/vla", "*.safetensors") == digests(released / "vla", "*.safetensors")
    assert qoil("rollback", recipe, "--to=2", out=released) == 0


def test_it_deploys_and_acts_as_it_did_in_that_release(released):
    policy, trial = Policy(released), EpisodeStore(next(released.glob("trials/residual-*"))).read(0)
    policy.reset(derive_seed(derive_seed(0, "evaluate", 0), "policy"))
    for state, frame, action in zip(trial.state, trial.frames[CAMERA], trial.action, strict=False):
        observation = dict(zip(policy.layout.state, state, strict=True)) | {CAMERA: decode_still(frame)}
        np.testing.assert_allclose(list(policy.select_action(observation).values()), action, atol=1e-4)
