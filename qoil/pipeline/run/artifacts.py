"""Opens what earlier stages made or the recipe points to, or says which command makes it."""

from pathlib import Path

import torch

from qoil.common.errors import UserError
from qoil.common.hardware import best_device
from qoil.common.hub import locate
from qoil.common.layout import Layout
from qoil.common.provenance import Inputs, changes
from qoil.common.weights import read_tensors
from qoil.pipeline.control.planner import Base, NoBase
from qoil.pipeline.display import console
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.run.folder import RunFolder, read_record
from qoil.pipeline.run.history import LEARNER, LEARNER_VERSION
from qoil.residual.checkpoint import load_residual
from qoil.residual.files import WEIGHTS, find_residual, residual_hash
from qoil.residual.network import Residual
from qoil.rl.learner import Learner
from qoil.vla.bases import open_frozen, require_plans_near_demos
from qoil.vla.data.demos import Demos
from qoil.vla.files import content_hash, find_checkpoint, follow_move


def open_demos(run: RunFolder) -> Demos:
    settings = run.recipe.demos
    if settings.path:
        return Demos([locate(run.resolve(path), "demos.path", "dataset") for path in settings.paths], settings)
    if not run.demos.exists():
        raise UserError(f"There are no demos in {run.root} yet. Run `collect` first, or set --demos.path=DIR.")
    return Demos(run.demos, settings)


def training_demos(run: RunFolder) -> Demos | None:
    if not run.recipe.robot.uses_demos:
        return None
    demos = open_demos(run)
    if run.trains_its_vla:
        run.require_fresh_vla({"the demos' content": demos.identity})
    return demos


def has_demos(run: RunFolder) -> bool:
    return bool(run.recipe.demos.path) or run.demos.exists()


def vla_folder(run: RunFolder) -> Path:
    if not run.recipe.vla:
        raise UserError("This recipe has no VLA.")
    if source := run.recipe.vla.finetuned:
        return find_checkpoint(run.resolve(source), "vla.finetuned")
    if not run.vla.exists():
        raise UserError(f"There is no fine-tuned VLA in {run.root} yet. Run `finetune` first.")
    follow_move(run.vla)
    return run.vla


def base_identity(run: RunFolder) -> str:
    return content_hash(vla_folder(run)) if run.recipe.vla else NoBase.identity


def distilled_inputs(run: RunFolder) -> Inputs:
    """What `distilled/` must have been made from. The residual stands for the VLA, the demos and the episodes."""
    settings = run.recipe.model_dump(mode="json", include={"distill": True, "finetune": {"train", "lr", "batch_size"}})
    return {"the residual": residual_hash(residual_folder(run)), **settings}


def with_distilled_vla(run: RunFolder) -> RunFolder | None:
    """The run as if the distilled VLA were its base, if there is one that follows from it."""
    vla = run.recipe.vla
    if not vla or run.recipe.server or not run.distilled.exists() or not has_residual(run):
        return None
    if found := changes(read_record(run.distilled), distilled_inputs(run)):
        console.print(f"{run.distilled} is left out, since {found[0]}. Run `distill` again.")
        return None
    follow_move(run.distilled)
    return RunFolder(run.recipe.model_copy(update={"vla": vla.model_copy(update={"finetuned": str(run.distilled)})}))


def has_residual(run: RunFolder) -> bool:
    return (run.residual / WEIGHTS).exists() or bool(run.recipe.residual.pretrained)


def residual_folder(run: RunFolder) -> Path:
    """The run's own residual, or else the one that it starts from."""
    if (run.residual / WEIGHTS).exists():
        return run.residual
    if source := run.recipe.residual.pretrained:
        return find_residual(source, "residual.pretrained")
    raise UserError(f"There is no residual in {run.root} yet. Run `online` first.")


def open_residual(run: RunFolder) -> Residual:
    return load_residual(residual_folder(run))


def open_learner(run: RunFolder) -> Learner:
    """The present critics and residual, on the CPU and without their replay."""
    learner = Learner(load_residual(run.residual), run.recipe.online, torch.device("cpu"))
    learner.load_state_dict(read_tensors(run.residual / LEARNER, LEARNER_VERSION)[0])
    return learner


def other_residuals(recipe: Recipe) -> dict[str, Path]:
    return {name: find_residual(source, f"evaluate.others.{name}") for name, source in recipe.evaluate.others.items()}


def open_base(run: RunFolder, layout: Layout, instruction: str) -> Base:
    if not run.recipe.vla:
        return NoBase(instruction, 2 * run.recipe.residual.horizon, len(layout.action))
    base = open_frozen(vla_folder(run), layout, instruction, best_device())
    require_long_plans(run.recipe, base.chunk_size)
    if has_demos(run) and not run.recipe.vla.trusted:
        require_plans_near_demos(base, open_demos(run))
    return base


def instruction_for(recipe: Recipe, demos: Demos | None) -> str:
    """The VLA must be given words that it was fine-tuned on."""
    if not demos:
        return recipe.instruction or ""
    taught = sorted(set(demos.instructions))
    if recipe.instruction in taught or (recipe.instruction is None and len(taught) == 1):
        return recipe.instruction or taught[0]
    raise UserError(f"Set `instruction` to one that the demos use: {taught}. It is now {recipe.instruction!r}.")


def require_long_plans(recipe: Recipe, steps: int) -> None:
    if steps < 2 * recipe.residual.horizon:
        raise UserError(
            f"The VLA plans {steps} steps, and must plan twice residual.horizon ({recipe.residual.horizon})."
        )
