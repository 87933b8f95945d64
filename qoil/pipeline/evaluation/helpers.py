"""Shares a simulation's trials with other processes. A trial depends only on its seed, so the result is the same."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial

import torch

from qoil.common.hardware import best_device
from qoil.pipeline.display import console
from qoil.pipeline.episode import Episode
from qoil.pipeline.evaluation.trials import Trial
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.training.processes import Worker

MOST_WORKERS = 4  # by default, since each holds its own VLA and libraries
WORTH_SHARING = 5000  # steps. Fewer are over before another process has started
LENT_AT_ONCE = 2  # so that a helper has its next trial while this process is busy with one

type Runner = Callable[[Trial], Episode]


@contextmanager
def open_helpers(
    recipe: Recipe, steps: int, open_runner: Callable[[], AbstractContextManager[Runner]]
) -> Iterator[list[Worker]]:
    """They start in the background. `steps` is the most that the trials can take."""
    if recipe.on_the_clock or recipe.server:
        yield []
        return
    on_cpu, threads = best_device().type == "cpu", torch.get_num_threads()
    usual = min(os.cpu_count() or 1, MOST_WORKERS) if on_cpu and steps >= WORTH_SHARING else 1
    with ExitStack() as stack:
        torch.set_num_threads(1)  # so that sums round the same way in every process
        stack.callback(torch.set_num_threads, threads)
        start = partial(Worker, "evaluation", partial(_Helper, open_runner), niceness=0)
        yield [stack.enter_context(closing(start())) for _ in range((recipe.evaluate.workers or usual) - 1)]


def shared_trials(
    trials: Sequence[Trial], run_here: Callable[[Trial], None], helpers: list[Worker]
) -> Iterator[tuple[Trial, Episode | None]]:
    """Yields each trial as it ends, with its episode if a helper ran it."""
    waiting, lent = deque(trials), dict[Future[Episode], tuple[Worker, Trial]]()
    while waiting or lent:
        for helper in filter(Worker.has_started, helpers):
            while len(waiting) > 1 and sum(own is helper for own, _ in lent.values()) < LENT_AT_ONCE:
                trial = waiting.popleft()
                lent[helper.call("run", trial)] = helper, trial
        if waiting:
            run_here(trial := waiting.popleft())
            yield trial, None
        for future in wait(lent, 0 if waiting else None, FIRST_COMPLETED).done:
            helper, trial = lent.pop(future)
            yield trial, helper.result(future)


class _Helper:
    def __init__(self, open_runner: Callable[[], AbstractContextManager[Runner]]) -> None:
        torch.set_num_threads(1)
        console.quiet = True
        self._opened = open_runner()  # until the process is killed
        self.run = self._opened.__enter__()
