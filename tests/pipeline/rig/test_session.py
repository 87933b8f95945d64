"""Whole commands on the shipped SO-101 recipes and LeRobot's real drivers, over rude buses."""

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
from qoil.pipeline.operator.phases import Event, Phase
from tests.pipeline.rig.conftest import one_arm, two_arms
from tests.pipeline.rig.fakes import DEGREES_PER_COUNT, VideoCapture

MAX_STEP, MAX_STEP_CHANGE = 90 / 30, 600 / 30**2


def assert_smooth(goals):
    """Within the limits, give or take the servos' resolution."""
    assert np.abs(np.diff(goals, axis=0)).max() <= MAX_STEP + DEGREES_PER_COUNT
    assert np.abs(np.diff(goals, 2, axis=0)).max() <= MAX_STEP_CHANGE + 2 * DEGREES_PER_COUNT


def outcomes(rig):
    return [episode.outcome for episode in EpisodeStore(rig.out / "recordings")]


def assert_parked(rig, episodes):
    assert_smooth(rig.left.goals)
    assert rig.left.at_rest and not rig.left.torque and rig.left.times_enabled == 1
    assert outcomes(rig) == episodes


def into_second_demo(rig):
    yield from rig.demo()
    yield from rig.start()
    yield from rig.swing(25)


def stays_still(rig, presses=(None,) * 10):
    yield from rig.until(Phase.HELD)
    yield from [None] * 5  # braking
    sent = [len(bus.goals) for bus in rig.buses]
    yield from presses
    assert [len(bus.goals) for bus in rig.buses] == sent and rig.left.torque
    rig.held = True


@pytest.mark.parametrize("recipe", [two_arms, one_arm])
def test_fifty_episodes_on_a_bus_that_drops_packets_lose_none(rig, recipe):
    rig.use(recipe)
    assert rig.run("collect", (event for _ in range(50) for event in rig.demo(12)), "--demos.count=51") == 0
    assert_parked(rig, ["success"] * 50)
    assert rig.left.dropped > 10
    assert all(np.ptp(episode.action[:, 1:3]) > 3 for episode in EpisodeStore(rig.out / "recordings"))


def test_demos_record_the_limited_commands_and_all_four_arms_end_parked(rig):
    def script():
        yield from rig.demo()
        yield from rig.start()
        rig.left_leader.move_by(60)  # a jerk
        yield from [None] * 20
        yield Event("stage", stage=5)

    assert rig.run("collect", script()) == 0
    assert_parked(rig, ["success", "success"])
    assert rig.left_leader.at_rest and not rig.left_leader.torque
    jerked = EpisodeStore(rig.out / "recordings").read(1)
    assert_smooth(jerked.action[:, :5])
    assert jerked.action[-1, 0] - jerked.action[0, 0] > 20 and jerked.takeover.all()
    assert (rig.out / "demos" / "meta" / "info.json").exists()


def test_nothing_moves_before_the_operator_says_so(rig):
    rig.left_leader.move_by(50)
    assert rig.run("collect", [None] * 30 + ["quit"], "--robot.joints.*_shoulder_pan.home=30") == 0
    assert rig.left.goals == [] and rig.left_leader.pose[0] == pytest.approx(50, abs=0.2)


def test_after_an_episode_the_arms_hold_and_a_press_made_too_early_does_not_count(rig):
    def script():
        yield from rig.start()
        yield from rig.swing(20)
        yield "success"
        yield "go"
        yield from stays_still(rig)
        assert not rig.left.at_rest and rig.left_leader.torque

    assert rig.run("collect", script()) == 0 and rig.held


def test_the_clock_never_cuts_off_a_demo(rig):
    assert rig.run("collect", rig.demo(30), "--robot.max_steps=10") == 0
    (episode,) = EpisodeStore(rig.out / "recordings")
    assert episode.succeeded and len(episode) > 30


