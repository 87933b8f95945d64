from dataclasses import asdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qoil.errors import UserError
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.experience import episode_trajectory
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


def test_a_gap_in_the_episodes_is_named(tmp_path):
    EpisodeStore(tmp_path).write(1, made_up_episode())
    with pytest.raises(UserError, match=r"000000\.safetensors is missing"):
        len(EpisodeStore(tmp_path))


def test_each_stage_pays_once_and_success_brings_the_total_to_one():
    episode = made_up_episode(stage=[0, 1, 0, 1, 2, 2, 3])
    reward = episode_trajectory(episode, torch.zeros(7, 1), stages=3, stage_reward=0.5).reward
    assert reward.tolist() == [0.25, 0, 0, 0.25, 0, 0.5]
