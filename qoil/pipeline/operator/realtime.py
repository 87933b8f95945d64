"""Keeps the interpreter from delaying the control loop, and turns signals into requests."""

import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

import torch

from qoil.common.garbage import short_collections
from qoil.pipeline.operator.phases import Event, Status


@contextmanager
def low_latency() -> Iterator[None]:
    threads, interval = torch.get_num_threads(), sys.getswitchinterval()
    torch.set_num_threads(1)
    sys.setswitchinterval(0.0005)  # how long another thread may keep the loop waiting
    try:
        with short_collections(), _ahead_of_other_programs():
            yield
    finally:
        sys.setswitchinterval(interval)
        torch.set_num_threads(threads)


@contextmanager
def _ahead_of_other_programs() -> Iterator[None]:
    """Real-time priority for this thread alone, on Linux and where the user is allowed it."""
    with ExitStack() as stack:
        with suppress(AttributeError, PermissionError):
            before = os.sched_getscheduler(0) | os.SCHED_RESET_ON_FORK, os.sched_getparam(0)
            os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
            stack.callback(os.sched_setscheduler, 0, *before)
        yield


class Signals:
    """A panel on which Ctrl-C, SIGTERM and a hang-up press 'save and quit'. They never interrupt a move or a save."""

    def __init__(self) -> None:
        self.unattended = False  # nobody is there to answer a question
        self._pressed = False
        self._saved = {
            number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        }

    def events(self) -> list[Event]:
        pressed, self._pressed = self._pressed, False
        return [Event("quit")] if pressed else []

    def show(self, status: Status) -> None:
        pass

    def close(self) -> None:
        for number, handler in self._saved.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._pressed = True
        self.unattended |= number != signal.SIGINT
        if number == signal.SIGHUP:
            for stream in (1, 2):
                if not _is_file(stream):  # writing to a terminal that has gone would raise
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)
