"""Another run's policy as the simulated operator's corrector, and its task critic as V*."""

from pathlib import Path

import torch
from numpy.typing import NDArray

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.pipeline.artifacts import open_base
from qoil.pipeline.history import open_learner
from qoil.pipeline.interfaces import Observation
from qoil.pipeline.planner import InlinePlanner
from qoil.pipeline.policy import situation_of
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run_folder import RunFolder
from qoil.rl.losses import task_target
from qoil.rl.methods import METHODS


class TrainedExpert:
    def __init__(self, folder: str, layout: Layout) -> None:
        root = Path(folder).expanduser()
        if not (root / "residual").is_dir():
            raise UserError(f"operator.expert: {folder} is not a run folder with a trained residual.")
        run = RunFolder(load_recipe(str(root / "recipe.yaml"), [f"--out={root}"]))
        if task_target not in METHODS[run.recipe.online.method].targets:
            raise UserError(f"operator.expert: {folder} ran {run.recipe.online.method}, which has no task critic.")
        self._learner = open_learner(run)
        if differences := self._learner.acting.config.layout.differences(layout, folder, "the recipe's robot"):
            raise UserError("\n".join(differences))
        self._planner = InlinePlanner(open_base(run))

    def progress(self, observation: Observation | None) -> float:
        assert observation, "the recipe gives a stand-in no trained expert"
        residual, plan = self._learner.acting, self._planner.plan(observation, seed=0)
        limits = residual.config.limits
        base = plan.actions[: residual.config.horizon].clip(limits.low, limits.high).astype("float32")
        self._situation = situation_of(residual, plan.features, observation, base)
        return float(self._learner.value(self._situation))

    @torch.no_grad()
    def action(self) -> NDArray:
        return self._learner.acting(self._situation)[0, 0].numpy()
