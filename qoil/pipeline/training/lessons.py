"""The parts of episodes that a VLA should learn from."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.episode import Episode
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.episode.stats import spans

MISTAKE_SECONDS = 1.5  # the robot's steps this soon before a takeover are taken to have caused it


def good_spans(episode: Episode, fps: int) -> list[range]:
    """Every takeover and, if the episode succeeded, the robot's steps that did not lead to one."""
    if episode.outcome == "discarded":
        return []
    taken_over, reach = episode.taken_over, round(MISTAKE_SECONDS * fps)
    takeover_ahead = np.convolve(taken_over, np.ones(reach + 1))[reach:] > 0
    return spans(taken_over | (~takeover_ahead & episode.succeeded))


def lessons(episode: Episode, fps: int) -> Iterator[Episode]:
    """Each good span as an episode of its own, so that no chunk of actions runs on into a mistake."""
    for span in good_spans(episode, fps):
        arrays = {each.name: getattr(episode, each.name) for each in fields(episode) if each.type is NDArray}
        cut = {name: rows[span.start : span.stop + len(rows) - len(episode)] for name, rows in arrays.items()}
        frames = {
            name: Footage.of(islice(own.images(), span.start, span.stop + 1)) for name, own in episode.frames.items()
        }
        yield replace(episode, frames=frames, **cut)
