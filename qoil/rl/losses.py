"""The equations of Q-OIL and of its baselines."""

from collections.abc import Callable

import torch
from torch import Tensor

from qoil.rl.replay import Kind, Windows

type Target = Callable[[Windows, Tensor, float], Tensor]  # from the windows, the value after them and the bonus

SIRIUS_MASS = {Kind.TAKEOVER: 0.5, Kind.BEFORE_TAKEOVER: 0.002}


def task_target(windows: Windows, next_value: Tensor, bonus: float) -> Tensor:
    """y = r + gamma * m * Q_task(s', a'). An episode's rewards add up to 1 at most, so y does too."""
    return (windows.reward + windows.bootstrap * next_value).clamp(0, 1)


def optimistic_target(windows: Windows, next_task_value: Tensor, bonus: float) -> Tensor:
    """y + b * h. It bootstraps from the task critic, so the bonus never reaches earlier states."""
    return task_target(windows, next_task_value, bonus) + bonus * windows.takeover_share


def single_critic_target(windows: Windows, next_value: Tensor, bonus: float) -> Tensor:
    """r + b * h + gamma * m * Q(s', a'). The bonus flows back, and so rewards getting into trouble."""
    return windows.reward + bonus * windows.takeover_share + windows.bootstrap * next_value.clamp(min=0)


def takeover_penalty_target(windows: Windows, next_value: Tensor, bonus: float) -> Tensor:
    """RLIF: no task reward, and -1 on the robot's last step before a takeover."""
    return -windows.takeover_onsets + windows.bootstrap * next_value.clamp(max=0)


def reward_free_target(windows: Windows, next_value: Tensor, bonus: float) -> Tensor:
    """PVP: no reward at all. It spreads the proxy values."""
    return windows.bootstrap * next_value.clamp(-1, 1)


def proxy_value_loss(windows: Windows, executed_value: Tensor, proposed_value: Tensor) -> Tensor:
    """PVP: under takeover, the operator's action is worth 1 and the robot's proposal -1."""
    errors = (executed_value - 1).square() + (proposed_value + 1).square()
    return weighted_mean(errors.sum(0), windows.takeover_share)


def sirius_weights(counts: Tensor) -> Tensor:
    """The weight of a step of each `Kind`, given how many there are. Demos keep their share of the mass."""
    share = counts / counts.sum()
    mass = share.clone()
    for kind, wanted in SIRIUS_MASS.items():
        mass[kind] = wanted * (counts[kind] > 0)
    mass[Kind.ROBOT] = (1 - mass.sum() + mass[Kind.ROBOT]).clamp(min=0)
    return torch.where(counts > 0, mass / share, 0)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of `values` under `weights`, or 0 if all the weights are 0."""
    weights = weights.expand_as(values)
    return (values * weights).sum() / weights.sum().clamp(min=1)
