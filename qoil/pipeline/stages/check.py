"""`check`: try everything that a run needs, and list every problem. It moves nothing and writes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from qoil.errors import UserError
from qoil.hardware import best_device
from qoil.pipeline.artifacts import (
    instruction_for,
    open_base,
    open_demos,
    open_residual,
    require_long_plans,
    vla_folder,
)
from qoil.pipeline.console.page import Page
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.recipe.rig import PersonSettings, RigSettings
from qoil.pipeline.robots import rig_driver, robot_spec, robot_spec_for_demos
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.station import open_station
from qoil.residual.checkpoint import find_residual, load_residual, require_base
from qoil.vla.frozen import open_frozen
from qoil.vla.start import planned_steps

type Check = tuple[str, Callable[[], object]]


def check(run: RunFolder) -> None:
    console.print(f"ok       recipe (computing on {best_device()})")
    problems = 0
    for group in (_robot_checks(run), _stored_work_checks(run)):
        try:
            for title, attempt in group:
                problems += not _passes(title, attempt)
        except UserError as error:  # nothing else in the group can be tried
            console.print(f"PROBLEM  {error}")
            problems += 1
    if problems:
        raise UserError(f"Found {problems} problem{'s' * (problems > 1)}.")


def _passes(title: str, attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except UserError as error:
        console.print(f"PROBLEM  {title}: {error}")
        return False
    console.print(f"ok       {title}")
    return True


def _robot_checks(run: RunFolder) -> Iterator[Check]:
    recipe = run.recipe
    spec = robot_spec(recipe)
    if isinstance(recipe.robot, RigSettings) and isinstance(recipe.operator, PersonSettings):
        from qoil.pipeline.rig.probe import device_probes

        yield from device_probes(recipe.robot, recipe.operator, spec, rig_driver(recipe.robot))
    else:

        def start_simulator() -> None:
            with open_station(recipe, spec, Page() if recipe.on_the_clock else None):
                pass

        yield "simulator", start_simulator


def _stored_work_checks(run: RunFolder) -> Iterator[Check]:
    recipe = run.recipe
    has_vla = run.vla.exists() or (recipe.vla and recipe.vla.finetuned)
    if (vla := recipe.vla) and not has_vla:
        yield "model to fine-tune", lambda: require_long_plans(recipe, planned_steps(vla))
    if recipe.residual.pretrained or run.residual.exists():
        yield "residual", lambda: open_residual(run)
        if has_vla:
            yield "residual on its VLA", lambda: require_base(open_residual(run), open_base(run).identity)
    if run.episodes.exists():
        yield "episodes", lambda: list(EpisodeStore(run.episodes))
    for name, source in recipe.evaluate.others.items():
        yield f"residual '{name}'", partial(_load_other, name, source)
    if recipe.demos.path or run.demos.exists():
        demos = open_demos(run)
        yield f"{len(demos.episodes)} demos", lambda: [demos.images(episode[-1:]) for episode in demos.episodes]
        yield "demos against the robot", lambda: robot_spec_for_demos(recipe, demos)
        yield "instruction", lambda: instruction_for(recipe, demos)
        if has_vla and not run.residual.exists():
            yield "fine-tuned VLA", lambda: open_base(run, demos)
    elif has_vla:
        yield "fine-tuned VLA", lambda: open_frozen(vla_folder(run), robot_spec(recipe).layout, "", best_device())


def _load_other(name: str, source: str) -> None:
    load_residual(find_residual(source, f"evaluate.others.{name}"))
