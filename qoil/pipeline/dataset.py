"""Episodes as a LeRobot dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE

from qoil.layout import Layout
from qoil.pipeline.episode import Episode
from qoil.pipeline.frames import decode, is_small
from qoil.storage import atomic


def write_dataset(
    episodes: Iterable[Episode], layout: Layout, instruction: str, folder: Path, online: bool = False
) -> None:
    """All or nothing: LeRobot cannot read a dataset whose writing was cut short."""
    features: dict[str, Any] = {
        OBS_STATE: {"dtype": "float32", "shape": (len(layout.state),), "names": list(layout.state)},
        ACTION: {"dtype": "float32", "shape": (len(layout.action),), "names": list(layout.action)},
    }
    flags = ("intervention", "next.success") if online else ()
    features |= {name: {"dtype": "bool", "shape": (1,), "names": None} for name in flags}
    for camera, size in layout.cameras.items():
        kind = "image" if is_small(size) else "video"
        features[f"{OBS_IMAGES}.{camera}"] = {
            "dtype": kind,
            "shape": (*size, 3),
            "names": ["height", "width", "channels"],
        }
    av.logging.set_libav_level(av.logging.ERROR)  # or FFmpeg narrates every file
    with atomic(folder) as draft:
        dataset = LeRobotDataset.create(
            f"local/{folder.name}",
            layout.fps,
            features,
            draft,
            video_backend="pyav",
            streaming_encoding=True,
            encoder_drop_on_full=False,
        )
        for episode in episodes:
            columns = {
                OBS_STATE: episode.state,
                ACTION: episode.action,
                "intervention": episode.takeover.any(-1, keepdims=True),
                "next.success": (np.arange(len(episode))[:, None] == len(episode) - 1) & episode.succeeded,
            }
            for step in range(len(episode)):
                values = {name: column[step] for name, column in columns.items() if name in features}
                images = {f"{OBS_IMAGES}.{camera}": decode(frames[step]) for camera, frames in episode.frames.items()}
                dataset.add_frame({**values, **images, "task": instruction})
            dataset.save_episode()
        dataset.finalize()
