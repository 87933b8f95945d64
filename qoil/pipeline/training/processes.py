"""An object that lives in a process of its own, so that its work never delays the control loop."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import torch

from qoil.common.errors import UserError
from qoil.common.garbage import collect_garbage_rarely
from qoil.common.hardware import fastest_exact_products

START_METHOD = "spawn"
IDLE = 19  # the highest niceness


def process_context() -> Any:
    """A forked copy of this process would not survive its threads, its renderer or its GPU."""
    return multiprocessing.get_context(START_METHOD)


class Worker:
    """Calls to it return at once."""

    def __init__(self, name: str, build: Callable[[], Any], niceness: int) -> None:
        self._name = name
        others = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(1, process_context())
        self._starting = self._pool.submit(_start, build, niceness)
        self._pending: list[Future[Any]] = [self._starting]
        (self.process,) = set(multiprocessing.active_children()) - others

    def has_started(self) -> bool:
        return self._starting.done()

    def check(self) -> bool:
        """Raises if a call has failed or the process has died. True if it has nothing left to do."""
        while self._pending and self._pending[0].done():
            self.result(self._pending.pop(0))
        if not self.process.is_alive():
            raise self._died()
        return not self._pending

    def wait(self) -> None:
        while self._pending:
            self.result(self._pending.pop(0))

    def close(self) -> None:
        self.process.kill()  # all that it writes is atomic
        self._pool.shutdown(cancel_futures=True)

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        self.check()
        self._pending.append(self._pool.submit(_call, method, *arguments))
        return self._pending[-1]

    def result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except BrokenProcessPool:
            raise self._died() from None

    def _died(self) -> UserError:
        return UserError(f"The {self._name}'s process died (exit code {self.process.exitcode}). Is memory short?")


_resident: Any = None  # in a worker's process, the object that it serves


def _start(build: Callable[[], Any], niceness: int) -> None:
    global _resident
    exit_with_parent()
    collect_garbage_rarely()
    os.nice(niceness)
    if niceness == IDLE and sys.platform == "linux":  # the control loop then preempts it at once
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    torch.set_num_threads(max((os.cpu_count() or 1) // 2 - 1, 1))
    with fastest_exact_products():
        _resident = build()


@fastest_exact_products()
def _call(method: str, *arguments: Any) -> Any:
    return getattr(_resident, method)(*arguments)


def exit_with_parent() -> None:
    """For a worker's process. Ctrl-C and a hang-up are left to the parent, which must first make the arms safe."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.setpgid(0, 0)
    threading.Thread(target=watch, daemon=True).start()
