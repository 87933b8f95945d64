"""Limits, clearance and SpaceMice, on two ideal Pandas."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyspacemouse.api
import pytest
from lerobot.robots.yam_follower import yam_follower
from pyspacemouse import SpaceMouseDevice

from qoil.common.errors import DeviceFault, UserError
from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.operator.steering import Steering
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.rig.kinematics import arm_models, intrusion, require_clear_way
from qoil.pipeline.rig.preflight.demos import require_same_units
from qoil.pipeline.rig.robot import RigRobot
from qoil.pipeline.rig.spacemouse import Mouse, mouse_pushes, open_mice, parser_for
from qoil.pipeline.robots import robot_spec
from tests.pipeline.rig.fakes import REST as SO101_REST
from tests.pipeline.rig.fakes import Hid

RECIPE = load_recipe("rehearsal")
REST = [0, -6, 0, -140, 0, 134, 45, 100]
LEFT = np.arange(16) < 8


class IdealArms:
    def __init__(self, layout):
        self.action_features = dict.fromkeys(layout.action, float)
        self.cameras, self.joints, self.stuck = layout.cameras, dict(zip(layout.action, REST * 2, strict=True)), False

    def get_observation(self):
        return self.joints | {name: np.zeros((64, 64, 3), np.uint8) for name in self.cameras}

    def send_action(self, action):
        self.joints = self.joints if self.stuck else action
        return action


@pytest.fixture
def arms():
    spec = robot_spec(RECIPE)
    driver, hid = IdealArms(spec.layout), Hid()
    robot = RigRobot(RECIPE.robot, spec, driver, StepClock(20))
    robot.clock.start()
    robot.engage(may_home=lambda: True)
    mouse = Mouse([SpaceMouseDevice(parser_for("SpaceMouseCompact"), hid)])
    mice = Steering(mouse_pushes({"left": mouse}), RECIPE.operator.device, spec, robot.models)

    def steer(steps=1):
        return [robot.send(mice.steer(robot.observe(), LEFT)) for _ in range(steps)][-1]

    def tip():
        return robot.models["left"].skeleton(robot.observe().command)[-1]

    return SimpleNamespace(robot=robot, driver=driver, hid=hid, steer=steer, tip=tip)


def test_a_spacemouse_moves_the_hand_in_a_straight_line(arms):
    start = arms.tip()
    arms.hid.push(forward=175)
    command = arms.steer(20)
    assert arms.tip() - start == pytest.approx([0.09, 0, 0], abs=0.01)
    assert command[8:].tolist() == REST


def test_a_queue_of_reports_that_ends_at_rest_commands_no_motion(arms):
    for _ in range(199):
        arms.hid.push(forward=350)
    arms.hid.push()
    assert arms.steer().tolist() == REST * 2


def test_a_spacemouse_that_falls_silent_counts_as_let_go(arms):
    arms.hid.push(forward=350, hold=False)
    assert arms.steer().tolist() != REST * 2
    time.sleep(0.25)
    assert arms.steer(5).tolist() == arms.steer(5).tolist()


@pytest.mark.parametrize("named", [None, 0, 1])
def test_a_wireless_spacemouse_is_heard_on_whichever_interface_speaks(tmp_path, monkeypatch, named):
    receiver = [Hid(tmp_path / f"hidraw{number}", product=0xC652) for number in range(5)]
    for number in range(5):
        (tmp_path / f"hidraw{number}").touch()
    found = SimpleNamespace(find=lambda: receiver, device_list=receiver)
    monkeypatch.setattr(pyspacemouse.api, "Enumeration", lambda: found)
    mouse = open_mice({} if named is None else {"arm": tmp_path / f"hidraw{named}"}, ["arm"])["arm"]
    receiver[1].push(forward=350)
    receiver[1].reports.append(b"\x03\x01\x00")
    push = mouse.push()
    assert (push.twist[0], push.close, push.open) == (1, True, False)

    receiver[:2] = [Hid(tmp_path / "hidraw0"), Hid(tmp_path / "hidraw1")]  # two wired ones stay apart
    mice = open_mice({"left": tmp_path / "hidraw0", "right": tmp_path / "hidraw1"}, ["left", "right"])
    receiver[1].push(forward=350)
    assert [mouse.push().twist[0] for mouse in mice.values()] == [0, 1]


def test_an_so101_finds_its_way_back_to_a_rest_pose_that_lies_on_the_table():
    recipe, random = load_recipe("arm-so101"), np.random.default_rng(0)
    layout, rest = robot_spec(recipe).layout, np.float32([*SO101_REST, 0])
    models = arm_models(recipe.robot, layout, layout.action)

    tips = [(pose, models["arm"].skeleton(pose)) for pose in random.uniform(-90, 90, (200, 6))]
    starts = [pose for pose, points in tips if points[-1, 0] > 0.1 and 0.005 < points[:, 2].min() < 0.1]
    assert models["arm"].skeleton(rest)[-1, 2] < 0 and len(starts) > 10
    for start in starts:
        require_clear_way(models, recipe.robot, start, rest, rest)
    with pytest.raises(DeviceFault, match="the table or an arm is in the way"):
        require_clear_way(models, recipe.robot, starts[0], np.float32([0, 70, 0, 40, 0, 0]), rest)


def test_an_unplugged_spacemouse_is_a_fault(arms):
    arms.hid.unplugged = True
    with pytest.raises(DeviceFault, match="unplugged"):
        arms.steer()


def test_the_hand_stops_above_the_table_and_can_leave_again(arms):
    arms.hid.push(down=350)
    heights = [(arms.steer(), arms.tip()[2])[1] for _ in range(80)]
    assert RECIPE.robot.table_clearance - 1e-4 <= min(heights) < 0.03
    arms.hid.push(down=-350)
    arms.steer(15)
    assert arms.tip()[2] > 0.06


def test_the_arms_stop_short_of_each_other(arms):
    crossed = np.float32([0, 40, 0, -70, 0, 110, 45, 100] * 2)
    assert intrusion(arms.robot.models, RECIPE.robot, crossed)["left", "right"] > 0.02
    commands = [arms.robot.send(crossed) for _ in range(60)]
    assert max(intrusion(arms.robot.models, RECIPE.robot, command)["left", "right"] for command in commands) < 1e-3
    assert commands[-1][1] > 5


def test_nan_from_a_policy_or_a_sensor_is_a_fault_and_is_never_sent(arms):
    with pytest.raises(DeviceFault, match="NaN"):
        arms.robot.send(np.float32([np.nan] * 16))
    assert list(arms.driver.joints.values()) == REST * 2
    arms.driver.joints["left_joint3.pos"] = np.nan
    with pytest.raises(DeviceFault, match="NaN or infinity for left_joint3"):
        arms.robot.observe()


def test_a_command_does_not_run_away_from_a_stuck_joint(arms):
    arms.driver.stuck = True
    for _ in range(60):
        arms.robot.observe()
        command = arms.robot.send(np.float32([150, *REST[1:]] * 2))
    assert command[0] == pytest.approx(32)


def test_joints_take_the_demos_order_and_any_other_mismatch_is_refused():
    layout = robot_spec(RECIPE).layout
    spec = robot_spec(RECIPE, replace(layout, action=layout.action[::-1]))
    assert (spec.layout.action[0], spec.reach[0], spec.reach[1]) == ("right_gripper.pos", 100, 20)
    for change, message in [
        ({"fps": 30}, "30 in the demos, 20 in"),
        ({"action": ("elbow", *layout.action[1:])}, "action names differ"),
        ({"cameras": {"robot0_eye_in_hand": (64, 64), "wirst": (64, 64)}}, "wirst.*in the demos.*robot1_eye_in_hand"),
    ]:
        with pytest.raises(UserError, match=message):
            robot_spec(RECIPE, replace(layout, **change), "the demos")


@pytest.fixture
def yam(monkeypatch):
    """The real driver, less its check for the CAN library. It is never connected."""
    monkeypatch.setattr(yam_follower, "require_package", lambda *names, **options: None)
    return lambda *overrides: load_recipe("bag-yam", overrides)


def test_yam_works_in_degrees_under_its_speed_cap(yam):
    spec = robot_spec(yam())
    assert len(spec.layout.action) == 14
    assert (spec.limits.max_step[0], spec.limits.high[6]) == (pytest.approx(17 / 30), 100)
    with pytest.raises(UserError, match="the driver caps it at 17"):
        robot_spec(yam("--robot.joints.*.speed=60"))
    with pytest.raises(UserError, match="use_degrees is False"):
        robot_spec(yam("--robot.driver.left_arm_config.use_degrees=false"))


def test_yam_refuses_demos_in_radians(yam):
    recipe, pose = yam(), np.array([[20, 60, 50, -10, 0, 5, 80] * 2], float)
    require_same_units(recipe.robot, robot_spec(recipe), pose)
    with pytest.raises(UserError, match="as if in radians"):
        require_same_units(recipe.robot, robot_spec(recipe), np.radians(pose))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--robot.joints.elbwo.speed=5", "'elbwo' matches none"),
        ("--robot.joints.*.reach=null", "gives no reach"),
        ("--robot.driver.left_arm_config.prot=x", "prot"),
    ],
)
def test_a_mistake_in_the_robot_block_is_named(override, message):
    with pytest.raises(UserError, match=message):
        robot_spec(load_recipe("bag-so101", [override]))
