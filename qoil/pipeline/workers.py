"""Planning and learning: inline in lock-step simulation, and in their own processes on the clock."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from qoil.errors import UserError
from qoil.pipeline.artifacts import open_base, training_demos
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.planner import InlinePlanner, Plan, Planner
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.trainer import Trainer, Training

IDLE = 19  # the highest niceness


@dataclass(frozen=True)
class Workers:
    planner: Planner
    training: Training
    check: Callable[[], None] = lambda: None  # raises if the learner has died


@contextmanager
def open_planner(run: RunFolder, on_the_clock: bool) -> Iterator[Planner]:
    """Returns once the VLA has loaded, so that a bad checkpoint is found before a robot connects."""
    if not on_the_clock or not run.recipe.vla:
        yield _planner(run)
        return
    with closing(RemotePlanner(run)) as planner:
        planner.wait()
        yield planner


@contextmanager
def open_workers(run: RunFolder, spec: RobotSpec) -> Iterator[Workers]:
    """As `open_planner`, with a learner too."""
    if not run.recipe.on_the_clock:
        trainer = _trainer(run, spec)
        yield Workers(InlinePlanner(trainer.base), trainer)
        return
    with closing(RemoteTraining(run, spec)) as training:
        training.wait()  # it writes the first residual, which says how to set up the VLA
        with open_planner(run, on_the_clock=True) as planner:
            yield Workers(planner, training, training.check)


class _Remote:
    """An object that lives in a process of its own. Calls to it return at once."""

    def __init__(self, name: str, build: Callable[[], Any], niceness: int) -> None:
        self._name = name
        others = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pending: list[Future[Any]] = [self._pool.submit(_start, build, niceness)]
        (self.process,) = set(multiprocessing.active_children()) - others

    def check(self) -> None:
        while self._pending and self._pending[0].done():
            self._result(self._pending.pop(0))
        if not self.process.is_alive():
            raise self._died()

    def wait(self) -> None:
        while self._pending:
            self._result(self._pending.pop(0))

    def close(self) -> None:
        self.process.kill()  # all that it writes is atomic
        self._pool.shutdown(cancel_futures=True)

    def _call(self, method: str, *arguments: Any) -> Future[Any]:
        self.check()
        self._pending.append(self._pool.submit(_call, method, *arguments))
        return self._pending[-1]

    def _result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except BrokenProcessPool:
            raise self._died() from None

    def _died(self) -> UserError:
        return UserError(f"The {self._name}'s process died (exit code {self.process.exitcode}). Is memory short?")


class RemotePlanner(_Remote):
    def __init__(self, run: RunFolder) -> None:
        super().__init__("planner", partial(_planner, run), niceness=5)

    def ask(self, observation: Observation, seed: int) -> None:
        self._plan = self._call("plan", observation, seed)

    def take(self) -> Plan | None:
        return self._result(self._plan) if self._plan.done() else None

    def identity(self) -> str:
        return self._result(self._call("identity"))


class RemoteTraining(_Remote):
    def __init__(self, run: RunFolder, spec: RobotSpec) -> None:
        super().__init__("learner", partial(_trainer, run, spec), niceness=IDLE)

    def learn(self, episodes: int) -> None:
        self._call("learn", episodes)

    def finish(self) -> None:
        self._call("finish")
        self.wait()


def _planner(run: RunFolder) -> InlinePlanner:
    return InlinePlanner(open_base(run))


def _trainer(run: RunFolder, spec: RobotSpec) -> Trainer:
    demos = training_demos(run)
    return Trainer(run, spec, open_base(run, demos), demos)


_resident: Any = None  # in a worker's process, the object that it serves


def _start(build: Callable[[], Any], niceness: int) -> None:
    global _resident
    exit_with_parent()
    os.nice(niceness)
    if niceness == IDLE and sys.platform == "linux":  # the control loop then preempts it at once
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    torch.set_num_threads(max((os.cpu_count() or 1) // 2 - 1, 1))
    _resident = build()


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
