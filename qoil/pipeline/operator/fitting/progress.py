"""Progress where there is no V*: learned from how far each step of a successful episode was from its end."""

from collections.abc import Sequence

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qoil.pipeline.operator.gates import PROGRESS_DISCOUNT

UPDATES, BATCH, WIDTH = 1500, 256, 128
INPUT_NOISE = 0.2  # or it would learn each episode by heart


def learned_progress(successes: Sequence[Tensor], episodes: Sequence[Tensor]) -> list[NDArray]:
    """Each episode is a row of scaled inputs for each observation."""
    inputs = torch.cat(list(successes))
    targets = torch.cat([PROGRESS_DISCOUNT ** torch.arange(len(episode)).flip(0) for episode in successes])
    torch.manual_seed(0)
    hidden = [nn.Linear(inputs.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
    network = nn.Sequential(*hidden, nn.Linear(WIDTH, 1), nn.Sigmoid())
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(UPDATES):
        rows = torch.randint(len(inputs), (BATCH,))
        blurred = inputs[rows] + INPUT_NOISE * torch.randn(BATCH, inputs.shape[1])
        optimizer.zero_grad()
        (network(blurred)[:, 0] - targets[rows]).square().mean().backward()
        optimizer.step()
    return [network(episode)[:, 0].double().numpy(force=True) for episode in episodes]
