from dataclasses import replace

import numpy as np
import pytest
import torch
import trackio.sqlite_storage

from qoil.pipeline.commands._shared import open_task
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.training.colours import colour_counts
from qoil.pipeline.training.detector import DetectorTraining, agreement
from qoil.pipeline.training.workers import open_trainer
from qoil.residual.files import residual_hash
from tests.helpers import made_up_episode, qoil, small_residual, smoke_folder

QUICK_MAZE = ("--online.updates_per_step=0.01", "--operator.takeover_steps=[100, 100]", "--operator.noise=0.1")


def test_it_is_scored_on_each_episode_before_it_learns_from_it_and_never_on_its_own_verdicts(tmp_path):
    training = DetectorTraining(small_residual(features=1), stages=1, fps=20)
    for seed in range(8):
        episode = made_up_episode(30, "success" if seed % 2 else "timeout", seed=seed)
        features = torch.zeros(31, 1)
        features[-4:] = 3.0 * episode.succeeded
        training.add(episode, features, features[:, :0])
        training.add(replace(episode, outcome="success", setup={"judge": "detector"}), features, features[:, :0])
    training.save(tmp_path)
    assert training.record[1] == (False, True) and vars(agreement(tmp_path)) == {
        "episodes": 8,
        "agreed": 7,
        "false_successes": 0,
    }


def two_stage_episode(seed, first_stage=True):
    """One feature shows the first stage for a few seconds, and another shows the end."""
    episode = made_up_episode(200, stage=[0] * 40 + [1] * 160 + [2], seed=seed)
    features = torch.zeros(201, 2)
    features[40:100, 0], features[-4:, 1] = 8.0 * first_stage, 8.0
    return episode, features, features[:, :0]


@pytest.mark.parametrize("marks_stages", [True, False])
def test_an_ending_that_looks_right_is_no_success_if_a_marked_stage_was_skipped(marks_stages):
    training = DetectorTraining(small_residual(features=2), stages=2, fps=20)
    for seed in range(3):
        episode, *seen = two_stage_episode(seed)
        training.add(episode if marks_stages else replace(episode, stage=episode.stage // 2 * 2), *seen)
    for first_stage in (False, True):
        training.add(*two_stage_episode(9, first_stage))
    assert [seen for seen, _ in training.record[-2:]] == [not marks_stages, True]


@pytest.mark.parametrize(("steps", "was_right"), [(16, True), (30, False)])
def test_an_early_sign_of_success_is_ignored_if_brief_and_is_otherwise_a_false_success(steps, was_right):
    training = DetectorTraining(small_residual(features=2), stages=2, fps=20)
    for seed in range(3):
        training.add(*two_stage_episode(seed))
    episode, features, colours = two_stage_episode(9)
    features[60 : 60 + steps] = features[-1]
    training.add(episode, features, colours)
    assert training.record[-2:] == [(True, True), (True, was_right)]


def test_a_few_pixels_of_a_colour_show_in_a_frame_of_any_size():
    for scale in (1, 4):
        frames = torch.full((2, 3, 64 * scale, 96 * scale), 255, dtype=torch.uint8)
        frames[1, :2, : 3 * scale, : 3 * scale] = 0
        counts = colour_counts({"wrist": frames}, 2).expm1().round()
        assert [own[own > 0].tolist() for own in counts] == [[64 * 96], [9, 64 * 96 - 9]]


def test_it_judges_only_when_told_to_and_only_once_it_has_learned(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("qoil.pipeline.training.detector.UPDATES", 30)
    assert qoil("online", "maze", *QUICK_MAZE, "--online.detector=judge", out=tmp_path) == 2
    assert "--online.detector=shadow first" in capsys.readouterr().err
    assert qoil("online", "maze", *QUICK_MAZE, "--online.detector=shadow", "--online.steps=1100", out=tmp_path) == 0
    store = EpisodeStore(tmp_path / "episodes")
    watched = len(store)
    assert qoil("online", "maze", *QUICK_MAZE, "--online.detector=judge", "--online.steps=1300", out=tmp_path) == 0
    episodes = list(store)
    assert [each.setup["judge"] for each in episodes] == ["simulator"] * watched + ["detector"] * (len(store) - watched)
    goal = episodes[0].state[-1]
    assert all(each.succeeded and np.linalg.norm(each.state[-1] - goal) < 2 for each in episodes[watched:])


def test_a_verdict_mended_while_the_run_goes_on_is_learned_as_if_it_had_been_given(
    run_copy, smoke_run, tmp_path, capsys
):
    run = smoke_folder(run_copy)
    with run.writing():
        trainer = open_trainer(run, open_task(run)[0])
        assert qoil("correct", "smoke", "--episode=1", "--outcome=discarded", out=run_copy) == 0
        assert "will learn from that" in capsys.readouterr().out
        trainer.finish()
    assert qoil("retrain", "smoke", "--from", run_copy, out=tmp_path / "afresh") == 0
    assert (
        residual_hash(run.residual)
        == residual_hash(tmp_path / "afresh" / "residual")
        != residual_hash(smoke_run / "residual")
    )


def test_metrics_go_to_a_tracker_only_when_asked(tmp_path):
    assert qoil("online", "maze", *QUICK_MAZE, "--online.steps=1", out=tmp_path / "quiet") == 0
    assert trackio.sqlite_storage.SQLiteStorage.get_projects() == []
    assert qoil("online", "maze", *QUICK_MAZE, "--online.steps=1", "--tracker=trackio", out=tmp_path / "asked") == 0
    (logged,) = trackio.sqlite_storage.SQLiteStorage.get_logs("qoil-pipeline", "asked-online")
    assert logged["online/episode_success"] == 1
