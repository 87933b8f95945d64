"""The two kinds of base policy, a LeRobot VLA and the state MLP. This module alone chooses between them.

LeRobot's policies take seconds to import, so that waits until a recipe needs one.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import torch
from lerobot.utils.constants import ACTION

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.vla.data.demos import Demos
from qoil.vla.files import STATE_MLP
from qoil.vla.settings import FinetuneSettings, VlaSettings
from qoil.vla.state_mlp import FrozenStateMlp, StateMlpTraining

if TYPE_CHECKING:
    from accelerate import Accelerator

    from qoil.vla.frozen import FrozenVla

type Frozen = FrozenVla | FrozenStateMlp

SAMPLED_PLANS, COMPARED_STEPS = 24, 16
FAR = 1.3  # times the error of always planning the mean action


class Finetuning(Protocol):
    """One base policy being fitted to the demos."""

    def cache_bytes(self) -> int:
        """The disk space that `encode` takes, or 0 if there is nothing to encode."""

    def encode(self, file: Path) -> Iterator[int]:
        """Encode the demos' frames into `file`, so that training need not. It yields the count so far."""

    def train(self, seed: int, state_file: Path) -> Iterator[tuple[int, float]]:
        """Yields each step and its loss. It may save its state to `state_file`, and resume from there."""

    def save(self, folder: Path) -> None: ...


def planned_steps(vla: VlaSettings) -> int:
    """How many steps a plan will have. Raises if what fine-tuning starts from cannot be had."""
    if vla.state_mlp:
        return FrozenStateMlp.chunk_size
    from qoil.vla.start import chunk_size

    return chunk_size(vla)


def start_finetuning(
    vla: VlaSettings, settings: FinetuneSettings, demos: Demos, scratch: Path, accelerator: "Accelerator"
) -> Finetuning:
    if vla.state_mlp:
        return StateMlpTraining(settings, demos)
    from qoil.vla.finetune import VlaFinetuning

    return VlaFinetuning(vla, settings, demos, scratch, accelerator)


def require_plans_near_demos(base: Frozen, demos: Demos) -> None:
    """Wrong statistics, units or an order of joints all show here. The demos' own mean action is the yardstick."""
    frames, statistics = torch.tensor(demos.spread(SAMPLED_PLANS)), demos.statistics()[ACTION]
    batches = (base.plan(demos.scattered_images(each.tolist()), demos.state[each], 0)[0] for each in frames.split(8))
    plans = torch.cat(list(batches))[:, :COMPARED_STEPS]
    actions = demos.chunks(frames, plans.shape[1])[0].mean(1)
    spread = statistics["std"].clamp(min=statistics["std"].quantile(0.75) / 10)  # an idle joint has only its noise
    errors, yardstick = (((guess - actions) / spread).square() for guess in (plans.mean(1), statistics["mean"]))
    if not errors.mean() <= FAR**2 * yardstick.mean().clamp(min=1):
        index = int(errors.mean(0).nan_to_num(torch.inf).argmax())
        raise UserError(
            f"The VLA's plans on the demos are far from the demos' actions: for {demos.layout.action[index]} it plans "
            f"{plans[..., index].mean():.3g} on average, where they have {actions[:, index].mean():.3g}. It may have "
            "other statistics, units or joints, or be from other demos. Fine-tune from it with vla.pretrained. "
            "If it is right all the same, set --vla.trusted=true."
        )


def open_frozen(folder: Path, layout: Layout, instruction: str, device: torch.device) -> Frozen:
    if (folder / STATE_MLP).exists():
        return FrozenStateMlp(folder, layout, instruction)
    from qoil.vla.frozen import FrozenVla

    return FrozenVla(folder, layout, instruction, device)
