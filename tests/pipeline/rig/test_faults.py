"""Faults and stop keys at random ticks of every phase, on the rude bus and on a robot that takes velocities."""

import os
import signal
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from qoil.common.errors import OperatorQuit, UserError
from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Proposal
from qoil.pipeline.operator.phases import Event, Phase, Status
from qoil.pipeline.operator.steering import Push, Steering
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.rig.drivers import make_leader, make_robot
from qoil.pipeline.rig.joints import rig_spec
from qoil.pipeline.rig.leader import Leader
from qoil.pipeline.rig.robot import RigRobot
from qoil.pipeline.rig.startup import open_rig
from tests.pipeline.rig.fakes import ServoBus

STOPS = ("pause", "quit", "ctrl-c")
FAULTS = ("left", "right", "left_leader", "nan", "terminate", *STOPS)
WATCHED_POLLS = 12
# In each phase, how many polls the operator waits and what they then press.
ROUTINE = {
    Phase.HELD: (2, ["go"]),
    Phase.WAITING: (2, ["go"]),
    Phase.POLICY: (5, ["take_over"]),
    Phase.OPERATOR: (4, ["hand_back", "pause", "success"]),
    Phase.PAUSED: (2, ["go", "failure"]),
}


class WildPolicy:
    def __init__(self, spec, random):
        self.limits, self.random, self.broken = spec.limits, random, False

    def reset(self, seed):
        self.target = self.random.uniform(self.limits.low, self.limits.high) * 1.5

    def forget_plan(self):
        pass

    def propose(self, observation):
        action = np.float32(self.target + (np.nan if self.broken else 0))
        return Proposal(action, action[None])


class Saboteur:
    """A panel that works through one episode. At some tick of `phase` it strikes, and then only watches for a while."""

    def __init__(self, random, phase, strike, mend):
        self.random, self.phase, self.strike, self.mend = random, phase, strike, mend
        self.status, self.polls, self.delay = Status(Phase.HELD), 0, random.integers(3)
        self.watching, self.struck, self.signalled = 0, False, False
        self.asked = False  # whether the operator's last word allows any motion

    def show(self, status):
        self.status, self.polls = status, 0

    def events(self):
        self.polls += 1
        parking = "ark" in self.status.note
        if not self.struck and (self.status.phase, parking) == self.phase and self.polls > self.delay:
            self.struck, self.watching = True, WATCHED_POLLS
            return self.strike()
        if self.watching:
            self.watching -= 1
            self.asked &= not self.signalled  # a signal is heard on the tick after it is sent
            if self.watching == WATCHED_POLLS // 2:
                self.mend()
            return []
        wait, choices = ROUTINE.get(self.status.phase, (np.inf, []))
        if self.polls <= wait or "STILL BE MOVING" in self.status.note:
            return []
        action = str(self.random.choice(choices))
        self.asked |= action in ("go", "take_over")
        return [Event(action)]


def run_session(rig, settings, driver, make_device, fault, random, break_bus):
    """Returns each command that the driver took, with whether motion was asked for then, and None for a refusal."""
    spec, sent, send = rig_spec(settings, driver), [], driver.send_action
    policy = WildPolicy(spec, random)

    def record(action):
        try:
            result = send(action)
        except Exception:
            sent.append(None)
            raise
        sent.append(SimpleNamespace(command=np.array([*action.values()]), asked=panel.asked))
        return result

    def strike():
        policy.broken = fault == "nan"
        panel.signalled = fault in ("ctrl-c", "terminate")
        if panel.signalled:
            os.kill(os.getpid(), signal.SIGINT if fault == "ctrl-c" else signal.SIGTERM)
        elif fault not in ("nan", *STOPS):
            break_bus(fault, True)
        panel.asked &= fault not in ("pause", "quit")
        return [Event(fault)] if fault in ("pause", "quit") else []

    def mend():
        if fault not in ("nan", "terminate", *STOPS):
            break_bus(fault, False)

    phases = [(phase, False) for phase in Phase] + [(Phase.HELD, True), (Phase.HOMING, True)]
    panel = Saboteur(random, phases[random.integers(len(phases))], strike, mend)
    show = panel.show

    def note_holds(status):
        panel.asked &= status.phase not in (Phase.HELD, Phase.WAITING, Phase.PAUSED)
        show(status)

    panel.show, driver.send_action = note_holds, record
    robot, store = (
        RigRobot(settings, spec, driver, StepClock(settings.fps)),
        EpisodeStore(rig.out / str(random.random())),
    )
    with suppress(UserError, OperatorQuit), open_rig(robot, make_device(spec), [panel]) as station:
        record_episode(station, policy, "assist", 1, store)
    driver.send_action = send
    return spec, sent, panel


