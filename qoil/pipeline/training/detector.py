"""A success detector: it learns the operator's stages and verdicts from image features, colours and the state."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from qoil.common.errors import DamagedFile, UserError
from qoil.common.layout import Vector
from qoil.common.storage import read_arrays
from qoil.common.weights import read_tensors, write_tensors
from qoil.pipeline.control.planner import as_batch
from qoil.pipeline.episode import Episode
from qoil.pipeline.interfaces import Observation, Proposal, Subscriber
from qoil.pipeline.training.colours import LEVELS, colour_counts
from qoil.residual.checkpoint import load_residual
from qoil.residual.config import ResidualConfig
from qoil.residual.network import Residual

FILE, VERSION = "detector.safetensors", 1
WIDTH, UPDATES = 256, 100  # updates for each episode
BATCH, PER_STAGE = 176, 16  # frames in an update: from anywhere, and from each stage's examples
INPUT_NOISE, COLOUR_GAIN = 1.0, 2.0
SURE_OF_STAGE, SURE_OF_SUCCESS = 0.5, 0.3  # the probabilities above which they count. A success must also last
EVENT_SECONDS = 3  # after a stage's mark, the frames show what it looks like to have just done it
SUCCESS_SECONDS = 0.15  # and likewise the last frames of a success
UNCLEAR_SECONDS = 0.5  # before either, the frames are too close to call
ENDING_SECONDS = 2  # an episode's end must not pass for an earlier stage
HOLD_SECONDS = 1  # a success must last this long, since its first signs come before the task is quite done
TOO_SOON_SECONDS = 5  # a success that it calls this long before the operator does is a false one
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


class _Network(nn.Module):
    """For each stage, the logit that it has just been done."""

    middle: Tensor

    def __init__(self, config: ResidualConfig, stages: int) -> None:
        super().__init__()
        inputs = config.components + len(config.layout.cameras) * LEVELS**3 + len(config.layout.state)
        self.register_buffer("middle", torch.zeros(inputs))
        hidden = nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, stages))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs - self.middle)


def _inputs(residual: Residual, features: Tensor, colours: Tensor, state: Tensor) -> Tensor:
    return torch.cat([features, COLOUR_GAIN * colours, residual.standardise(state)], -1)


@torch.no_grad()
def _signs(network: nn.Module, inputs: Tensor, marked: list[bool]) -> Tensor:
    """For each stage, whether it seems just to have been done. One that was never marked is not waited for."""
    *stages, has_seen_success = marked
    sure = torch.tensor([SURE_OF_STAGE if own else -1 for own in stages] + [SURE_OF_SUCCESS if has_seen_success else 1])
    return network(inputs).sigmoid() > sure


class _Tally:
    """How many stages are done, from one look after another.

    They count only in order, since a skipped one often leaves no trace by the end, as with an item left out of a bag.
    """

    def __init__(self, residual: Residual) -> None:
        self.done = self.success_looks = 0
        self._looks_to_hold = HOLD_SECONDS * residual.config.layout.fps / residual.config.horizon

    def look(self, signs: list[bool]) -> None:
        last = len(signs) - 1
        while self.done < last and signs[self.done]:
            self.done += 1
        self.success_looks = self.success_looks + 1 if self.done == last and signs[last] else 0
        if self.success_looks - 1 >= self._looks_to_hold:
            self.done += 1


class DetectorTraining:
    def __init__(self, residual: Residual, stages: int, fps: int) -> None:
        self._residual, self._stages, self._fps = residual, stages, fps
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._network = _Network(residual.config, stages)
        self._optimizer = torch.optim.AdamW(self._network.parameters(), 1e-3, weight_decay=0.1, fused=True)
        self._random = torch.Generator().manual_seed(0)
        self._examples: list[tuple[Tensor, Tensor]] = []  # inputs, and labels that are NaN where unknown
        self._marked = [False] * stages  # whether each has an example
        self.record: list[tuple[bool, bool]] = []  # for each episode: whether it saw a success, and whether it was one

    def add_demo(self, features: Tensor, colours: Tensor, state: Tensor) -> None:
        unmarked = np.zeros(len(state), int)  # a dataset marks no stages
        inputs = _inputs(self._residual, features, colours, state)
        self._examples.append((inputs, self._labels(unmarked, succeeded=True)))

    def add(self, episode: Episode, features: Tensor, colours: Tensor) -> None:
        """It learns nothing from its own verdicts, nor from an episode that has none."""
        if episode.setup.get("judge") == "detector" or episode.outcome in ("discarded", "interrupted"):
            return
        inputs = _inputs(self._residual, features, colours, torch.from_numpy(episode.state))
        called_at = self.calls_success_at(inputs)
        too_soon = called_at is not None and (len(episode) - called_at) / self._fps > TOO_SOON_SECONDS
        self.record.append((called_at is not None, episode.succeeded and not too_soon))
        self._examples.append((inputs, self._labels(episode.stage, episode.succeeded)))
        self._train()

    def calls_success_at(self, inputs: Tensor) -> int | None:
        """The step of an episode at which it would, if any. It looks as often as when it judges, and at the end."""
        last, tally = len(inputs) - 1, _Tally(self._residual)
        looks = [*range(0, last, self._residual.config.horizon), last]
        for step, signs in zip(looks, _signs(self._network, inputs[looks], self._marked).tolist(), strict=True):
            tally.look(signs)
            if tally.done == self._stages:
                return step
        return last if tally.success_looks else None  # the episode ended while it was making sure

    def save(self, folder: Path) -> None:
        write_tensors(folder / FILE, self._network.state_dict(), VERSION, record=self.record, marked=self._marked)

    def _labels(self, stage: NDArray, succeeded: bool) -> Tensor:
        """(steps, stages). A stage is an event: 0 before it, 1 for a while after it, and 0 again at the very end."""
        seconds, labels = torch.arange(len(stage)) / self._fps, torch.zeros(len(stage), self._stages)
        left = seconds[-1] - seconds
        for index, own in enumerate(labels.T[:-1]):
            if stage.max() > index and (first := int((stage > index).argmax())) < len(stage) - 1:
                since = seconds - seconds[first]
                own[since > -UNCLEAR_SECONDS] = torch.nan
                own[(since >= 0) & (since <= EVENT_SECONDS)] = 1
                own[(since > EVENT_SECONDS + 1) & (left < ENDING_SECONDS)] = 0
            elif succeeded:  # the operator gave only the verdict
                own[:] = torch.nan
        if succeeded:
            labels[left <= UNCLEAR_SECONDS, -1] = torch.nan
            labels[left <= SUCCESS_SECONDS + 1e-4, -1] = 1
        return labels

    def _train(self) -> None:
        """Each stage's examples are a few frames of an episode, so a part of each batch is drawn from them."""
        inputs, labels = (torch.cat(column) for column in zip(*self._examples, strict=True))
        self._network.middle = inputs.mean(0)
        examples = [(own == 1).nonzero()[:, 0] for own in labels.T]
        self._marked = [len(own) > 0 for own in examples]
        pools = [(torch.arange(len(inputs)), BATCH), *((own, PER_STAGE) for own in examples if len(own))]
        for _ in range(UPDATES):
            rows = torch.cat([own[torch.randint(len(own), (size,), generator=self._random)] for own, size in pools])
            noise = INPUT_NOISE * torch.randn(len(rows), inputs.shape[1], generator=self._random)
            logits, known = self._network(inputs[rows] + noise), ~labels[rows].isnan()
            self._optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(logits[known], labels[rows][known]).backward()
            self._optimizer.step()


