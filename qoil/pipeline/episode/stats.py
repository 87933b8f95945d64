"""Running figures over a run's online episodes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.episode.store import Episode

RECENT = 20
RECENT_HANDS_OFF = 8
REAL_FALL = 0.85  # the takeover share must fall below this much of what it was


def spans(flags: NDArray) -> list[range]:
    """Each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


class Assisted(NamedTuple):
    succeeded_alone: bool
    operator_steps: int
    steps: int


class OnlineStats:
    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self.episodes = self.steps = self.operator_steps = 0
        self.curve: list[tuple[int, float, float]] = []
        self._assisted: list[Assisted] = []
        self._hands_off: list[bool] = []
        for episode in episodes:
            self.add(episode)

    def add(self, episode: Episode) -> None:
        """A discarded episode teaches nothing, but the operator's time was spent all the same."""
        self.episodes += 1
        self.operator_steps += episode.operator_steps
        if episode.outcome != "discarded":
            self.steps += len(episode)
        if episode.setup.get("hands_off"):
            if episode.counts_as_trial:
                self._hands_off.append(episode.succeeded_alone)
        elif episode.outcome != "discarded":
            self._assisted.append(Assisted(episode.succeeded_alone, episode.operator_steps, len(episode)))
            self.curve.append((self.steps, self.unassisted_success, self.takeover_share))

    @property
    def unassisted_success(self) -> float:
        """It understates the policy, since a careful operator steps in early."""
        recent = self._assisted[-RECENT:]
        return sum(each.succeeded_alone for each in recent) / max(len(recent), 1)

    @property
    def takeover_share(self) -> float:
        return _share(self._assisted[-RECENT:])

    @property
    def hands_off(self) -> tuple[int, int]:
        """Successes and trials, among the latest episodes that were left to the robot."""
        recent = self._hands_off[-RECENT_HANDS_OFF:]
        return sum(recent), len(recent)

    @property
    def trend(self) -> str:
        """From the takeover share of the latest third of the episodes, against the third before them."""
        count = len(self._assisted) // 3
        if count >= RECENT // 2:
            earlier, later = _share(self._assisted[-2 * count : -count]), _share(self._assisted[-count:])
            if later < REAL_FALL * earlier:
                return "improving"
        # People stop on this word, and a short flat stretch is often chance.
        return "levelled off" if count >= RECENT else "too early to tell"

    def __str__(self) -> str:
        if not self._assisted:
            return ""
        won, tried = self.hands_off
        alone = f"hands off {won}/{tried}" if tried else f"{self.unassisted_success:.0%} needed no help"
        return f"{alone}, {self.takeover_share:.0%} takeover, {self.trend}"


def _share(episodes: list[Assisted]) -> float:
    return sum(each.operator_steps for each in episodes) / max(sum(each.steps for each in episodes), 1)
