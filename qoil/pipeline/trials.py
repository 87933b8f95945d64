"""Evaluation trials: one folder for each policy, in which trial N of every policy has the same start."""

from dataclasses import dataclass, field

from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.interfaces import Policy


@dataclass
class Contestant:
    policy: Policy
    store: EpisodeStore
    counted: list[int] = field(init=False)  # for each trial so far, its episode in the store

    def __post_init__(self) -> None:
        self.counted = [index for index, episode in enumerate(self.store) if counts(episode)]

    def trials(self, count: int) -> list[Episode]:
        return [self.store.read(index, frames=False) for index in self.counted[:count]]

    def repeats(self, count: int) -> int:
        """How many episodes among the first `count` trials were abandoned and run again."""
        return self.counted[count - 1] + 1 - count


def counts(episode: Episode) -> bool:
    """Quitting or discarding after a takeover does not undo the failure."""
    return episode.outcome not in ("discarded", "interrupted") or episode.operator_steps > 0
