import json
import signal

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.frames import decode_still
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.artifacts import open_demos
from qoil.pipeline.training.workers import open_trainer
from qoil.residual.files import residual_hash
from tests.helpers import digests, in_a_new_process, qoil, smoke_folder


def test_a_run_leaves_everything_that_is_promised(smoke_run):
    results, episodes = json.loads((smoke_run / "results.json").read_text()), list(EpisodeStore(smoke_run / "episodes"))
    assert results["base"]["trials"] == results["demos_only"]["trials"] == results["residual"]["trials"] == 2
    assert results["online"]["steps"] == sum(map(len, episodes)) >= 120
    assert results["online"]["updates"] == 20 + results["online"]["steps"] // 2
    assert results["online"]["operator_steps"] == sum(episode.operator_steps for episode in episodes) > 0
    demos = LeRobotDataset("local/demos", smoke_run / "demos", video_backend="pyav")
    assert (demos.num_episodes, demos[0]["observation.images.robot0_eye_in_hand"].shape) == (2, (3, 64, 64))
    logged = {
        tag for log in (smoke_run / "logs").iterdir() for tag in EventAccumulator(str(log)).Reload().Tags()["scalars"]
    }
    assert {"finetune/loss", "online/takeover_share", "learner/q_optimistic"} <= logged


def test_check_passes_before_and_after_a_run(tmp_path, run_copy):
    assert qoil("check", "smoke", out=tmp_path / "new") == qoil("check", "smoke", out=run_copy) == 0
    assert not (tmp_path / "new").exists()


def test_a_seed_repeats_in_a_new_process_even_when_killed_mid_episode_and_mid_save(smoke_run, tmp_path):
    def run_until_killed(patch):
        code = f"import os; die = lambda: os.kill(os.getpid(), 9)\n{patch}"
        (process := in_a_new_process(code, "run", "smoke", f"--out={tmp_path}")).join()
        assert process.exitcode == -signal.SIGKILL
        return len(EpisodeStore(tmp_path / "episodes"))

    mid_episode = f"""
from qoil.pipeline.control.recorder import Recorder
act, started = Recorder.act, lambda: os.path.exists("{tmp_path}/episodes")
Recorder.act = lambda self, *step: die() if len(self) == 5 and started() else act(self, *step)"""
    mid_save = """
import safetensors.numpy
save = safetensors.numpy.save_file
def half_save(arrays, path, header):
    save(arrays, path, header)
    if "learner" in path.name and os.path.exists(path.parent.parent / "episodes/000001.safetensors"):
        os.truncate(path, 100), die()
safetensors.numpy.save_file = half_save"""
    assert run_until_killed(mid_episode) == 1
    assert run_until_killed(mid_save) == 2
    assert qoil("run", "smoke", out=tmp_path) == 0
    for folder in ("recordings", "episodes", "residual", "trials"):
        assert digests(tmp_path / folder, "*.safetensors") == digests(smoke_run / folder, "*.safetensors")
    assert digests(tmp_path / "vla", "*.safetensors") == digests(smoke_run / "vla", "*.safetensors")


def test_raising_the_steps_continues_a_run(smoke_run, finetuned_run):
    assert qoil("online", "smoke", "--online.steps=10", out=finetuned_run) == 0
    assert len(EpisodeStore(finetuned_run / "episodes")) == 1
    assert qoil("online", "smoke", out=finetuned_run) == 0
    assert residual_hash(finetuned_run / "residual") == residual_hash(smoke_run / "residual")


def test_an_untrained_residual_drives_exactly_as_its_base(finetuned_run):
    assert qoil("run", "smoke", "--online={steps: 1, demo_updates: 0, updates_per_step: 0.001}", out=finetuned_run) == 0
    base, residual = (EpisodeStore(folder).read(1) for folder in sorted((finetuned_run / "trials").iterdir()))
    np.testing.assert_array_equal(base.action, residual.action)


@pytest.mark.parametrize(
    ("change", "work"), [("seed=1", "vla"), ("finetune.steps=9", "vla"), ("robot.task=can", "recordings")]
)
def test_a_changed_setting_is_named_and_nothing_is_touched(run_copy, capsys, change, work):
    before = digests(run_copy)
    assert qoil("run", "smoke", f"--{change}", out=run_copy) == 2
    message = capsys.readouterr().err
    assert f"{change.split('=')[0]} was" in message and str(run_copy / work) in message
    assert digests(run_copy) == before


def test_a_folder_that_is_not_ours_or_is_busy_is_left_alone(tmp_path, run_copy, capsys):
    assert qoil("collect", "smoke", out=tmp_path) == 2
    with smoke_folder(run_copy).writing():
        assert qoil("online", "smoke", out=run_copy) == 2
    message = capsys.readouterr().err
    assert "is not a run folder" in message and "Another command is at work" in message


def test_rollback_restores_an_earlier_residual_and_can_be_undone(finetuned_run):
    assert qoil("online", "smoke", "--online.keep_every=2", out=finetuned_run) == 0
    latest, earlier = (residual_hash(finetuned_run / folder) for folder in ("residual", "history/000002"))
    assert qoil("rollback", "smoke", "--to=2", out=finetuned_run) == qoil("online", "smoke", out=finetuned_run) == 0
    assert residual_hash(finetuned_run / "residual") == earlier != latest
    assert qoil("rollback", "smoke", f"--to={len(EpisodeStore(finetuned_run / 'episodes'))}", out=finetuned_run) == 0
    assert residual_hash(finetuned_run / "residual") == latest


def test_a_discarded_episode_leaves_the_replay(run_copy):
    run = smoke_folder(run_copy)
    assert qoil("correct", "smoke", "--episode=-1", "--outcome=discarded", out=run_copy) == 0
    kept = list(EpisodeStore(run.episodes))[:-1]
    assert len(open_trainer(run, robot_spec(run.recipe)).learner.replay) == len(open_demos(run)) + sum(map(len, kept))


def test_stock_lerobot_reads_the_export_frame_for_frame(run_copy):
    assert qoil("export", "smoke", "--include-failures", out=run_copy) == 0
    assert qoil("export", "smoke", "--include-failures", out=run_copy) == 2
    store, dataset = EpisodeStore(run_copy / "episodes"), LeRobotDataset("local/export", run_copy / "export")
    steps = [(episode, step) for episode in map(store.read, range(len(store))) for step in range(len(episode))]
    assert len(dataset) == len(steps)
    for index, (episode, step) in enumerate(steps):
        frame = dataset[index]
        np.testing.assert_array_equal(frame["action"], episode.action[step])
        np.testing.assert_array_equal(frame["observation.state"], episode.state[step])
        pixels = (frame["observation.images.robot0_eye_in_hand"] * 255).round().permute(1, 2, 0)
        np.testing.assert_array_equal(pixels, decode_still(episode.frames["robot0_eye_in_hand"][step]))
        assert frame["intervention"].item() == episode.takeover[step].any()
