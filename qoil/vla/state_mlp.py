"""A cheap stand-in for the VLA in state-based recipes: an MLP that plans a chunk of actions from the state."""

from collections.abc import Iterator
from pathlib import Path

import torch
from lerobot.utils.constants import OBS_STATE
from torch import Tensor, nn

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.storage import atomic
from qoil.vla.checkpoint import STATE_MLP, content_hash
from qoil.vla.demos import Demos, Images
from qoil.vla.settings import STATE_MLP_CHUNK, FinetuneSettings
from qoil.weights import read_tensors, write_tensors

VERSION = 1
WIDTH = 256


class StateMlp(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(len(layout.state)))
        self.register_buffer("std", torch.ones(len(layout.state)))
        self.layers = nn.Sequential(
            nn.Linear(len(layout.state), WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, STATE_MLP_CHUNK * len(layout.action)),
            nn.Unflatten(1, (STATE_MLP_CHUNK, -1)),
        )

    def forward(self, state: Tensor) -> Tensor:
        return self.layers((state - self.mean) / self.std)


def train_state_mlp(demos: Demos, settings: FinetuneSettings, folder: Path) -> Iterator[tuple[int, float]]:
    """Yields each step and its loss, then saves to `folder`. It takes seconds, so it does not resume."""
    network, statistics = StateMlp(demos.layout), demos.statistics()[OBS_STATE]
    network.mean, network.std = statistics["mean"], statistics["std"]
    optimizer = torch.optim.Adam(network.parameters(), settings.lr or 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    for step in range(1, settings.steps + 1):
        frames = torch.randint(len(demos), (settings.batch_size,))
        actions, padding = demos.chunks(frames, STATE_MLP_CHUNK)
        loss = (network(demos.state[frames]) - actions)[~padding].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield step, loss.item()
    with atomic(folder) as draft:
        write_tensors(draft / STATE_MLP, network.state_dict(), VERSION)


class FrozenStateMlp:
    chunk_size = STATE_MLP_CHUNK

    def __init__(self, folder: Path, layout: Layout, instruction: str) -> None:
        self._network = StateMlp(layout).requires_grad_(False)
        try:
            self._network.load_state_dict(read_tensors(folder / STATE_MLP, VERSION)[0])
        except RuntimeError as error:
            raise UserError(f"The MLP in {folder} was trained for another robot. {error}") from None
        self.identity, self.instruction = content_hash(folder), instruction

    def features(self, images: Images, count: int) -> Tensor:
        return torch.zeros(count, 0)

    def plan(self, images: Images, state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        return self._network(state), self.features(images, len(state))
