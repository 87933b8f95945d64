"""Opens what earlier stages made, or says which command makes it."""

from qoil.errors import UserError
from qoil.pipeline.run_folder import RunFolder
from qoil.residual.checkpoint import WEIGHTS, load_residual
from qoil.residual.network import Residual
from qoil.vla.demos import Demos
from qoil.vla.frozen import FrozenVla
from qoil.weights import best_device


def open_demos(run: RunFolder) -> Demos:
    if path := run.recipe.demos.path:
        if not (path / "meta" / "info.json").is_file():
            raise UserError(f"demos.path: {path} is not a LeRobot dataset: it has no meta/info.json.")
        return Demos(path)
    if not run.demos.exists():
        raise UserError(f"There are no demos in {run.root} yet. Run `collect` first, or set --demos.path=DIR.")
    return Demos(run.demos)


def open_base(run: RunFolder) -> FrozenVla:
    if not run.vla.exists():
        raise UserError(f"There is no fine-tuned VLA in {run.root} yet. Run `finetune` first.")
    return FrozenVla(run.vla, run.recipe.instruction, best_device())


def open_residual(run: RunFolder) -> Residual:
    if not (run.residual / WEIGHTS).exists():
        raise UserError(f"There is no residual in {run.root} yet. Run `online` first.")
    return load_residual(run.residual)
