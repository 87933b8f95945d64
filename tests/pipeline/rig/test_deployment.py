"""A residual for one SO-101, trained on demos whose joints are in another order than the driver's."""

import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from lerobot.scripts import lerobot_rollout

from qoil.pipeline.commands._shared import learn_from_episodes, open_task
from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.operator.phases import Phase
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.folder import RunFolder
from qoil.vla.frozen import FrozenVla
from tests.helpers import documented_command, made_up_episode
from tests.pipeline.link import TOKEN, Proxy, serving
from tests.pipeline.rig.conftest import one_arm
from tests.pipeline.rig.fakes import REST


@pytest.fixture
def run(rig):
    """Its demos, and so its VLA, stay near the rest pose."""
    folder = rig.out.parent / "demos"
    rig.use(lambda ports: one_arm(ports) | {"demos": {"path": str(folder)}})
    run = RunFolder(load_recipe(str(rig.recipe), [f"--out={rig.out}"]))
    layout = robot_spec(run.recipe).layout
    path = np.float32([*REST, 10] + np.linspace(0, 1, 21)[:, None])[:, ::-1].copy()
    frames = {name: Footage.of([np.zeros((48, 64, 3), np.uint8)] * 21) for name in layout.cameras}
    episode = replace(made_up_episode(20), state=path, action=path[1:], frames=frames)
    backwards = replace(layout, state=layout.state[::-1], action=layout.action[::-1])
    write_dataset([episode], backwards, run.recipe.instruction, folder)
    assert rig.run("finetune") == 0
    return run


@pytest.fixture
def trained(run):
    with run.writing():
        learn_from_episodes(run, open_task(run)[0])
    return run


def test_lerobot_rollout_runs_it_and_matches_the_joints_by_name(rig, trained, monkeypatch):
    cameras = ", ".join(
        f"{name}: {{type: opencv, index_or_path: 0, width: 64, height: 48, fps: 30, backend: V4L2, fourcc: MJPG}}"
        for name in ("top", "wrist")
    )
    rig.left.drop_chance = 0  # LeRobot's own loop does not retry
    own = {"policy.path": trained.residual, "robot.port": rig.out.parent / "left", "robot.cameras": f"{{{cameras}}}"}
    more = ["--duration=1", f"--robot.calibration_dir={rig.out.parent}", "--play_sounds=false"]
    monkeypatch.setattr(sys, "argv", documented_command("deploy.md", "lerobot-rollout", own) + more)
    lerobot_rollout.main()
    assert len(rig.left.goals) > 10 and np.abs(np.array(rig.left.goals) - REST).max() < 10
    assert np.ptp(rig.left.goals, axis=0).max() > 0.1


def test_no_call_waits_for_the_vla_and_the_arm_holds_until_it_has_planned(trained, monkeypatch):
    plan, go_ahead = FrozenVla.plan, threading.Event()
    monkeypatch.setattr(FrozenVla, "plan", lambda *arguments: go_ahead.wait() and plan(*arguments))
    precision, policy = torch.backends.mkldnn.matmul.fp32_precision, Policy(trained.root)
    joints = dict(zip(policy.layout.state, np.float32([10, *REST[::-1]]).tolist(), strict=True))
    observation = joints | {name: np.zeros((48, 64, 3), np.uint8) for name in policy.layout.cameras}
    assert [policy.select_action(observation) for _ in range(5)] == [joints] * 5
    go_ahead.set()
    assert any(time.sleep(0.02) or policy.select_action(observation) != joints for _ in range(500))
    assert policy.plan(observation).shape == (8, 6)
    assert torch.backends.mkldnn.matmul.fp32_precision == precision


def test_when_the_link_is_lost_the_arm_holds_and_goes_on_only_when_the_operator_says(rig, run, monkeypatch):
    def script():
        yield from rig.start()
        yield from [None] * 10
        proxy.down = True
        yield from rig.until(Phase.PAUSED)
        assert "link" in rig.panel.status.note
        yield "go"
        yield
        assert rig.panel.status.phase == Phase.PAUSED
        proxy.down = False
        yield from [None] * 30
        assert rig.panel.status.phase == Phase.PAUSED and np.ptp(rig.left.goals[-20:], axis=0).max() == 0
        yield from rig.start()
        while rig.panel.status.phase == Phase.PAUSED:
            yield "go"
        yield from [None] * 30
        yield "success"

    monkeypatch.setenv("QOIL_TOKEN", TOKEN)
    rig.in_real_time()
    rig.out = rig.out.parent / "pc"
    with serving(run) as port, (proxy := Proxy(port, delay=0.03)).running() as address:
        assert rig.run("evaluate", script(), f"--server={address}", "--evaluate.trials=1") == 0
    (trial,) = EpisodeStore(next(rig.out.glob("trials/*")))
    assert trial.succeeded and np.ptp(trial.action[-10:], axis=0).max() > 0
