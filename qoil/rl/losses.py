"""Q-OIL's equations."""

from torch import Tensor

from qoil.rl.replay import Windows


def task_target(windows: Windows, next_value: Tensor) -> Tensor:
    """y = r + gamma * m * Q_task(s', a'). An episode's rewards add up to 1 at most, so y does too."""
    return (windows.reward + windows.bootstrap * next_value).clamp(0, 1)


def optimistic_target(windows: Windows, next_task_value: Tensor, bonus: float) -> Tensor:
    """y + b * h. It bootstraps from the task critic, so the bonus never reaches earlier states."""
    return task_target(windows, next_task_value) + bonus * windows.takeover_share


def single_critic_target(windows: Windows, next_value: Tensor, bonus: float) -> Tensor:
    """r + b * h + gamma * m * Q(s', a'). The bonus flows back, and so rewards getting into trouble."""
    return windows.reward + bonus * windows.takeover_share + windows.bootstrap * next_value.clamp(min=0)


def cloning_loss(error: Tensor, mask: Tensor) -> Tensor:
    """Mean squared error over the masked values, and 0 when there are none."""
    mask = mask.expand_as(error)
    return (error.square() * mask).sum() / mask.sum().clamp(min=1)
