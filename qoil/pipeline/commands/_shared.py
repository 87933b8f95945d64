"""What the commands that use a residual do first. This module alone chooses between this machine and a server."""

from contextlib import AbstractContextManager, closing

from qoil.common.errors import UserError
from qoil.pipeline.commands.collect import restore_demos
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.remote.client import Link, remote_workers
from qoil.pipeline.robots import robot_spec, robot_spec_for_demos, with_time_limit
from qoil.pipeline.run import artifacts
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.lineage import Lineage
from qoil.pipeline.training.workers import Workers, local_workers, open_trainer
from qoil.vla.data.demos import Demos


def open_task(run: RunFolder) -> tuple[RobotSpec, str, Demos | None]:
    """The robot, the instruction and the demos, checked against each other. With a server, the demos are there."""
    recipe = run.recipe
    if recipe.server:
        with closing(Link(recipe.server)) as link:
            task = link.task()
        if recipe.instruction not in (None, task.instruction):
            raise UserError(f"The server's instruction is {task.instruction!r}, and here it is {recipe.instruction!r}.")
        spec = robot_spec(recipe, task.layout, "the server's demos")
        return with_time_limit(recipe, spec, task.median_demo_steps), task.instruction, None
    restore_demos(run)
    demos = artifacts.training_demos(run)
    return robot_spec_for_demos(recipe, demos), artifacts.instruction_for(recipe, demos), demos


def task_to_run(run: RunFolder) -> tuple[RobotSpec, str]:
    """The robot and the instruction. A VLA or a residual from elsewhere can run without its demos."""
    recipe = run.recipe
    if recipe.server or artifacts.has_demos(run) or is_trained(run) or recipe.robot.max_steps == "demos":
        return open_task(run)[:2]
    config = artifacts.open_residual(run).config if recipe.residual.pretrained or not recipe.vla else None
    spec = robot_spec(recipe, config.layout if config else None, "the residual")
    if not (instruction := recipe.instruction or (config.instruction if config else spec.instruction)):
        raise UserError("Set `instruction` in the recipe: the words that the VLA was fine-tuned on.")
    return spec, instruction


def open_workers(run: RunFolder, spec: RobotSpec, instruction: str, learn: bool) -> AbstractContextManager[Workers]:
    return remote_workers(run, spec, learn) if run.recipe.server else local_workers(run, spec, instruction, learn)


def is_trained(run: RunFolder) -> bool:
    return run.residual.exists() or len(EpisodeStore(run.episodes)) > 0


def catch_up(run: RunFolder) -> None:
    """Learn again whatever no longer follows from the run's episodes and settings."""
    if not is_trained(run):
        return
    spec, instruction, demos = open_task(run)
    with run.writing():
        lineage = None if run.recipe.server else Lineage(run, spec, artifacts.base_identity(run), instruction, demos)
        if not lineage or not lineage.is_current(run.residual):
            learn_from_episodes(run, spec)


def learn_from_episodes(run: RunFolder, spec: RobotSpec) -> None:
    if not run.recipe.server:
        open_trainer(run, spec).finish()
        return
    with remote_workers(run, spec, learn=True):
        pass  # it opens once the server has caught up
