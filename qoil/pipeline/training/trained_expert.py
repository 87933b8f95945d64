"""A trained policy as the simulated operator's corrector."""

from pathlib import Path

import torch
from lerobot.utils.constants import OBS_STATE
from numpy.typing import NDArray

from qoil.common.errors import UserError
from qoil.common.hardware import best_device
from qoil.common.layout import Layout
from qoil.common.paths import expand_home
from qoil.common.seeds import derive_seed
from qoil.pipeline.control.planner import LocalPlans
from qoil.pipeline.control.policy import residual_obs
from qoil.pipeline.interfaces import Observation
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.artifacts import open_base, open_learner
from qoil.pipeline.run.folder import RunFolder
from qoil.rl.losses import task_target
from qoil.rl.methods import METHODS
from qoil.vla.data.dataset import camera_name
from qoil.vla.files import find_checkpoint


def open_expert(source: str, layout: Layout, instruction: str) -> "RunExpert | LeRobotExpert":
    root = expand_home(source)
    return RunExpert(root, layout) if (root / "residual").is_dir() else LeRobotExpert(source, layout, instruction)


class RunExpert:
    """Another run's base and residual, with its task critic as V*."""

    def __init__(self, root: Path, layout: Layout) -> None:
        run = RunFolder(load_recipe(str(root / "recipe.yaml")))
        if task_target not in METHODS[run.recipe.online.method].targets:
            raise UserError(f"operator.expert: {root} ran {run.recipe.online.method}, which has no task critic.")
        self._learner = open_learner(run)
        if differences := self._learner.acting.config.layout.differences(layout, str(root), "the recipe's robot"):
            raise UserError("\n".join(differences))
        self._planner = LocalPlans(open_base(run, layout, self._learner.acting.config.instruction))

    def progress(self, observation: Observation) -> float:
        residual, plan = self._learner.acting, self._planner.plan(observation, seed=0)
        limits = residual.config.limits
        base = plan.actions[: residual.config.horizon].clip(limits.low, limits.high).astype("float32")
        self._situation = residual_obs(residual, plan, observation, base)
        return float(self._learner.value(self._situation))

    @torch.no_grad()
    def action(self, observation: Observation, starting: bool) -> NDArray:
        return self._learner.acting(self._situation)[0, 0].numpy()


class LeRobotExpert:
    """Any LeRobot checkpoint. It has no critic, so the task judges progress."""

    def __init__(self, source: str, layout: Layout, instruction: str) -> None:
        from qoil.vla.checkpoint import load_checkpoint  # seconds to import

        self._instruction = instruction
        self._checkpoint = load_checkpoint(find_checkpoint(source, "operator.expert"), best_device())
        config = self._checkpoint.policy.eval().config
        self._keys = {camera_name(key): key for key in config.image_features}
        if not self._keys.keys() <= layout.cameras.keys() or config.action_feature.shape != (len(layout.action),):
            raise UserError(
                f"operator.expert: {source} takes the cameras {list(self._keys)} and gives "
                f"{config.action_feature.shape[0]} action values. "
                f"The robot has {list(layout.cameras)} and {len(layout.action)}."
            )

    def progress(self, observation: Observation) -> None:
        return None

    @torch.no_grad()
    def action(self, observation: Observation, starting: bool) -> NDArray:
        checkpoint = self._checkpoint
        if starting:
            checkpoint.policy.reset()  # or it would go on with what it planned in its last takeover
        images = {
            key: torch.tensor(observation.images[name]).permute(2, 0, 1) / 255 for name, key in self._keys.items()
        }
        batch = checkpoint.preprocess({**images, OBS_STATE: torch.tensor(observation.state), "task": self._instruction})
        with torch.random.fork_rng([]):
            torch.manual_seed(derive_seed(0, observation.state.tobytes().hex()))  # so that a run repeats
            return checkpoint.postprocess(checkpoint.policy.select_action(batch))[0].numpy(force=True)
