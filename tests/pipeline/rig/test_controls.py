import os
import pty
import select
import sys
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import evdev
import numpy as np
import pytest

from qoil.pipeline.interfaces import Observation
from qoil.pipeline.operator.person import Person
from qoil.pipeline.operator.phases import Event
from qoil.pipeline.operator.realtime import Signals
from qoil.pipeline.operator.state import RunState
from qoil.pipeline.operator.terminal import Terminal
from qoil.pipeline.recipe.rig import PedalSettings
from qoil.pipeline.rig.pedals import Pedals

AT_REST = Observation(np.zeros(1), {}, np.zeros(1), np.zeros(1))
KEYS = {"left": evdev.ecodes.KEY_A, "middle": evdev.ecodes.KEY_B, "right": evdev.ecodes.KEY_C}


@pytest.mark.parametrize(
    ("presses", "phases", "outcome"),
    [
        ("middle middle middle right right", "policy operator policy policy policy", "success"),
        ("middle middle left middle left left", "policy operator paused operator paused paused", "failure"),
        ("right left middle left right", "paused paused policy paused paused", "success"),
    ],
)
def test_three_pedals_run_a_whole_episode(monkeypatch, presses, phases, outcome):
    reports, seconds = [], count(1)
    device = SimpleNamespace(grab=lambda: None, read_one=lambda: reports.pop(0) if reports else None)
    monkeypatch.setattr(evdev, "InputDevice", lambda path: device)
    hands = SimpleNamespace(steer=lambda observation, engaged: observation.command, hold=lambda: None)
    person = Person([Pedals(PedalSettings(path="pedals"))], hands, {"arm": np.ones(1, bool)}, stages=2)
    person.begin(1, "assist")
    seen = []
    for pedal in presses.split():
        reports += [
            evdev.InputEvent(next(seconds), 0, evdev.ecodes.EV_KEY, KEYS[pedal], value) for value in (1, 2, 2, 0)
        ]
        decision = person.decide(AT_REST)
        seen.append("paused" if decision.paused else "operator" if decision.takeover.any() else "policy")
    assert (seen[:-1], decision.outcome) == (phases.split()[:-1], outcome)


def test_keys_arrive_through_a_terminal_and_losing_it_means_quit(monkeypatch):
    remote, local = pty.openpty()
    with os.fdopen(local) as stdin, closing(Signals()) as signals:
        monkeypatch.setattr(sys, "stdin", stdin)
        with closing(Terminal(RunState(None))) as terminal:
            os.write(remote, b"T\x1b[D\x1b[15~x2")  # with the left arrow and F5
            select.select([local], [], [], 10)
            assert terminal.events() == [Event("take_over"), Event("stage", stage=2)]
            os.close(remote)
            terminal.events()
        assert signals.events() == [Event("quit")] and signals.unattended