@pytest.mark.parametrize("key", ["pause", "quit", "failure", signal.SIGINT])
def test_any_stop_key_stops_the_parking_and_none_starts_it(rig, key):
    def press():
        return key if isinstance(key, str) else os.kill(os.getpid(), key)

    def script():
        yield from into_second_demo(rig)
        os.kill(os.getpid(), signal.SIGINT)
        yield from stays_still(rig, (press() for _ in range(10)))
        yield
        yield "go"
        yield from [None] * 5
        yield press()
        yield from stays_still(rig)
        assert "Parking was stopped" in rig.panel.status.note and not rig.left.at_rest

    assert rig.run("collect", script()) == 0 and rig.held
    assert_parked(rig, ["success", "interrupted"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_with_nobody_there_the_episode_is_saved_and_the_arms_are_left_holding(rig, capsys, number):
    def script():
        yield from into_second_demo(rig)
        os.kill(os.getpid(), number)

    assert rig.run("collect", script()) == 0
    assert outcomes(rig) == ["success", "interrupted"] and "left holding" in capsys.readouterr().out
    assert all(bus.torque for bus in rig.buses) and not rig.left.at_rest
    assert rig.run("collect") == 2 and "are still on" in capsys.readouterr().err
    assert all(bus.torque for bus in rig.buses) and rig.left.times_enabled == 1


def holds_until_told(rig, message, repair=lambda: None):
    yield from rig.until(Phase.HELD)
    assert message in rig.panel.status.note
    repair()
    yield from stays_still(rig)


def test_when_a_bus_drops_and_comes_back_both_arms_stay_stopped(rig, capsys):
    def script():
        yield from into_second_demo(rig)
        rig.right.down = True
        yield from holds_until_told(rig, "Cannot command the robot", lambda: setattr(rig.right, "down", False))

    assert rig.run("collect", script()) == 2 and rig.held
    assert rig.left.at_rest and rig.right.times_enabled == 1
    assert outcomes(rig) == ["success", "interrupted"] and len(EpisodeStore(rig.out / "recordings").read(1)) >= 25
    assert "Input/output error" in capsys.readouterr().err


def test_an_unplugged_leader_ends_in_a_hold_and_the_robot_can_still_park(rig):
    def script():
        yield from into_second_demo(rig)
        rig.right_leader.down = True
        yield from holds_until_told(rig, "The leader does not answer")

    assert rig.run("collect", script()) == 2 and rig.held
    assert_parked(rig, ["success", "interrupted"])


def test_a_stale_camera_ends_in_a_hold_and_the_arms_can_still_park(rig):
    def script():
        yield from into_second_demo(rig)
        VideoCapture.frozen = True
        time.sleep(0.6)
        yield from holds_until_told(rig, "too old")
        yield "go"
        yield
        VideoCapture.frozen = False  # or each would take two seconds to close

    assert rig.run("collect", script()) == 2 and rig.held
    assert_parked(rig, ["success", "interrupted"])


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
        yield
        yield answer
        yield from ["quit"] * 20  # a key that is held down must not drop the arms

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
        assert rig.left_leader.torque and rig.left_leader.pose == pytest.approx(rig.left.pose, abs=15)
        rig.left_leader.move_by(40)
        rig.left_leader.lose_next = 3
        yield Event("take_over", arm="left")
        assert not rig.left_leader.torque and rig.right_leader.torque
        yield from [None] * 4
        yield "hand_back"
        yield from [None] * 30
        yield "failure"
        yield from rig.until(Phase.HELD)
        yield from rig.start()
        max(multiprocessing.active_children(), key=lambda child: os.getpriority(os.PRIO_PROCESS, child.pid)).kill()
        yield from holds_until_told(rig, "The learner's process died")

    assert rig.run("collect", (event for _ in range(2) for event in rig.demo())) == rig.run("finetune") == 0
    rig.left.goals.clear()
    rig.in_real_time()
    assert rig.run("online", script()) == 2 and rig.held
    assert_smooth(rig.left.goals)
    episode = EpisodeStore(rig.out / "episodes").read(0)
    taken = np.flatnonzero(episode.takeover[:, 0])
    assert (len(taken), np.ptp(taken), episode.takeover[:, 6:].any()) == (5, 4, False)
    assert np.ptp(episode.action[taken, 0]) < 8  # it brakes, and does not set off for the leader