class Detector(Subscriber):
    """Watches the loop, and says how many stages are done. It takes up new weights between episodes."""

    def __init__(self, folder: Path, stages: int) -> None:
        self._folder, self._stages = folder, stages
        self._seen: Vector | None = None  # the features that it last looked at
        if (known := len(_record(folder))) < FEWEST_EPISODES:
            raise UserError(
                f"The detector has learned from {known} judged episodes, and needs {FEWEST_EPISODES}. Run `online` "
                "with --online.detector=shadow first, and see how often it agrees."
            )

    def stage(self) -> int:
        return self._tally.done

    def ending(self) -> None:
        return None

    def go_on_from(self, stage: int) -> None:
        """The operator has marked a stage that it missed, or undone one."""
        self._tally.done = stage

    def on_episode_start(self, role: str, store: object) -> None:
        self._residual, self._seen = load_residual(self._folder), None
        self._tally = _Tally(self._residual)
        weights, facts = read_tensors(self._folder / FILE, VERSION)
        self._marked = facts["marked"]
        self._network = _Network(self._residual.config, self._stages)
        self._network.load_state_dict(weights)

    def on_step(self, observation: Observation, proposal: Proposal | None) -> None:
        """It looks once for each plan, which is when there are new image features."""
        if proposal and proposal.features is not None and proposal.features is not self._seen:
            self._seen, features = proposal.features, self._residual.compress(torch.tensor(proposal.features))
            colours = colour_counts(as_batch(observation.images), 1)[0]
            inputs = _inputs(self._residual, features, colours, torch.tensor(observation.state))
            self._tally.look(_signs(self._network, inputs, self._marked).tolist())


def agreement(folder: Path) -> Agreement | None:
    recent = _record(folder)[-RECENT:]
    agreed, false = sum(seen == was for seen, was in recent), sum(seen and not was for seen, was in recent)
    return Agreement(len(recent), agreed, false) if recent else None


def _record(folder: Path) -> list[tuple[bool, bool]]:
    try:
        return read_arrays(folder / FILE, VERSION, skip="")[1]["record"]
    except DamagedFile:
        return []
