"""A success detector: it learns the operator's stages and verdicts from the inputs that the residual sees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qoil.common.errors import DamagedFile, UserError
from qoil.common.layout import Vector
from qoil.common.storage import read_arrays
from qoil.common.weights import read_tensors, write_tensors
from qoil.pipeline.episode import Episode
from qoil.pipeline.interfaces import Observation, Proposal, Subscriber
from qoil.residual.checkpoint import load_residual
from qoil.residual.network import Residual

FILE, VERSION = "detector.safetensors", 1
WIDTH, BATCH, UPDATES = 256, 256, 150  # updates for each episode
INPUT_NOISE = 0.3
SURE = 0.7  # the probability above which a stage counts as done
# The last moments of a success are labelled as one, and those before them are too close to call.
SUCCESS_SECONDS, UNCLEAR_SECONDS = 0.15, 0.5
FEWEST_EPISODES = 10  # that it must have learned from before it may judge
RECENT = 20


@dataclass(frozen=True)
class Agreement:
    """Over the latest episodes, each of which it judged before it learned from it."""

    episodes: int
    agreed: int
    false_successes: int

    def __str__(self) -> str:
        agreed = f"The detector agreed on {self.agreed} of the last {self.episodes} episodes"
        return f"{agreed}, with {self.false_successes} false successes."


def _network(inputs: int, stages: int) -> nn.Sequential:
    """For each stage, the logit that it is done."""
    hidden = nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(WIDTH, stages))


def _inputs(residual: Residual, features: Tensor, state: Tensor) -> Tensor:
    return torch.cat([features, (state - residual.state_mean) / residual.state_std], -1)


@torch.no_grad()
def _stages_done(network: nn.Module, inputs: Tensor) -> Tensor:
    done = network(inputs).sigmoid() > SURE
    return (done * torch.arange(1, done.shape[-1] + 1)).amax(-1)


class DetectorTraining:
    def __init__(self, residual: Residual, stages: int, fps: int) -> None:
        self._residual, self._stages, self._fps = residual, stages, fps
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._network = _network(residual.config.components + len(residual.config.layout.state), stages)
        self._optimizer = torch.optim.AdamW(self._network.parameters(), 1e-3, weight_decay=0.1, fused=True)
        self._random = torch.Generator().manual_seed(0)
        self._examples: list[tuple[Tensor, Tensor]] = []  # inputs, and labels that are NaN where unknown
        self.record: list[tuple[bool, bool]] = []  # for each episode: whether it saw a success, and whether it was one

    def add_demo(self, features: Tensor, state: Tensor) -> None:
        labels = torch.full((len(state), self._stages), torch.nan)  # a dataset marks no stages
        self._add(_inputs(self._residual, features, state), labels, succeeded=True)

    def add(self, episode: Episode, features: Tensor) -> None:
        """It learns nothing from its own verdicts, nor from an episode that has none."""
        if episode.setup.get("judge") == "detector" or episode.outcome in ("discarded", "interrupted"):
            return
        inputs = _inputs(self._residual, features, torch.from_numpy(episode.state))
        self.record.append((bool((_stages_done(self._network, inputs) == self._stages).any()), episode.succeeded))
        labels = (torch.from_numpy(np.maximum.accumulate(episode.stage))[:, None] > torch.arange(self._stages)).float()
        if episode.succeeded and episode.stage.max() < self._stages - 1:  # the operator gave only the verdict
            labels[:] = torch.nan
        self._add(inputs, labels, episode.succeeded)
        self._train()

    def save(self, folder: Path) -> None:
        write_tensors(folder / FILE, self._network.state_dict(), VERSION, record=self.record)

    def _add(self, inputs: Tensor, labels: Tensor, succeeded: bool) -> None:
        labels[:, -1] = 0
        if succeeded:
            labels[-round(UNCLEAR_SECONDS * self._fps) - 1 :, -1] = torch.nan
            labels[-round(SUCCESS_SECONDS * self._fps) - 1 :] = 1
        self._examples.append((inputs, labels))

    def _train(self) -> None:
        """Successes are a few frames of each episode, so a quarter of each batch is drawn from them."""
        inputs, labels = (torch.cat(column) for column in zip(*self._examples, strict=True))
        successes, share = (labels[:, -1] == 1).nonzero()[:, 0], BATCH // 4
        for _ in range(UPDATES):
            rows = torch.randint(len(inputs), (BATCH,), generator=self._random)
            if len(successes):
                rows[:share] = successes[torch.randint(len(successes), (share,), generator=self._random)]
            noise = INPUT_NOISE * torch.randn(BATCH, inputs.shape[1], generator=self._random)
            logits, known = self._network(inputs[rows] + noise), ~labels[rows].isnan()
            self._optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(logits[known], labels[rows][known]).backward()
            self._optimizer.step()


class Detector(Subscriber):
    """Watches the loop, and says how many stages are done. It takes up new weights between episodes."""

    def __init__(self, folder: Path, stages: int) -> None:
        self._folder, self._stages = folder, stages
        self._done = 0
        self._seen: Vector | None = None  # the features that it last looked at
        if (known := len(_record(folder))) < FEWEST_EPISODES:
            raise UserError(
                f"The detector has learned from {known} judged episodes, and needs {FEWEST_EPISODES}. Run `online` "
                "with --online.detector=shadow first, and see how often it agrees."
            )

    def stage(self) -> int:
        return self._done

    def ending(self) -> None:
        return None

    def on_episode_start(self, role: str, store: object) -> None:
        self._residual, self._done, self._seen = load_residual(self._folder), 0, None
        weights, _ = read_tensors(self._folder / FILE, VERSION)
        self._network = _network(weights["0.weight"].shape[1], self._stages)
        self._network.load_state_dict(weights)

    def on_step(self, observation: Observation, proposal: Proposal | None) -> None:
        """It looks once for each plan, which is when there are new image features."""
        if proposal and proposal.features is not None and proposal.features is not self._seen:
            self._seen, features = proposal.features, self._residual.compress(torch.tensor(proposal.features))
            inputs = _inputs(self._residual, features, torch.tensor(observation.state))
            self._done = max(self._done, int(_stages_done(self._network, inputs)))


def agreement(folder: Path) -> Agreement | None:
    recent = _record(folder)[-RECENT:]
    agreed, false = sum(seen == was for seen, was in recent), sum(seen and not was for seen, was in recent)
    return Agreement(len(recent), agreed, false) if recent else None


def _record(folder: Path) -> list[tuple[bool, bool]]:
    try:
        return read_arrays(folder / FILE, VERSION, skip="")[1]["record"]
    except DamagedFile:
        return []
