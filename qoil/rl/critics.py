"""An ensemble of critics that runs as one batched matrix product per layer."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Critics(nn.Module):
    unit: Tensor

    def __init__(self, count: int, input_size: int, width: int, depth: int) -> None:
        super().__init__()
        sizes = list(pairwise([input_size, *[width] * depth, 1]))
        self.weights = nn.ParameterList(
            torch.empty(count, fan_in, fan_out).uniform_(-1, 1) / fan_in**0.5 for fan_in, fan_out in sizes
        )
        self.biases = nn.ParameterList(torch.zeros(count, 1, fan_out) for _, fan_out in sizes)
        # Values start near zero, which is what an untried action is worth.
        self.weights[-1].data.mul_(0.1)
        # Layer norm is vectorised on a CPU only when it is given a scale and a shift.
        self.register_buffer("unit", torch.stack([torch.ones(width), torch.zeros(width)]), persistent=False)

    def forward(self, obs: Tensor, actions: Tensor, members: slice | None = None) -> Tensor:
        """Values (critics, batch) of encoded `obs` (batch, inputs) and scaled `actions` (batch, horizon, action).

        With `members`, only those run, and no gradient reaches them.
        """
        layers = list(zip(self.weights, self.biases, strict=True))
        if members is not None:
            layers = [(weight.detach()[members], bias.detach()[members]) for weight, bias in layers]
        *hidden, (last_weight, last_bias) = layers
        x = torch.cat([obs, actions.flatten(1)], -1).expand(len(last_weight), -1, -1)
        for weight, bias in hidden:
            x = F.layer_norm(torch.baddbmm(bias, x, weight), weight.shape[-1:], *self.unit).relu_()
        return torch.baddbmm(last_bias, x, last_weight).squeeze(-1)
