import json
import time
from types import SimpleNamespace

import cv2
import evdev
import pyspacemouse.api
import pytest
import rustypot

from qoil.pipeline import station
from qoil.pipeline.control.clock import StepClock, WallClock
from qoil.pipeline.operator.phases import Event, Phase, Status
from tests.helpers import qoil
from tests.pipeline.rig.fakes import Hid, ServoBus, VideoCapture

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
SMALL = {"width": 64, "height": 48, "warmup_s": 0}
SIZES = {
    "demos": {"count": 2},
    "vla": {
        "pretrained": None,
        "backbone": {"vision_layers": 1, "denoising_steps": 1, "chunk_size": 50, "shrink": True},
    },
    "finetune": {"steps": 2, "batch_size": 2},
    "online": {"demo_updates": 2, "batch_size": 8, "updates_per_step": 0.1},
}


def two_arms(folder):
    """The shipped recipe, with only its ports and sizes changed."""

    def ports(suffix):
        sides = {f"{side}_arm_config": {"port": f"{folder}/{side}{suffix}"} for side in ("left", "right")}
        return {"calibration_dir": str(folder), **sides}

    robot = {"driver": ports("") | {"cameras": dict.fromkeys(("top", "left_wrist", "right_wrist"), SMALL)}}
    return {"extends": "bag-so101", "robot": robot, "operator": {"device": {"driver": ports("_leader")}}, **SIZES}


def one_arm(folder):
    driver = {"calibration_dir": str(folder), "port": f"{folder}/left", "cameras": {"top": SMALL, "wrist": SMALL}}
    return {"extends": "arm-so101", "robot": {"driver": driver}, **SIZES}


class ScriptedPanel:
    """Runs a generator that yields an event, its name or None each time it is polled. Then it parks and quits."""

    def __init__(self):
        self.status, self.script, self.idle_polls = Status(Phase.HELD), iter(()), 0

    def events(self):
        action = next(self.script, "nothing left")
        if action == "nothing left":
            self.idle_polls += 1
            action = "release" if self.idle_polls > 2000 else None  # so that a failing test ends
            if self.status.phase == Phase.HELD:
                action = action or ("go" if "park the arms" in self.status.note else "quit")
        return [Event(action) if isinstance(action, str) else action] if action else []

    def show(self, status):
        self.status = status

    def close(self):
        pass


class HurriedClock(StepClock):
    def tick(self):
        time.sleep(0)  # the cameras have threads
        return super().tick()


class Rig(SimpleNamespace):
    """Two SO-101 arms and their leaders, on LeRobot's real drivers."""

    def run(self, command, script=(), *overrides):
        self.panel.__init__()
        self.panel.script = iter(script)
        return qoil(command, self.recipe, *overrides, out=self.out)

    def use(self, recipe):
        self.recipe.write_text(json.dumps(recipe(self.recipe.parent)))

    def in_real_time(self):
        self.monkeypatch.setattr(station, "WallClock", WallClock)
        self.monkeypatch.setattr(ServoBus, "real_time", True)

    @property
    def buses(self):
        return self.left, self.right, self.left_leader, self.right_leader

    def until(self, phase):
        while self.panel.status.phase != phase:
            yield

    def start(self):
        while self.panel.status.phase in (Phase.HELD, Phase.HOMING, Phase.WAITING):
            yield "go"

    def swing(self, steps):
        """Lifts and turns the left arm, with its leader or the SpaceMouse."""
        self.hid.push(forward=200, down=-300)
        for _ in range(steps):
            self.left_leader.move_by(1, 1, -1)
            yield
        self.hid.push()

    def demo(self, steps=20):
        yield from self.start()
        yield from self.swing(steps)
        yield "success"
        yield from self.until(Phase.HELD)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    names = ("left", "right", "left_leader", "right_leader")
    rig = Rig(**{name: ServoBus(seed) for seed, name in enumerate(names)}, hid=Hid(tmp_path / "mouse"))
    vars(rig).update(panel=ScriptedPanel(), recipe=tmp_path / "rig.yaml", out=tmp_path / "run", monkeypatch=monkeypatch)
    for name in (*names, "mouse"):
        (tmp_path / name).touch()
    limits = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4095}
    for name in ("follower", "follower_left", "follower_right", "leader_left", "leader_right"):
        calibration = {joint: {"id": number, **limits} for number, joint in enumerate(JOINTS, 1)}
        (tmp_path / f"{name}.json").write_text(json.dumps(calibration))
    rig.use(two_arms)
    pedals = SimpleNamespace(grab=lambda: None, read_one=lambda: None, close=lambda: None)
    mice = SimpleNamespace(find=lambda: [rig.hid], device_list=[rig.hid])
    monkeypatch.setattr(rustypot, "Bus", lambda port, *settings: getattr(rig, port.rsplit("/", 1)[1]))
    monkeypatch.setattr(cv2, "VideoCapture", VideoCapture)
    monkeypatch.setattr(evdev, "InputDevice", lambda path: pedals)
    monkeypatch.setattr(pyspacemouse.api, "Enumeration", lambda: mice)
    monkeypatch.setattr(station, "Terminal", lambda state: rig.panel)
    monkeypatch.setattr(station, "WallClock", HurriedClock)
    yield rig
    VideoCapture.frozen, VideoCapture.raw = False, 0
