import json
from types import SimpleNamespace

import cv2
import pytest
import rustypot

from qoil.pipeline import station
from qoil.pipeline.phases import Event, Phase, Status
from tests.helpers import qoil
from tests.pipeline.rig.fakes import ServoBus, VideoCapture

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RECIPE = """
extends: smoke
robot:
  type: lerobot
  driver:
    type: bi_so_follower
    id: follower
    calibration_dir: {0}
    left_arm_config: {{port: {0}/left}}
    right_arm_config: {{port: {0}/right}}
    cameras: {{top: {{type: opencv, index_or_path: 0, width: 64, height: 48, fps: 30, warmup_s: 1}}}}
  fps: 100
  max_steps: 3000
  stages: [grasped, done]
  joints:
    "*": {{range: [-110, 110], speed: 200, acceleration: 5000, reach: 5, noise: 0.3}}
    "*_gripper": {{range: [0, 100], grip: [60, 0]}}
operator:
  type: person
  device:
    type: leader
    driver:
      type: bi_so_leader
      id: leader
      calibration_dir: {0}
      left_arm_config: {{port: {0}/left_leader}}
      right_arm_config: {{port: {0}/right_leader}}
"""


class ScriptedPanel:
    """Runs a generator that yields the name of an event, or None, each time the panel is polled."""

    def __init__(self):
        self.status, self.script, self.idle_polls = Status(Phase.HELD), iter(()), 0

    def events(self):
        action = next(self.script, "nothing left")
        if action == "nothing left":
            self.idle_polls += 1
            return (
                [Event("quit"), Event("release")][self.idle_polls % 2 :] if self.idle_polls > 500 else []
            )  # so that a failing test ends
        return [Event(action) if isinstance(action, str) else action] if action else []

    def show(self, status):
        self.status = status

    def close(self):
        pass


class Rig(SimpleNamespace):
    """Two SO-101 arms and their leaders, on LeRobot's real drivers."""

    def run(self, command, script=(), *overrides):
        self.panel.__init__()
        self.panel.script = iter(script)
        return qoil(command, self.recipe, *overrides, out=self.out)

    def until(self, phase):
        while self.panel.status.phase != phase:
            yield

    def start(self):
        while self.panel.status.phase in (Phase.HELD, Phase.HOMING, Phase.WAITING):
            yield "go"

    def swing(self, steps, degrees_per_step=1.0):
        for _ in range(steps):
            self.left_leader.pan += degrees_per_step
            yield

    def demo(self):
        yield from self.start()
        yield from self.swing(20)
        yield "success"
        yield from self.until(Phase.HOMING)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    buses = {name: ServoBus() for name in ("left", "right", "left_leader", "right_leader")}
    for name in buses:
        (tmp_path / name).touch()
    limits = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4095}
    for name in ("follower_left", "follower_right", "leader_left", "leader_right"):
        (tmp_path / f"{name}.json").write_text(
            json.dumps({joint: {"id": n, **limits} for n, joint in enumerate(JOINTS, 1)})
        )
    (tmp_path / "rig.yaml").write_text(RECIPE.format(tmp_path))
    panel = ScriptedPanel()
    monkeypatch.setattr(rustypot, "Bus", lambda port, *settings: buses[port.rsplit("/", 1)[1]])
    monkeypatch.setattr(cv2, "VideoCapture", VideoCapture)
    monkeypatch.setattr(station, "Terminal", lambda: panel)
    yield Rig(**buses, panel=panel, recipe=tmp_path / "rig.yaml", out=tmp_path / "run")
    VideoCapture.frozen = False
