"""SAC's actor, for HIL: a Gaussian around the residual's output, squashed into its reach."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LOG_STD_RANGE = -5.0, 1.0
FIRST_LOG_STD = -2.0
FIRST_TEMPERATURE = 0.01  # HIL-SERL's, for one step's action


class SoftActor(nn.Module):
    """The spread and the temperature. Only the mean is deployed, so they stay with the learner."""

    def __init__(self, input_size: int, action_size: int, horizon: int) -> None:
        super().__init__()
        self.log_std = nn.Linear(input_size, action_size)
        nn.init.zeros_(self.log_std.weight)
        nn.init.constant_(self.log_std.bias, FIRST_LOG_STD)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(FIRST_TEMPERATURE / horizon)))
        self._target_entropy = -action_size / 2

    def sample(self, encoded: Tensor, mean: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """A draw before tanh, shaped as `mean` (batch, horizon, action), and its log-probability after it (batch,)."""
        log_std = self.log_std(encoded).clamp(*LOG_STD_RANGE).view_as(mean)
        noise = torch.randn(mean.shape, generator=generator, device=mean.device)
        drawn = mean + noise * log_std.exp()
        log_slope = 2 * (math.log(2) - drawn - F.softplus(-2 * drawn))  # log(1 - tanh^2), without rounding to -inf
        return drawn, (-noise.square() / 2 - log_std - math.log(2 * math.pi) / 2 - log_slope).sum((1, 2))

    def entropy_loss(self, log_probability: Tensor) -> Tensor:
        """alpha * log pi for the actor, and the term that tunes alpha towards the target entropy."""
        mean = log_probability.mean()
        tuning = -self.log_temperature * (mean.detach() + self._target_entropy)
        return self.log_temperature.detach().exp() * mean + tuning
