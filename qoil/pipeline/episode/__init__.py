"""Episodes: their files, their frames, and their export as a dataset."""

from qoil.pipeline.episode.store import Episode, EpisodeStore, Outcome

__all__ = ["Episode", "EpisodeStore", "Outcome"]
