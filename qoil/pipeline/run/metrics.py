"""Metrics go to TensorBoard in the run folder, and to a tracker too if the recipe names one."""

from importlib.util import find_spec
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from qoil.common.errors import UserError
from qoil.pipeline.run.folder import RunFolder


class MetricLog:
    def __init__(self, run: RunFolder, part: str) -> None:
        """`part` of the program gets a folder and a tracker's run of its own, since it may be another process."""
        self._part, self._tracker = part, _start_tracker(run, part) if run.recipe.tracker else None
        self._writer = SummaryWriter(run.logs / part)

    def add(self, metrics: dict[str, float], step: int) -> None:
        named = {f"{self._part}/{name}": float(value) for name, value in metrics.items()}
        for name, value in named.items():
            self._writer.add_scalar(name, value, step)
        if self._tracker:
            self._tracker.log(named, step=step)

    def close(self) -> None:
        self._writer.close()
        if self._tracker:
            self._tracker.finish()
            self._tracker = None


def require_tracker(run: RunFolder) -> None:
    if (name := run.recipe.tracker) and not find_spec(name):
        raise UserError(f"`tracker: {name}` needs that package. Run `pip install {name}`.")


def _start_tracker(run: RunFolder, part: str) -> Any:
    from accelerate import PartialState
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS

    require_tracker(run)
    PartialState()  # its trackers log through it
    own = {"trackio": {"resume": "allow"}, "wandb": {"reinit": "create_new"}}[str(run.recipe.tracker)]
    tracker = LOGGER_TYPE_TO_CLASS[run.recipe.tracker]("qoil-pipeline", name=f"{run.root.resolve().name}-{part}", **own)
    tracker.start()
    return tracker
