"""Replay: windows of `horizon` executed steps, sampled uniformly."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from qoil.residual.network import Situation

STEPS_BEFORE_TAKEOVER = 15


class Kind(IntEnum):
    ROBOT = 0
    BEFORE_TAKEOVER = 1
    TAKEOVER = 2
    DEMO = 3


@dataclass(frozen=True)
class Trajectory:
    """An episode of T steps, as the learner needs it."""

    situations: Situation  # T + 1: the last follows the final action
    action: Tensor  # as executed
    proposal: Tensor  # what the policy would have done
    takeover: Tensor  # per step and action value: the operator was in control
    reward: Tensor
    terminated: bool  # the task really ended, which a time-out does not
    succeeded: bool
    demo: bool = False


class Windows(NamedTuple):
    action: Tensor  # horizon x action values, as are the next five
    proposal: Tensor
    executed: Tensor  # 0 past the episode's end
    kind: Tensor
    taught: Tensor  # 1 under takeover, and in demos if they are cloned
    anchored: Tensor  # 1 where the robot went on to succeed by itself
    reward: Tensor  # discounted over the window
    bootstrap: Tensor  # the weight of the next situation's value
    takeover_share: Tensor
    provoked: Tensor  # how many takeovers its steps led straight to, discounted


class Batch(NamedTuple):
    now: Situation
    windows: Windows
    after: Situation


class Replay:
    def __init__(
        self, horizon: int, discount: float, device: torch.device, overlap: bool = True, teach_demos: bool = True
    ) -> None:
        """With `overlap` a window starts at every step, and without it where the last one ended."""
        self._horizon, self._discount, self._teach_demos = horizon, discount, teach_demos
        self._stride = 1 if overlap else horizon
        self.counts = torch.zeros(len(Kind), device=device)  # of steps
        self._situations, self._windows = _Table(device), _Table(device)

    def __len__(self) -> int:
        return self._windows.rows

    def add(self, trajectory: Trajectory) -> None:
        steps = len(trajectory.action)
        start = torch.arange(0, steps, self._stride)
        end = (start + self._horizon).clamp(max=steps)
        offsets = torch.arange(self._horizon)
        executed = (start[:, None] + offsets < steps).float()
        covered = (start[:, None] + offsets).clamp(max=steps - 1)

        taken_over = trajectory.takeover.any(-1)
        no_takeover_to_come = taken_over.flip(0).cumsum(0).flip(0) == 0
        anchored = no_takeover_to_come & (trajectory.succeeded and not trajectory.demo)
        ends_task = (end == steps) & trajectory.terminated
        kind = _kinds(taken_over, trajectory.demo)
        self.counts += kind.bincount(minlength=len(Kind)).to(self.counts)
        provoked = ~taken_over & torch.cat([taken_over[1:], taken_over[-1:]])
        discounted = executed * self._discount**offsets
        windows = Windows(
            action=trajectory.action[covered],
            proposal=trajectory.proposal[covered],
            executed=executed[..., None],
            kind=kind[covered][..., None],
            taught=(trajectory.takeover | (trajectory.demo and self._teach_demos))[covered] * executed[..., None],
            anchored=(anchored[covered] * executed)[..., None],
            reward=(trajectory.reward[covered] * discounted).sum(1),
            bootstrap=self._discount ** (end - start) * ~ends_task,
            takeover_share=(taken_over[covered] * executed).sum(1) / executed.sum(1),
            provoked=(provoked[covered] * discounted).sum(1),
        )
        first_row = self._situations.rows
        self._situations.append(trajectory.situations)
        self._windows.append((first_row + start, first_row + end, *windows))

    def sample(self, size: int, generator: torch.Generator) -> Batch:
        return self[torch.randint(len(self), (size,), generator=generator, device=generator.device)]

    def __getitem__(self, rows: Tensor) -> Batch:
        now, after, *windows = self._windows[rows]
        return Batch(Situation(*self._situations[now]), Windows(*windows), Situation(*self._situations[after]))


def _kinds(taken_over: Tensor, demo: bool) -> Tensor:
    ahead = torch.cat([taken_over, taken_over.new_zeros(STEPS_BEFORE_TAKEOVER)]).unfold(0, STEPS_BEFORE_TAKEOVER + 1, 1)
    kind = torch.where(ahead.any(1), Kind.BEFORE_TAKEOVER, Kind.DEMO if demo else Kind.ROBOT)
    return kind.masked_fill(taken_over, Kind.TAKEOVER)


class _Table:
    """Columns of tensors that grow by doubling, on the learner's device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._columns: list[Tensor] = []
        self.rows = 0

    def append(self, columns: tuple[Tensor, ...]) -> None:
        end = self.rows + len(columns[0])
        if not self._columns or end > len(self._columns[0]):
            grown = [new.new_empty((2 * end, *new.shape[1:]), device=self._device) for new in columns]
            for larger, old in zip(grown, self._columns, strict=False):
                larger[: self.rows] = old[: self.rows]
            self._columns = grown
        for column, new in zip(self._columns, columns, strict=True):
            column[self.rows : end] = new
        self.rows = end

    def __getitem__(self, rows: Tensor) -> list[Tensor]:
        return [column.index_select(0, rows) for column in self._columns]
