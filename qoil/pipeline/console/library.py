"""Every episode of a run, as `review` lists and plays them. No model is loaded until an episode is opened."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from qoil.common.errors import UserError
from qoil.pipeline.episode import Episode, EpisodeStore, Outcome
from qoil.pipeline.episode.stats import spans
from qoil.pipeline.run.folder import RunFolder

DATASET = "demos in the dataset"


class Library:
    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def stores(self) -> dict[str, EpisodeStore]:
        run = self._run
        own = {"demos": run.recordings, "online": run.episodes, "deployed": run.deployed}
        trials = {f"trials of {folder.name}": folder for folder in sorted(run.trials.glob("*/"))}
        return {name: store for name, folder in (own | trials).items() if len(store := EpisodeStore(folder))}

    def listing(self) -> list[dict[str, Any]]:
        rows = [
            _row(name, index, episode, index in store.corrected)
            for name, store in self.stores().items()
            for index, episode in store.items()
        ]
        if self._run.recipe.demos.path:
            fixed = {"outcome": "success", "stage": None, "operatorSteps": 0, "mended": False, "mendable": False}
            demos = enumerate(self._demos.episodes)
            rows = [{"group": DATASET, "index": index, "steps": len(own), **fixed} for index, own in demos] + rows
        return rows

    def episode(self, group: str, index: int) -> Episode:
        if group != DATASET:
            return self.stores()[group].read(index)
        from qoil.pipeline.episode.dataset import dataset_episode

        rows, absolute = self._demos.episodes[index], (True,) * len(self._demos.layout.action)
        return dataset_episode(self._demos, rows, absolute, np.zeros(len(rows), bool), succeeded=True)

    def timeline(self, group: str, index: int) -> dict[str, Any]:
        episode, value, size = self.episode(group, index), None, None
        with suppress(UserError):  # there is no residual yet, or its VLA is on a server
            value, size = self._critic.along(episode, by_the_policy=group not in (DATASET, "demos"))
        return {
            "steps": len(episode),
            "takeovers": [[span.start, span.stop] for span in spans(episode.taken_over)],
            "stages": (np.flatnonzero(np.diff(episode.stage) > 0) + 1).tolist(),
            "value": value,
            "residual": size,
        }

    def mend(self, group: str, index: int, outcome: Outcome) -> None:
        store = self.stores()[group]
        if index not in store.indices():
            raise KeyError(index)
        store.correct(index, outcome)
        self._run.forget_results()

    @cached_property
    def _demos(self) -> Any:
        from qoil.pipeline.run.artifacts import open_demos

        return open_demos(self._run)

    @cached_property
    def _critic(self) -> Any:
        from qoil.pipeline.training.appraisal import Appraisal

        return Appraisal(self._run)


def fps_of(episode: Episode) -> int:
    return episode.setup.get("layout", {}).get("fps") or round(1 / np.median(np.diff(episode.time)))


def _row(group: str, index: int, episode: Episode, mended: bool) -> dict[str, Any]:
    return {
        "group": group,
        "index": index,
        "outcome": episode.outcome,
        "stage": int(episode.stage.max()),
        "steps": len(episode),
        "operatorSteps": episode.operator_steps,
        "mended": mended,
        "mendable": True,
    }
