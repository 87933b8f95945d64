"""`run`: every stage that is not done yet, in order."""

from qoil.pipeline.artifacts import instruction_for, open_demos, require_long_plans, vla_folder
from qoil.pipeline.console.page import Page
from qoil.pipeline.publish import require_token
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.stages.collect import collect
from qoil.pipeline.stages.evaluate import evaluate
from qoil.pipeline.stages.finetune import finetune
from qoil.pipeline.stages.online import online
from qoil.residual.checkpoint import find_residual
from qoil.vla.start import planned_steps


def run(run: RunFolder, page: Page | None = None) -> None:
    prepare(run, page)
    online(run, page)
    evaluate(run, page)


def prepare(run: RunFolder, page: Page | None = None) -> None:
    """The stages before `online`."""
    _refuse_what_would_fail_later(run)
    if run.recipe.uses_demos:
        collect(run, page)
    if run.recipe.vla:
        finetune(run)


def _refuse_what_would_fail_later(run: RunFolder) -> None:
    recipe = run.recipe
    if recipe.demos.path:
        demos = open_demos(run)
        robot_spec_for_demos(recipe, demos)
        instruction_for(recipe, demos)
    if recipe.vla and (recipe.vla.finetuned or run.vla.exists()):
        vla_folder(run)
    elif recipe.vla:
        require_long_plans(recipe, planned_steps(recipe.vla))
    if recipe.residual.pretrained:
        find_residual(recipe.residual.pretrained, "residual.pretrained")
    for name, source in recipe.evaluate.others.items():
        find_residual(source, f"evaluate.others.{name}")
    if recipe.online.push_to:
        require_token()
