"""Whole commands on LeRobot's two-armed SO-101 driver, over fake buses."""

import multiprocessing
import os
import shutil
import signal
import time

import numpy as np
import pytest
import safetensors.numpy
from safetensors import SafetensorError

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.phases import Event, Phase
from tests.pipeline.rig.fakes import DEGREES_PER_COUNT, VideoCapture

MAX_STEP, MAX_STEP_CHANGE = 2.0, 0.5


def assert_smooth(goals):
    """Within the limits, give or take the servos' resolution."""
    assert np.abs(np.diff(goals, axis=0)).max() <= MAX_STEP + DEGREES_PER_COUNT
    assert np.abs(np.diff(goals, 2, axis=0)).max() <= MAX_STEP_CHANGE + 2 * DEGREES_PER_COUNT


def assert_parked(rig, episodes):
    assert_smooth(rig.left.goals)
    assert abs(rig.left.pan) < 0.3 and not rig.left.torque
    assert rig.left.times_enabled == 1
    assert [episode.outcome for episode in EpisodeStore(rig.out / "recordings")] == episodes


def into_second_demo(rig):
    yield from rig.demo()
    yield from rig.start()
    yield from rig.swing(15)


def test_demos_record_the_limited_commands_and_the_arms_end_parked(rig):
    def script():
        yield from rig.demo()
        yield from rig.start()
        rig.left_leader.pan += 60  # a jerk
        yield from [None] * 20
        yield from ["stage", "stage"]

    assert rig.run("collect", script()) == 0
    assert_parked(rig, ["success", "success"])
    jerked = EpisodeStore(rig.out / "recordings").read(1)
    assert_smooth(jerked.action)
    assert jerked.action[-1, 0] - jerked.action[0, 0] > 20 and jerked.takeover.all()
    assert (rig.out / "demos" / "meta" / "info.json").exists()


def test_nothing_moves_before_the_operator_says_so(rig):
    assert rig.run("collect", [None] * 30 + ["quit"], "--robot.joints.*_shoulder_pan.home=30") == 0
    assert rig.left.goals == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_episode_and_parks(rig, capsys, number):
    def script():
        yield from into_second_demo(rig)
        os.kill(os.getpid(), number)

    assert rig.run("collect", script()) == 0
    assert_parked(rig, ["success", "interrupted"])
    assert "The arms are parked" in capsys.readouterr().out


def holds_until_told(rig, message, repair=lambda: None):
    yield from rig.until(Phase.HELD)
    assert message in rig.panel.status.note
    repair()
    sent = len(rig.left.goals), len(rig.right.goals)
    yield from [None] * 10
    assert (len(rig.left.goals), len(rig.right.goals)) == sent and rig.left.torque
    rig.held = True
    yield "go"


def test_when_a_bus_drops_and_comes_back_both_arms_stay_stopped(rig, capsys):
    def script():
        yield from into_second_demo(rig)
        rig.right.down = True
        yield from holds_until_told(rig, "Cannot command the robot", lambda: setattr(rig.right, "down", False))

    assert rig.run("collect", script()) == 2 and rig.held
    assert abs(rig.left.pan) < 0.3 and rig.right.times_enabled == 1
    assert len(EpisodeStore(rig.out / "recordings")) == 1
    assert "Operation timed out" in capsys.readouterr().err


def test_an_unplugged_leader_ends_in_a_hold(rig):
    def script():
        yield from into_second_demo(rig)
        rig.right_leader.down = True
        yield from holds_until_told(rig, "The leader does not answer")

    assert rig.run("collect", script()) == 2 and rig.held
    assert_parked(rig, ["success"])


def test_a_stale_camera_ends_in_a_hold_and_the_arms_can_still_park(rig):
    def script():
        yield from into_second_demo(rig)
        VideoCapture.frozen = True
        time.sleep(0.6)
        yield from holds_until_told(rig, "too old")

    assert rig.run("collect", script()) == 2 and rig.held
    assert_parked(rig, ["success"])


@pytest.mark.parametrize("answer", ["go", "quit"])
def test_a_full_disk_loses_no_episode(rig, monkeypatch, capsys, answer):
    save, full = safetensors.numpy.save_file, [True]

    def save_unless_full(arrays, path, header):
        if full and path.is_relative_to(rig.out):
            raise SafetensorError("No space left on device")
        save(arrays, path, header)

    def script():
        yield from rig.start()
        yield from rig.swing(20)
        yield "success"
        yield from rig.until(Phase.HELD)
        assert "No space left" in rig.panel.status.note
        full.clear()
        yield answer
        while True:
            yield "quit"  # a key that is held down must not drop the arms

    monkeypatch.setattr(safetensors.numpy, "save_file", save_unless_full)
    code = rig.run("collect", script(), "--demos.count=1")
    if answer == "quit":
        shutil.move(capsys.readouterr().err.split("It is at ")[1].split(":")[0], rig.out / "recordings")
    assert code == (2 if answer == "quit" else 0)
    assert_parked(rig, ["success"])


def test_takeovers_online_and_then_a_dead_learner(rig):
    def script():
        yield from rig.start()
        yield from [None] * 30
        assert rig.left_leader.torque and rig.left_leader.pan == pytest.approx(rig.left.pan, abs=15)
        rig.left_leader.pan = rig.left.pan + 40
        yield Event("take_over", arm="left")
        assert not rig.left_leader.torque and rig.right_leader.torque
        yield from [None] * 4
        yield "hand_back"
        yield from [None] * 30
        yield "failure"
        yield from rig.until(Phase.HOMING)
        yield from rig.start()
        max(multiprocessing.active_children(), key=lambda child: os.getpriority(os.PRIO_PROCESS, child.pid)).kill()
        yield from holds_until_told(rig, "The learner's process died")

    assert rig.run("collect", (event for _ in range(2) for event in rig.demo())) == rig.run("finetune") == 0
    rig.left.goals.clear()
    assert rig.run("online", script(), "--online.steps=10000") == 2 and rig.held
    assert_smooth(rig.left.goals)
    (episode,) = EpisodeStore(rig.out / "episodes")
    taken = np.flatnonzero(episode.takeover[:, 0])
    assert (len(taken), np.ptp(taken), episode.takeover[:, 6:].any()) == (5, 4, False)
    assert np.ptp(episode.action[taken, 0]) < 4  # it brakes, and does not set off for the leader

    # A damaged checkpoint or a mismatch with the demos is found before anything connects.
    connections = rig.left.times_enabled
    os.truncate(rig.out / "residual" / "residual.safetensors", 1000)
    assert rig.run("evaluate", (), "--online.steps=10000") == 2
    assert rig.left.times_enabled == connections


def test_check_tries_every_device_and_moves_none(rig, capsys):
    assert rig.run("check") == 0
    rig.right.down = True
    (rig.recipe.parent / "left_leader").unlink()
    assert rig.run("check") == 2
    said = capsys.readouterr().out
    assert "ok       camera top" in said and "PROBLEM  robot's right arm" in said and "lerobot-find-port" in said
    assert not any(bus.times_enabled or bus.goals for bus in (rig.left, rig.right, rig.left_leader, rig.right_leader))