def assert_safe(spec, sent):
    limits, absolute = spec.limits, np.array(spec.limits.absolute)
    taken = [each for each in sent if each]
    if not taken:
        return
    commands = np.array([each.command for each in taken])
    assert (commands >= np.array(limits.low) - 1e-3).all() and (commands <= np.array(limits.high) + 1e-3).all()
    steps = np.diff(commands, axis=0, prepend=commands[:1])
    # A refused command leaves a joint at rest, and one arm may have taken it. So the next starts afresh.
    after_refusal = np.array([before is None for before, each in pairwise([None, *sent]) if each])
    assert (np.abs(steps) <= np.array(limits.max_step) * (1 + after_refusal[:, None] * absolute) + 1e-3).all()
    settled = ~(after_refusal | np.roll(after_refusal, 1))[1:]
    assert (np.abs(np.diff(steps, axis=0))[settled] <= np.array(limits.max_step_change) + 1e-3).all()
    speeds = np.abs(np.where(absolute, steps, commands))
    unasked = np.array([not each.asked for each in taken])[1:]
    braking = np.maximum(speeds[:-1] - absolute * np.array(limits.max_step_change), 0)
    assert (speeds[1:][unasked] <= braking[unasked] + 1e-3).all(), "it moved unasked"
    assert not commands[-1, ~absolute].any(), "it was left moving"


def test_no_command_breaks_a_limit_and_nothing_moves_unasked_in_hundreds_of_faults(rig):
    recipe = load_recipe(str(rig.recipe), ["--robot.homing_speed=1", "--robot.joints.*_shoulder_pan.home=8"])
    settings = recipe.robot.model_copy(update={"driver": recipe.robot.driver | {"cameras": {}}})
    driver, leader = make_robot(settings.driver), make_leader(recipe.operator.device.driver)
    struck, seed = Counter(), 0
    while struck.total() < int(os.environ.get("QOIL_TEST_FAULTS", 400)):
        random, seed = np.random.default_rng(seed), seed + 1
        for name in ("left", "right", "left_leader", "right_leader"):
            setattr(rig, name, ServoBus(random.integers(1 << 30)))
        fault = str(random.choice(FAULTS))
        spec, sent, panel = run_session(
            rig,
            settings,
            driver,
            lambda spec: Leader(leader, spec, settings),
            fault,
            random,
            lambda name, down: setattr(getattr(rig, name), "down", down),
        )
        assert_safe(spec, sent)
        assert all(bus.at_rest or bus.torque for bus in (rig.left, rig.right)), f"an arm was dropped, at seed {seed}"
        struck[panel.phase, fault] += panel.struck
    assert len(+struck) == 8 * len(FAULTS)


class VelocityRobot:
    """It keeps its last speed until it is told another."""

    is_calibrated, config = True, SimpleNamespace()
    action_features = dict.fromkeys(("x.vel", "y.vel"), float)
    observation_features = dict.fromkeys(("x.pos", "y.pos"), float)
    down = False

    def get_observation(self):
        return dict.fromkeys(self.observation_features, 0.0)

    def send_action(self, action):
        if self.down:
            raise OSError("Operation timed out")
        return action

    def connect(self, calibrate):
        pass

    def disconnect(self):
        pass


@pytest.mark.parametrize("fault", ["bus", "nan", *STOPS])
def test_a_robot_that_takes_velocities_is_always_brought_to_rest(rig, fault):
    joints = "{'*': {range: [-1, 1], speed: 6, acceleration: 1000, reach: 1, noise: 0}, x: {axis: x}, y: {axis: y}}"
    recipe = load_recipe("arm-so101", [f"--robot={{driver: {{type: cart}}, joints: {joints}}}"])
    refused = 0
    for seed in range(40):
        driver, pushes = VelocityRobot(), {"arm": lambda: Push(np.ones(6))}
        spec, sent, _ = run_session(
            rig,
            recipe.robot,
            driver,
            lambda spec, pushes=pushes: Steering(pushes, recipe.operator.device, spec, {}),
            fault,
            np.random.default_rng(seed),
            lambda name, down, driver=driver: setattr(driver, "down", down),
        )
        assert_safe(spec, sent)
        refused += None in sent
    assert (refused > 5) == (fault == "bus")
