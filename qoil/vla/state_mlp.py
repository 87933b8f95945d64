"""A cheap stand-in for the VLA in state-based recipes: an MLP that plans a chunk of actions from the state."""

from collections.abc import Iterator
from pathlib import Path

import torch
from lerobot.utils.constants import OBS_STATE
from torch import Tensor, nn

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.common.storage import atomic
from qoil.common.weights import read_tensors, write_tensors
from qoil.vla.data.dataset import Images
from qoil.vla.data.demos import Demos
from qoil.vla.files import STATE_MLP, content_hash
from qoil.vla.settings import FinetuneSettings

VERSION = 1
WIDTH = 256
CHUNK_SIZE = 32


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
            nn.Linear(WIDTH, CHUNK_SIZE * len(layout.action)),
            nn.Unflatten(1, (CHUNK_SIZE, -1)),
        )

    def forward(self, state: Tensor) -> Tensor:
        return self.layers((state - self.mean) / self.std)


class StateMlpTraining:
    def __init__(self, settings: FinetuneSettings, demos: Demos) -> None:
        self._settings, self._demos, self._network = settings, demos, StateMlp(demos.layout)
        statistics = demos.statistics()[OBS_STATE]
        self._network.mean, self._network.std = statistics["mean"], statistics["std"]

    def cache_bytes(self) -> int:
        return 0

    def encode(self, file: Path) -> Iterator[int]:
        return iter(())

    def train(self, seed: int, state_file: Path) -> Iterator[tuple[int, float]]:
        """It takes seconds, so it does not resume."""
        settings, demos = self._settings, self._demos
        optimizer = torch.optim.Adam(self._network.parameters(), settings.lr or 1e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
        for step in range(1, settings.steps + 1):
            frames = torch.randint(len(demos), (settings.batch_size,))
            actions, padding = demos.chunks(frames, CHUNK_SIZE)
            loss = (self._network(demos.state[frames]) - actions)[~padding].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            yield step, loss.item()

    def save(self, folder: Path) -> None:
        with atomic(folder) as draft:
            write_tensors(draft / STATE_MLP, self._network.state_dict(), VERSION)


class FrozenStateMlp:
    chunk_size = CHUNK_SIZE

    def __init__(self, folder: Path, layout: Layout, instruction: str) -> None:
        self._network = StateMlp(layout).requires_grad_(False)
        try:
            self._network.load_state_dict(read_tensors(folder / STATE_MLP, VERSION)[0])
        except RuntimeError as error:
            raise UserError(f"The MLP in {folder} was trained for another robot. {error}") from None
        self.identity, self.instruction = content_hash(folder), instruction

    def features(self, images: Images, count: int) -> Tensor:
        return torch.zeros(count, 0)

    def keep_only_features(self) -> None:
        pass

    def plan(self, images: Images, state: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        return self._network(state), self.features(images, len(state))
