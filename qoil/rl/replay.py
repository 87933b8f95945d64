"""Replay: windows of `horizon` executed steps, one from every step."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from qoil.residual.network import ResidualObs

STEPS_BEFORE_TAKEOVER = 15


class Kind(IntEnum):
    ROBOT = 0
    BEFORE_TAKEOVER = 1
    TAKEOVER = 2
    DEMO = 3


@dataclass(frozen=True)
class Trajectory:
    """An episode of T steps, as the learner needs it."""

    obs: ResidualObs  # T + 1 rows: the last follows the final action
    action: Tensor  # (T, action): as executed
    proposal: Tensor  # (T, action): what the policy would have done
    takeover: Tensor  # (T, action): true where the operator was in control
    reward: Tensor  # (T,)
    terminated: bool  # the task really ended, which a time-out does not
    succeeded: bool
    demo: bool = False
    intent: Tensor | None = None  # (T, action): what to clone, if not the action as executed


class Windows(NamedTuple):
    """For each row of a batch, `horizon` consecutive steps: one transition, as the critics see it."""

    action: Tensor  # (batch, horizon, action): as executed
    proposal: Tensor  # (batch, horizon, action): what the policy would have done
    intent: Tensor  # (batch, horizon, action): what to clone
    valid: Tensor  # (batch, horizon, 1): 0 past the episode's end
    kind: Tensor  # (batch, horizon, 1): each step's Kind
    takeover: Tensor  # (batch, horizon, action): 1 where the operator was in control
    anchor_mask: Tensor  # (batch, horizon, 1): 1 where the robot went on to succeed by itself
    reward: Tensor  # (batch,): discounted over the window
    bootstrap: Tensor  # (batch,): the weight of the next value, gamma^steps, or 0 where the task ended
    takeover_share: Tensor  # (batch,): h, the share of its steps under takeover
    takeover_onsets: Tensor  # (batch,): how many takeovers its steps led straight to, discounted


class Batch(NamedTuple):
    obs: ResidualObs
    windows: Windows
    next_obs: ResidualObs


class Replay:
    def __init__(self, horizon: int, device: torch.device) -> None:
        self._horizon = horizon
        self.counts = torch.zeros(len(Kind), device=device)  # of steps
        self.online_episodes = self._demo_rows = 0
        self._obs, self._windows = _Table(device), _Table(device)
        self._steps = _Table(device)  # what a window holds for each of its steps. Each episode ends in padding
        self._offsets = torch.arange(horizon, device=device)
        self._operator_rows = _Table(device)  # of the windows that start in a demo or under takeover

    def __len__(self) -> int:
        return self._windows.rows

    def add(self, trajectory: Trajectory, discount: float) -> None:
        """Demos go in before any episode."""
        steps = len(trajectory.action)
        start = torch.arange(steps)
        end = (start + self._horizon).clamp(max=steps)
        offsets = torch.arange(self._horizon)
        valid = (start[:, None] + offsets < steps).float()
        covered = (start[:, None] + offsets).clamp(max=steps - 1)

        taken_over = trajectory.takeover.any(-1)
        no_takeover_to_come = taken_over.flip(0).cumsum(0).flip(0) == 0
        anchored = no_takeover_to_come & (trajectory.succeeded and not trajectory.demo)
        ends_task = (end == steps) & trajectory.terminated
        kind = _kinds(taken_over, trajectory.demo)
        self.counts += kind.bincount(minlength=len(Kind)).to(self.counts)
        onset = ~taken_over & torch.cat([taken_over[1:], taken_over[-1:]])
        discounted = valid * discount**offsets
        padded = torch.arange(steps + self._horizon - 1)
        step, ran = padded.clamp(max=steps - 1), (padded < steps).float()[:, None]
        per_step = (
            trajectory.action[step],
            trajectory.proposal[step],
            (trajectory.action if trajectory.intent is None else trajectory.intent)[step],
            ran,
            kind[step, None],
            trajectory.takeover[step] * ran,
            anchored[step, None] * ran,
        )
        per_window = (
            (trajectory.reward[covered] * discounted).sum(1),
            discount ** (end - start) * ~ends_task,
            (taken_over[covered] * valid).sum(1) / valid.sum(1),
            (onset[covered] * discounted).sum(1),
        )
        self._operator_rows.append((len(self) + start[taken_over | trajectory.demo],))
        self._windows.append((self._obs.rows + start, self._obs.rows + end, self._steps.rows + start, *per_window))
        self._obs.append(trajectory.obs)
        self._steps.append(per_step)
        if trajectory.demo:
            self._demo_rows = len(self)
        else:
            self.online_episodes += 1

    def sample(self, size: int, generator: torch.Generator, demo_share: float = 1.0) -> Batch:
        """Uniformly, but with no more than `demo_share` from the demos, so that they cannot drown the episodes."""
        demos = self._demo_rows
        if demos == len(self) or demos <= demo_share * len(self):
            return self[_draw(0, len(self), size, generator)]
        count = round(demo_share * size)
        return self[torch.cat([_draw(0, demos, count, generator), _draw(demos, len(self), size - count, generator)])]

    def sample_evenly(self, size: int, generator: torch.Generator) -> Batch:
        """As HIL-SERL: half from the demos and takeovers, and half from the online episodes."""
        if self._demo_rows == len(self) or not self._operator_rows.rows:
            return self.sample(size, generator)
        (operated,) = self._operator_rows[_draw(0, self._operator_rows.rows, size // 2, generator)]
        return self[torch.cat([operated, _draw(self._demo_rows, len(self), size - size // 2, generator)])]

    def __getitem__(self, rows: Tensor) -> Batch:
        obs, next_obs, first_step, *per_window = self._windows[rows]
        steps = self._steps[(first_step[:, None] + self._offsets).flatten()]
        windows = Windows(*(column.unflatten(0, (len(rows), -1)) for column in steps), *per_window)
        return Batch(ResidualObs(*self._obs[obs]), windows, ResidualObs(*self._obs[next_obs]))


def _draw(start: int, stop: int, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(start, stop, (count,), generator=generator, device=generator.device)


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
