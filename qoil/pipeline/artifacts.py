"""Opens what earlier stages made or the recipe points to, or says which command makes it."""

from pathlib import Path

from qoil.errors import UserError
from qoil.hardware import best_device
from qoil.hub import locate
from qoil.pipeline.planner import Base, NoBase
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run_folder import RunFolder
from qoil.residual.checkpoint import WEIGHTS, find_residual, load_residual
from qoil.residual.network import Residual
from qoil.vla.checkpoint import find_checkpoint
from qoil.vla.demos import Demos
from qoil.vla.frozen import open_frozen


def open_demos(run: RunFolder) -> Demos:
    settings = run.recipe.demos
    if settings.path:
        return Demos(locate(settings.path, "demos.path", "dataset"), settings)
    if not run.demos.exists():
        raise UserError(f"There are no demos in {run.root} yet. Run `collect` first, or set --demos.path=DIR.")
    return Demos(run.demos, settings)


def training_demos(run: RunFolder) -> Demos | None:
    return open_demos(run) if run.recipe.uses_demos else None


def vla_folder(run: RunFolder) -> Path:
    if not run.recipe.vla:
        raise UserError("This recipe has no VLA.")
    if source := run.recipe.vla.finetuned:
        return find_checkpoint(source, "vla.finetuned")
    if not run.vla.exists():
        raise UserError(f"There is no fine-tuned VLA in {run.root} yet. Run `finetune` first.")
    return run.vla


def residual_folder(run: RunFolder) -> Path:
    """The run's own residual, or else the one that it starts from."""
    if (run.residual / WEIGHTS).exists():
        return run.residual
    if source := run.recipe.residual.pretrained:
        return find_residual(source, "residual.pretrained")
    raise UserError(f"There is no residual in {run.root} yet. Run `online` first.")


def open_residual(run: RunFolder) -> Residual:
    return load_residual(residual_folder(run))


def open_base(run: RunFolder, demos: Demos | None = None) -> Base:
    """The VLA, set up as for `demos` or, without them, as the residual was trained."""
    if not run.recipe.vla:
        actions = robot_spec(run.recipe).layout.action
        return NoBase(run.recipe.instruction or "", 2 * run.recipe.residual.horizon, len(actions))
    folder = vla_folder(run)
    if demos is None:
        config = open_residual(run).config
        layout, instruction = config.layout, config.instruction
    else:
        layout, instruction = demos.layout, instruction_for(run.recipe, demos)
    base = open_frozen(folder, layout, instruction, best_device())
    require_long_plans(run.recipe, base.chunk_size)
    return base


def instruction_for(recipe: Recipe, demos: Demos) -> str:
    """The VLA must be given words that it was fine-tuned on."""
    taught = sorted(set(demos.instructions))
    if recipe.instruction in taught or (recipe.instruction is None and len(taught) == 1):
        return recipe.instruction or taught[0]
    raise UserError(f"Set `instruction` to one that the demos use: {taught}. It is now {recipe.instruction!r}.")


def require_long_plans(recipe: Recipe, steps: int) -> None:
    if steps < 2 * recipe.residual.horizon:
        raise UserError(
            f"The VLA plans {steps} steps, and must plan twice residual.horizon ({recipe.residual.horizon})."
        )
