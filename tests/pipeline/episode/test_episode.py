import os
import shutil
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.training.experience import demo_trajectory, episode_trajectory
from qoil.residual.limits import Limits
from tests.helpers import digests, made_up_episode


@given(st.integers(1, 20), st.sampled_from(["success", "failure", "timeout"]), st.integers(0, 1000))
def test_an_episode_comes_back_whole(tmp_path_factory, steps, outcome, seed):
    store, episode = EpisodeStore(tmp_path_factory.mktemp("episodes")), made_up_episode(steps, outcome, [0], seed=seed)
    store.write(0, episode)
    np.testing.assert_equal(asdict(store.read(0)), asdict(episode))


def test_an_episode_is_never_rewritten_even_by_a_correction(tmp_path):
    store = EpisodeStore(tmp_path / "episodes")
    store.write(0, made_up_episode())
    before = digests(store.folder)
    with pytest.raises(FileExistsError):
        store.write(0, made_up_episode(seed=1))
    store.correct(0, "discarded")
    store.correct(0, "failure")
    assert EpisodeStore(store.folder).read(0).outcome == "failure"
    assert digests(store.folder) == before


def test_other_files_and_gaps_do_no_harm_and_a_number_is_not_used_twice(tmp_path):
    store = EpisodeStore(str(tmp_path))
    for index in (1, 2):
        store.write(index, made_up_episode())
    shutil.copy(store.path(1), tmp_path / "000001 (copy).safetensors")
    os.truncate(store.path(2), store.path(2).stat().st_size - 1)
    assert store.set_aside_damaged() == [tmp_path / "damaged" / "000002.safetensors"]
    assert (store.indices(), store.next_index()) == ([1], 3)


def test_each_stage_pays_once_and_success_pays_the_same_in_a_demo():
    spec = SimpleNamespace(stages=("a", "b", "c"), limits=Limits((-1, -1), (1, 1), (False, False)))
    episode = made_up_episode(stage=[0, 1, 0, 1, 2, 2, 3])
    assert episode_trajectory(episode, spec, 0.5, torch.zeros(7, 1)).reward.tolist() == [0.25, 0, 0, 0.25, 0, 0.5]
    demos = SimpleNamespace(episodes=[range(6)], action=torch.zeros(6, 2), state=torch.zeros(6, 2))
    demo = demo_trajectory(demos, range(6), spec, 0.5, torch.zeros(6, 1), torch.zeros(6, 4, 2))
    assert demo.reward.tolist() == [0, 0.25, 0, 0.25, 0, 0.5]


def test_an_operators_brisk_gripper_move_is_cloned_as_where_it_ends():
    limits = Limits((0.0, 0.0), (100.0, 100.0), (True, True), (10.0, 10.0), (5.0, 5.0))
    spec = SimpleNamespace(stages=("done",), limits=limits, grips={1: (100, 0)})
    path = np.float32([100, 90, 80, 80, 70, 60, 50, 49, 48, 58])[:, None].repeat(2, 1)
    episode = replace(made_up_episode(10, takeover=range(3, 10)), action=path)
    intent = episode_trajectory(episode, spec, 0, torch.zeros(11, 1)).intent
    assert intent.T.tolist() == [path[:, 0].tolist(), [100, 90, 80, 80, 50, 50, 50, 49, 48, 58]]
