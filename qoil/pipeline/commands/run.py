"""`run`: every stage that is not done yet, in order."""

from qoil.pipeline.commands.collect import collect
from qoil.pipeline.commands.online import online
from qoil.pipeline.interfaces import Subscribers
from qoil.pipeline.publish import require_token
from qoil.pipeline.remote.messages import token
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run.artifacts import instruction_for, open_demos, other_residuals, require_long_plans, vla_folder
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.metrics import require_tracker
from qoil.pipeline.run.resources import require_gpu_if_needed
from qoil.residual.files import find_residual
from qoil.vla.bases import planned_steps


def run(run: RunFolder, subscribers: Subscribers = ()) -> None:
    prepare(run, subscribers)
    online(run, subscribers)
    from qoil.pipeline.commands.evaluate import evaluate  # each stage's libraries load when it comes to them

    evaluate(run, subscribers)


def prepare(run: RunFolder, subscribers: Subscribers = ()) -> None:
    """The stages before `online`."""
    _refuse_what_would_fail_later(run)
    if run.recipe.robot.uses_demos:
        collect(run, subscribers)
    if run.recipe.vla and not run.recipe.server:
        from qoil.pipeline.commands.finetune import finetune

        finetune(run)


def _refuse_what_would_fail_later(run: RunFolder) -> None:
    recipe = run.recipe
    if recipe.demos.path:
        demos = open_demos(run)
        robot_spec_for_demos(recipe, demos)
        instruction_for(recipe, demos)
    if recipe.server:
        token()
    elif recipe.vla and (recipe.vla.finetuned or run.vla.exists()):
        vla_folder(run)
    elif recipe.vla:
        require_gpu_if_needed(run)
        require_long_plans(recipe, planned_steps(recipe.vla))
    if recipe.residual.pretrained:
        find_residual(recipe.residual.pretrained, "residual.pretrained")
    other_residuals(recipe)
    require_tracker(run)
    if recipe.online.push_to:
        require_token()
