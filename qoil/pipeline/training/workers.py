"""Planning and learning on this machine: inline in lock-step simulation, and in their own processes on the clock."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from qoil.common.layout import Layout
from qoil.pipeline.control.planner import InlinePlanner, LocalPlans, Plan, Planner
from qoil.pipeline.display import waiting_for
from qoil.pipeline.interfaces import Observation, RobotSpec, Watchdog
from qoil.pipeline.run.artifacts import instruction_for, open_base, training_demos
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.processes import IDLE, Worker
from qoil.pipeline.training.trainer import Trainer, Training


@dataclass(frozen=True)
class Workers:
    planner: Planner
    training: Training | None
    watchdog: Watchdog = lambda: None


@contextmanager
def local_workers(run: RunFolder, spec: RobotSpec, instruction: str, learn: bool) -> Iterator[Workers]:
    """Returns once the VLA has loaded and any learner has caught up, so that nothing fails after a robot connects."""
    recipe = run.recipe
    if not recipe.on_the_clock:
        trainer = open_trainer(run, spec) if learn else None
        plans = LocalPlans(trainer.base) if trainer else _local_plans(run, spec.layout, instruction)
        yield Workers(InlinePlanner(plans, recipe.plan_delay), trainer)
        return
    with ExitStack() as stack:
        training = stack.enter_context(closing(ProcessTraining(run, spec))) if learn else None
        if training:
            with waiting_for("Starting the learner"):
                training.wait()
        build = partial(_local_plans, run, spec.layout, instruction)
        planner: Planner = stack.enter_context(closing(ProcessPlanner(build))) if recipe.vla else InlinePlanner(build())
        if isinstance(planner, ProcessPlanner):
            with waiting_for("Loading the VLA"):
                planner.wait()

        def watchdog() -> None:
            if training:
                training.check()

        yield Workers(planner, training, watchdog)


class ProcessPlanner(Worker):
    def __init__(self, build: Callable[[], LocalPlans]) -> None:
        super().__init__("planner", build, niceness=5)

    def ask(self, observation: Observation, seed: int) -> None:
        self._plan = self.call("plan", observation, seed)

    def take(self) -> Plan | None:
        return self.result(self._plan) if self._plan.done() else None

    def identity(self) -> str:
        return self.result(self.call("identity"))


class ProcessTraining(Worker):
    def __init__(self, run: RunFolder, spec: RobotSpec) -> None:
        super().__init__("learner", partial(_trainer_beside_a_planner, run, spec), niceness=IDLE)

    def learn(self) -> None:
        self.call("learn")

    def finish(self) -> None:
        self.call("finish")
        with waiting_for("Learning from the last episodes"):
            self.wait()


def open_trainer(run: RunFolder, spec: RobotSpec) -> Trainer:
    demos = training_demos(run)
    return Trainer(run, spec, open_base(run, spec.layout, instruction_for(run.recipe, demos)), demos)


def _trainer_beside_a_planner(run: RunFolder, spec: RobotSpec) -> Trainer:
    """From here on each episode comes with its plans."""
    trainer = open_trainer(run, spec)
    trainer.base.keep_only_features()
    return trainer


def _local_plans(run: RunFolder, layout: Layout, instruction: str) -> LocalPlans:
    return LocalPlans(open_base(run, layout, instruction))
