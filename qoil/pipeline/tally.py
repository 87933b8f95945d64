"""Running figures over a run's online episodes."""

from collections import deque
from collections.abc import Iterable

from qoil.pipeline.episode import Episode

RECENT = 20


class Tally:
    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self.episodes = self.steps = self.operator_steps = 0
        self.curve: list[tuple[int, float, float]] = []
        self._recent: deque[tuple[bool, int, int]] = deque(maxlen=RECENT)
        for episode in episodes:
            self.add(episode)

    def add(self, episode: Episode) -> None:
        """A discarded episode teaches nothing, but the operator's time was spent all the same."""
        self.episodes += 1
        self.operator_steps += episode.operator_steps
        if episode.outcome != "discarded":
            self.steps += len(episode)
            self._recent.append((episode.succeeded_alone, episode.operator_steps, len(episode)))
            self.curve.append((self.steps, self.unassisted_success, self.takeover_share))

    @property
    def unassisted_success(self) -> float:
        return sum(alone for alone, _, _ in self._recent) / max(len(self._recent), 1)

    @property
    def takeover_share(self) -> float:
        return sum(helped for _, helped, _ in self._recent) / max(sum(steps for _, _, steps in self._recent), 1)

    def __str__(self) -> str:
        return f"last {len(self._recent)}: {self.unassisted_success:.0%} unassisted, {self.takeover_share:.0%} takeover"
