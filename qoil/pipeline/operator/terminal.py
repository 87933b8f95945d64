"""The terminal as a panel: single keys in, a banner and a bell out. It works over SSH."""

import os
import re
import select
import signal
import sys
import termios
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rich.panel import Panel
from rich.text import Text

from qoil.common.errors import UserError
from qoil.pipeline.display import console
from qoil.pipeline.operator.phases import KEYS, Event, Phase, Status
from qoil.pipeline.operator.state import RunState, View

_COLOURS = {Phase.POLICY: "white on blue", Phase.OPERATOR: "black on green", Phase.HOMING: "white on magenta"}
_BELLS = {Phase.POLICY: 1, Phase.OPERATOR: 2}
# An arrow or function key arrives as an escape sequence, whose letters and digits are not keys.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-9;]*.|O.|.)?")


class Terminal:
    def __init__(self, state: RunState) -> None:
        self._state = state
        if not sys.stdin.isatty():
            raise UserError("The operator's keys need a terminal. Over SSH, use `ssh -t`.")
        self._input = sys.stdin.fileno()
        self._saved_mode = termios.tcgetattr(self._input)
        tty.setcbreak(self._input)
        self._printer = ThreadPoolExecutor(1, "banner")  # a slow link must not delay the control loop
        self._phase: Phase | None = None
        self._gone = False

    def events(self) -> list[Event]:
        if self._gone or not select.select([self._input], [], [], 0)[0]:
            return []
        try:
            typed = os.read(self._input, 1024).decode(errors="ignore")
        except OSError:
            typed = ""
        if not typed:
            self._gone = True
            signal.raise_signal(signal.SIGHUP)  # which nohup or a supervisor may have kept from us
        return [KEYS[key] for key in _ESCAPE_SEQUENCE.sub("", typed).lower() if key in KEYS]

    def show(self, status: Status) -> None:
        bells = _BELLS.get(status.phase, 0) if status.phase != self._phase else 0
        self._printer.submit(_print_banner, status, self._state.view(), bells)
        self._phase = status.phase

    def close(self) -> None:
        self._printer.shutdown()
        with suppress(termios.error):  # it may have gone
            termios.tcsetattr(self._input, termios.TCSAFLUSH, self._saved_mode)


def _print_banner(status: Status, view: View, bells: int) -> None:
    between = status.phase in (Phase.HELD, Phase.WAITING, Phase.JUDGING)
    stage = f"stage {status.stage} done" if status.stage else ""
    details = [view.last, view.work, *view.learning] if between else [" + ".join(status.arms), stage, view.time_left]
    text = Text("\n".join(filter(None, [view.banner, view.note, *details])), justify="center")
    style = f"bold {_COLOURS.get(status.phase, 'black on yellow')}"
    console.print(Panel(text, subtitle=view.keys, padding=1, style=style), soft_wrap=False)
    for _ in range(bells):
        console.bell()
        time.sleep(0.15)
