"""`check`: try everything that a run needs, and list every problem. It moves nothing and writes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from qoil.common.errors import Caution, UserError
from qoil.common.hardware import best_device
from qoil.pipeline.commands._shared import open_task
from qoil.pipeline.console.page import Page
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.recipe.rig import PersonSettings, RigSettings
from qoil.pipeline.robots import rig_driver, robot_spec, robot_spec_for_demos
from qoil.pipeline.run import artifacts
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.resources import require_disk, require_gpu_if_needed
from qoil.pipeline.station import open_station
from qoil.residual.checkpoint import load_residual, require_base
from qoil.vla.bases import planned_steps
from qoil.vla.data.demos import Demos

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
        raise UserError(f"Found {problems} {'problem' if problems == 1 else 'problems'}.")


def _passes(title: str, attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except Caution as caution:
        console.print(f"caution  {title}: {caution}")
        return True
    except UserError as error:
        console.print(f"PROBLEM  {title}: {error}")
        return False
    console.print(f"ok       {title}")
    return True


def _caution(note: str) -> None:
    raise Caution(note)


def _robot_checks(run: RunFolder) -> Iterator[Check]:
    recipe = run.recipe
    yield (
        ("server", partial(open_task, run))
        if recipe.server
        else ("GPU, if needed", partial(require_gpu_if_needed, run))
    )
    spec = robot_spec(recipe)
    yield "disk space", partial(require_disk, run, spec)
    if isinstance(recipe.robot, RigSettings) and isinstance(recipe.operator, PersonSettings):
        from qoil.pipeline.rig.preflight.demos import require_reach_for_grips
        from qoil.pipeline.rig.preflight.devices import device_probes

        yield "grippers' reach", partial(require_reach_for_grips, spec)
        yield from device_probes(recipe.robot, recipe.operator, spec, rig_driver(recipe.robot))
    else:

        def start_simulator() -> None:
            with open_station(recipe, spec, Page(run).subscribers if recipe.on_the_clock else []):
                pass

        yield "simulator", start_simulator


def _stored_work_checks(run: RunFolder) -> Iterator[Check]:
    recipe = run.recipe
    has_vla = not recipe.server and (run.vla.exists() or (recipe.vla and recipe.vla.finetuned))
    if (vla := recipe.vla) and not has_vla and not recipe.server:
        yield "model to fine-tune", lambda: artifacts.require_long_plans(recipe, planned_steps(vla))
    if recipe.residual.pretrained or run.residual.exists():
        yield "residual", lambda: artifacts.open_residual(run)
        if has_vla:
            yield (
                "residual on its VLA",
                lambda: require_base(artifacts.open_residual(run), artifacts.base_identity(run)),
            )
    if run.episodes.exists():
        yield "episodes", lambda: list(EpisodeStore(run.episodes))
    for name, folder in artifacts.other_residuals(recipe).items():
        yield f"residual '{name}'", partial(load_residual, folder)
    if recipe.demos.path or run.demos.exists():
        demos = artifacts.open_demos(run)
        yield f"{len(demos.episodes)} demos", lambda: [demos.images(episode[-1:]) for episode in demos.episodes]
        for note in demos.notes:
            yield "demos", partial(_caution, note)
        yield "demos against the robot", lambda: robot_spec_for_demos(recipe, demos)
        yield "instruction", lambda: artifacts.instruction_for(recipe, demos)
        if has_vla:
            yield "fine-tuned VLA", lambda: artifacts.open_base(run, demos.layout, demos.instructions[0])
        if isinstance(recipe.robot, RigSettings):
            yield from _limit_checks(run, demos, bool(has_vla))
    elif has_vla:
        yield "fine-tuned VLA", lambda: artifacts.open_base(run, robot_spec(recipe).layout, "")


def _limit_checks(run: RunFolder, demos: Demos, has_vla: bool) -> Iterator[Check]:
    from qoil.pipeline.rig.preflight.demos import require_limits_fit, require_time_for_demos
    from qoil.pipeline.rig.preflight.plans import require_usable_plans

    recipe = run.recipe
    try:
        spec = robot_spec(recipe, demos.layout)
        base = has_vla and artifacts.open_base(run, demos.layout, artifacts.instruction_for(recipe, demos))
    except UserError:  # it has been reported above
        return
    yield "limits against the demos", partial(require_limits_fit, spec, demos)
    yield "time limit against the demos", partial(require_time_for_demos, spec, demos)
    if base:
        yield (
            "VLA's plans",
            partial(require_usable_plans, base, spec, demos, recipe.residual.horizon, recipe.on_the_clock),
        )
