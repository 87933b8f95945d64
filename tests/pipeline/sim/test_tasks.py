import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.policy import Idle
from qoil.pipeline.interfaces import Station
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.sim.cameras import Cameras
from qoil.pipeline.sim.hand import CLOSE, OPEN
from qoil.pipeline.sim.pam import Pam
from qoil.pipeline.sim.robot import SimRobot


@pytest.fixture(scope="module", params=["lift", "can", "square", "bag"])
def robot(request):
    with closing(SimRobot(load_recipe(request.param).robot)) as robot:
        yield robot


def drive(robot, seed, policy, steps=400):
    """The actions taken, and the last stage reached."""
    robot.reset(seed)
    actions, stage = [], 0
    while len(actions) < steps and (stage := max(stage, robot.task.stage())) < len(robot.spec.stages):
        actions.append(robot.send(np.float32(policy(len(actions)))))
    return np.array(actions), stage


def test_the_expert_succeeds_and_its_moves_fail_blind_on_other_starts(robot):
    noise = np.random.default_rng(0)
    moves, stage = drive(robot, 0, lambda step: robot.task.expert() + noise.normal(0, 0.05, len(robot.spec.reach)))
    assert stage == len(robot.spec.stages)
    blind = [drive(robot, seed, lambda step: moves[min(step, len(moves) - 1)])[1] for seed in range(1, 6)]
    assert blind.count(len(robot.spec.stages)) <= 1


def test_nothing_carries_over_between_episodes(robot):
    def start(seed):
        robot.reset(seed)
        for _ in range(30):
            robot.send(np.float32(robot.task.expert()))
        return vars(robot.observe())

    first, other, again = start(1), start(2), start(1)
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["state"], other["state"])


def test_the_fast_step_follows_stock_robosuite(robot):
    def path(stock):
        robot.reset(3)
        robot.advance = robot.task.env.step if stock else robot.advance
        for _ in range(40):
            robot.send(np.float32(robot.task.expert()))
        return robot.observe().state

    np.testing.assert_allclose(path(stock=False), path(stock=True), atol=1e-4)


def assert_each_object_starts_in_view(robot):
    model, data = robot.task.env.sim.model._model, robot.task.env.sim.data._data

    def in_view(body, camera):
        seen = (robot.task.position(body) - data.camera(camera).xpos) @ data.camera(camera).xmat.reshape(3, 3)
        return np.abs(seen[:2]).max() < -seen[2] * np.tan(np.radians(model.camera(camera).fovy[0]) / 2)

    for seed in range(40):
        robot.reset(seed)
        for body in robot.task.objects:
            assert any(in_view(body, camera) for camera in robot.spec.layout.cameras), (seed, body)


def test_each_object_starts_in_some_cameras_view(robot):
    assert_each_object_starts_in_view(robot)


def test_so_does_the_cube_at_the_tables_corners():
    with closing(SimRobot(load_recipe("lift-wide").robot)) as robot:
        assert_each_object_starts_in_view(robot)


def test_leaving_out_what_a_camera_cannot_see_changes_no_pixel(monkeypatch):
    def film():
        with closing(SimRobot(load_recipe("can").robot)) as robot:
            robot.reset(0)
            return [(robot.send(np.float32(robot.task.expert())), robot.observe().images) for _ in range(60)]

    culled = film()
    monkeypatch.setattr(Cameras, "_out_of_view", lambda *_: [])
    np.testing.assert_equal(culled, film())


def test_one_arm_cannot_score_the_bag():
    with closing(SimRobot(load_recipe("bag").robot)) as robot:
        task, data = robot.task, robot.task.env.sim.data._data
        assert drive(robot, 0, lambda step: [0, 0, 0, OPEN, *task.expert()[4:]])[1] == 0

        # The best that a lone arm could do: get both items in somehow, then take the handle and lift.
        def holder_alone(step):
            if step == 0:
                for item, x in (("green", -0.04), ("blue", 0.04)):
                    data.joint(item).qpos[:3] = task.position("bag") + np.array([x, 0, 0.035])
            lifting = [0, -0.1, 0.5 * (task.position("bag")[2] < 0.95), CLOSE]
            return [*(lifting if step > 70 else task.expert()[:4]), 0, 0, 0, OPEN]

        assert drive(robot, 0, holder_alone)[1] <= 2
        assert task.position("bag")[2] > 0.9 and min(task.position(item)[2] for item in ("green", "blue")) > 0.9


def test_the_bag_falls_shut_when_it_is_let_go():
    with closing(SimRobot(load_recipe("bag").robot)) as robot:
        assert drive(robot, 0, lambda step: robot.task.expert(), steps=60)[1] == 2
        for _ in range(20):
            robot.send(np.float32([0, 0, 0.5, OPEN] * 2))
        assert robot.task._mouth() < 0.02


@pytest.mark.parametrize(("role", "first_takeover"), [("assist", [20]), ("demonstrate", [0]), ("watch", [])])
def test_pam_takes_over_once_progress_has_stalled(role, first_takeover):
    with closing(SimRobot(load_recipe("lift").robot)) as robot:
        pam = Pam(robot.task, robot.spec, PamSettings(alpha=1, delta=0.02))
        episode = run_episode(Station(robot, pam, StepClock(20)), Idle(robot.spec.limits), role, seed=0)
    assert np.flatnonzero(episode.takeover.any(-1))[:1].tolist() == first_takeover


def test_torch_can_finish_its_imports_after_a_frame_has_been_drawn():
    draw = "mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>')).render()"
    code = f"import qoil.pipeline.sim, mujoco; {draw}; import torch._dynamo"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
