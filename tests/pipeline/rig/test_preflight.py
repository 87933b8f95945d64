"""`check` and `recipe`, on a rig."""

import time
from dataclasses import replace
from types import SimpleNamespace

import can
import numpy as np
import pytest
import torch
from lerobot.robots.rebot_b601_follower import rebot_b601_follower
from lerobot.robots.yam_follower import yam_follower

from qoil.common.errors import Caution, UserError
from qoil.pipeline.cli import main
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.rig.bus import has_given_up
from qoil.pipeline.rig.drivers import make_robot
from qoil.pipeline.rig.preflight.demos import change_by_limits
from qoil.pipeline.rig.preflight.devices import motor_probes
from qoil.pipeline.rig.preflight.plans import require_usable_plans
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run import resources
from qoil.vla.data.demos import Demos
from qoil.vla.settings import DemoSettings
from tests.helpers import made_up_episode
from tests.pipeline.rig.conftest import one_arm


def problems(rig, capsys, *overrides):
    code = rig.run("check", (), *overrides)
    found = [line for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM")]
    assert code == (2 if found else 0)
    return "\n".join(found)


def write_demos(rig, swing=30.0, steps=90, clip=np.inf):
    """Each joint swings `swing` degrees either way, once in two seconds. Returns the flag that names them."""
    layout, folder = robot_spec(load_recipe(str(rig.recipe))).layout, rig.out.parent / "demos"
    wave = np.sin(np.arange(steps + 1) * np.pi / 30)[:, None] ** 3
    path = np.float32(np.c_[(swing * wave.repeat(5, 1)).clip(-clip, clip), 30 + 20 * wave])
    frames = {name: Footage.of([np.zeros((48, 64, 3), np.uint8)] * len(path)) for name in layout.cameras}
    episode = replace(made_up_episode(steps), state=path, action=path[:-1], frames=frames)
    write_dataset([episode] * 2, layout, "Put the cube in the bowl", folder)
    return f"--demos.path={folder}"


def test_check_tries_every_device_and_moves_none(rig, capsys):
    assert problems(rig, capsys) == ""
    rig.right.down = True
    (rig.recipe.parent / "left_leader").unlink()
    raw = [f"--robot.driver.cameras.{name}.fourcc=null" for name in ("top", "left_wrist", "right_wrist")]
    found = problems(
        rig,
        capsys,
        *raw,
        "--operator.pedals=null",
        "--operator.device.driver.left_arm_config.use_degrees=false",
        "--robot.joints.*_gripper.reach=40",
    )
    for expected in (
        "robot's right arm: The motors",
        "lerobot-find-port",
        "needs 30 frames a second",
        "Set operator.pedals",
        "in operator.device.driver use_degrees is False",
        "could never open or close it",
    ):
        assert expected in found
    assert not any(bus.times_enabled or bus.goals for bus in rig.buses)


def test_check_wants_a_backend_a_gpu_and_disk_space(rig, capsys, monkeypatch):
    monkeypatch.setattr(resources, "free_disk", lambda run: 10**6)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    large = ("--vla.pretrained=./smolvla", "--finetune={steps: 20000, batch_size: 64}")
    found = problems(rig, capsys, *large, "--robot.driver.cameras.top.backend=ANY")
    assert all(expected in found for expected in ("needs a GPU", "GB free", "backend: V4L2"))


@pytest.mark.parametrize(
    ("demos", "expected"),
    [
        ({"swing": 70}, "limits would move"),  # too fast
        ({"swing": 10, "steps": 1000}, "last longer than robot.max_steps"),
        ({"swing": 120, "clip": 100}, "as if in percent"),
    ],
)
def test_check_holds_the_limits_against_the_demos(rig, capsys, demos, expected):
    rig.use(one_arm)
    assert expected in problems(rig, capsys, write_demos(rig, **demos))


def test_a_fitted_recipe_passes_check_and_says_what_it_raised(rig, capsys):
    rig.use(one_arm)
    demos = write_demos(rig, swing=115)
    assert "limits would move" in problems(rig, capsys, demos)
    assert main(["recipe", str(rig.recipe), demos]) == 0
    printed = capsys.readouterr()
    assert "RAISED from the template's 90" in printed.err and "WIDER than the template's -110 to 110" in printed.err
    assert all(
        "#" in line for line in printed.out.splitlines() if line.strip().startswith(("speed:", "reach:", "home:"))
    )

    rig.recipe.write_text(printed.out)
    assert problems(rig, capsys) == ""
    recipe = load_recipe(str(rig.recipe))
    spec = robot_spec(recipe)
    assert change_by_limits(spec.limits, Demos(rig.out.parent / "demos", DemoSettings())).max() < 0.01
    assert (spec.max_steps, spec.grips[5]) == (180, pytest.approx((50, 10), abs=0.5))


def test_gentle_demos_only_tighten_a_recipe(rig, capsys):
    rig.use(one_arm)
    template = robot_spec(load_recipe(str(rig.recipe)))
    assert main(["recipe", "arm-so101", write_demos(rig, swing=10)]) == 0
    printed = capsys.readouterr()
    rig.recipe.write_text(printed.out)
    fitted = robot_spec(load_recipe(str(rig.recipe)))
    assert printed.err == "" and fitted.limits.high[0] == pytest.approx(32, abs=0.1)
    for own, theirs in [(fitted.limits.max_step, template.limits.max_step), (fitted.reach, template.reach)]:
        assert (np.array(own) <= theirs).all() and own != theirs


@pytest.mark.parametrize(("seconds", "offset", "expected"), [(0.15, 0, "must last"), (0, 90, "would hold back")])
def test_a_vla_that_is_too_slow_or_too_wild_is_caught(rig, seconds, offset, expected):
    rig.use(one_arm)
    write_demos(rig, swing=10)
    spec, demos = robot_spec(load_recipe(str(rig.recipe))), Demos(rig.out.parent / "demos", DemoSettings())

    def base(seconds, offset):
        return SimpleNamespace(
            plan=lambda _, state, seed: (time.sleep(seconds) or state[:, None].repeat(1, 12, 1) + offset, 0)
        )

    require_usable_plans(base(0, 0), spec, demos, horizon=8, on_the_clock=False)
    with pytest.raises(UserError, match=expected):
        require_usable_plans(base(seconds, offset), spec, demos, horizon=8, on_the_clock=bool(seconds))


def probe(driver):
    return [attempt() for _, attempt in motor_probes("robot", driver)]


def two(kind, tmp_path, **arm):
    sides = {f"{side}_arm_config": {"port": f"can{index}", **arm} for index, side in enumerate(("left", "right"))}
    driver = make_robot({"type": kind, "calibration_dir": str(tmp_path), **sides})
    for own in (driver.left_arm, driver.right_arm):
        own.calibration["gripper"] = SimpleNamespace()
    return driver


class CanBus:
    """Damiao motors, which answer a request for their state."""

    def __init__(self):
        self.sent, self.replies, self.powered = [], [], True

    def send(self, message):
        self.sent.append(message)
        if self.powered and message.arbitration_id == 0x7FF:
            self.replies.append(can.Message(arbitration_id=message.data[0] + 16, data=bytes(8)))

    def recv(self, timeout):
        return self.replies.pop(0) if self.replies else None

    def shutdown(self):
        pass


def test_an_openarm_is_only_asked_for_its_state(tmp_path, monkeypatch):
    bus = CanBus()
    monkeypatch.setattr(can.interface, "Bus", lambda **settings: bus)
    driver = two("bi_openarm_follower", tmp_path)
    for arm in (driver.left_arm, driver.right_arm):
        arm.bus.calibration = arm.calibration
    probe(driver)
    assert len(bus.sent) == 16 and {message.arbitration_id for message in bus.sent} == {0x7FF}
    bus.powered = False
    with pytest.raises(UserError, match="Are they powered"):
        probe(driver)


class MotorBridge:
    """It has no way to switch a motor on or off, so any such attempt fails the test."""

    powered = True

    def __init__(self, channel):
        self.poll_feedback_once = self.close = lambda: None

    def add_damiao_motor(self, *identity):
        def snapshot():
            state = SimpleNamespace(status_code=0, pos=0.0, vel=0.0, torq=0.0)
            return SimpleNamespace(state=state, feedback_age_s=0) if MotorBridge.powered else None

        return SimpleNamespace(request_feedback=lambda: None, get_state_snapshot=snapshot, close=lambda: None)


def test_a_yam_without_power_fails_and_a_fault_in_one_arm_is_known_to_stop_both(tmp_path, monkeypatch):
    monkeypatch.setattr(yam_follower, "require_package", lambda *names, **options: None)
    monkeypatch.setattr(yam_follower, "MotorBridgeController", MotorBridge, raising=False)
    driver = two("bi_yam_follower", tmp_path)
    probe(driver)
    monkeypatch.setattr(MotorBridge, "powered", False)
    with pytest.raises(UserError, match="Are they powered"):
        probe(driver)

    assert not has_given_up(driver)
    driver.left_arm.controller._run()  # its servo loop, which fails at once
    assert has_given_up(driver)
    with pytest.raises(ConnectionError, match="controller stopped"):
        driver.right_arm.controller.set_target(np.zeros(7))


def test_a_rebot_is_said_not_to_have_been_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(rebot_b601_follower, "require_package", lambda *names, **options: None)
    with pytest.raises(Caution, match="were not tried"):
        probe(two("bi_rebot_b601_follower", tmp_path))
