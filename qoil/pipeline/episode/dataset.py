"""Episodes as a LeRobot dataset, and back."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import av
import numpy as np
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from numpy.typing import NDArray

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.common.storage import atomic
from qoil.pipeline.episode.frames import Footage, is_small
from qoil.pipeline.episode.store import Episode
from qoil.vla.data.dataset import INTERVENTION, SUCCESS
from qoil.vla.data.demos import Demos

FRAMES_AT_ONCE = 64
KEYFRAME_EVERY = 10  # fewer make the files smaller, and a single frame slower to read


def write_dataset(
    episodes: Iterable[Episode], layout: Layout, instruction: str, folder: Path, online: bool = False
) -> None:
    """All or nothing: LeRobot cannot read a dataset whose writing was cut short."""
    from lerobot.configs.video import RGBEncoderConfig  # these take seconds to import
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features: dict[str, Any] = {
        OBS_STATE: {"dtype": "float32", "shape": (len(layout.state),), "names": list(layout.state)},
        ACTION: {"dtype": "float32", "shape": (len(layout.action),), "names": list(layout.action)},
    }
    flags = (INTERVENTION, SUCCESS) if online else ()
    features |= {name: {"dtype": "bool", "shape": (1,), "names": None} for name in flags}
    for camera, size in layout.cameras.items():
        kind = "image" if is_small(size) else "video"
        names = ["height", "width", "channels"]
        features[f"{OBS_IMAGES}.{camera}"] = {"dtype": kind, "shape": (*size, 3), "names": names}
    av.logging.set_libav_level(av.logging.ERROR)  # or FFmpeg narrates every file
    with atomic(folder) as draft:
        dataset = LeRobotDataset.create(
            f"local/{folder.name}",
            layout.fps,
            features,
            draft,
            video_backend="pyav",
            rgb_encoder=RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=23, g=KEYFRAME_EVERY),
            streaming_encoding=True,
            encoder_drop_on_full=False,
        )
        for episode in episodes:
            columns = {
                OBS_STATE: episode.state,
                ACTION: episode.action,
                INTERVENTION: episode.takeover.any(-1, keepdims=True),
                SUCCESS: (np.arange(len(episode))[:, None] == len(episode) - 1) & episode.succeeded,
            }
            cameras = {f"{OBS_IMAGES}.{camera}": own.images() for camera, own in episode.frames.items()}
            for step in range(len(episode)):
                values = {name: column[step] for name, column in columns.items() if name in features}
                images = {key: next(own) for key, own in cameras.items()}
                dataset.add_frame({**values, **images, "task": instruction})
            dataset.save_episode()
        dataset.finalize()


def read_dataset(dataset: Demos, absolute: tuple[bool, ...]) -> Iterator[Episode]:
    """Its episodes, with their takeovers and verdicts. One that is not marked a success counts as timed out."""
    takeovers, successes = dataset.flags(INTERVENTION), dataset.flags(SUCCESS)
    if takeovers is None:
        raise UserError(f"The dataset has no column '{INTERVENTION}'. If it holds demos, give it as demos.path.")
    for rows in dataset.episodes:
        succeeded = successes is not None and bool(successes[rows].any())
        if successes is not None and succeeded:
            rows = rows[: int(successes[rows].argmax()) + 1]
        if len(rows) + succeeded > 1:
            yield dataset_episode(dataset, rows, absolute, takeovers[rows], succeeded)


def dataset_episode(
    dataset: Demos, rows: range, absolute: tuple[bool, ...], taken_over: NDArray, succeeded: bool
) -> Episode:
    # A dataset has no frame after its last action. A success needs none, and a time-out gives up that action.
    seen = [*rows, rows[-1]] if succeeded else list(rows)
    frames = {camera: Footage() for camera in dataset.layout.cameras}
    spans = [rows[start : start + FRAMES_AT_ONCE] for start in range(0, len(rows), FRAMES_AT_ONCE)]
    for span in spans + [rows[-1:]] * succeeded:
        for camera, images in dataset.images(span).items():
            for image in images:
                frames[camera].add(image.permute(1, 2, 0).contiguous().numpy())
    action = dataset.action[seen[:-1]].numpy()
    command = np.concatenate([action[:1] * np.array(absolute), action])
    return Episode(
        outcome="success" if succeeded else "timeout",
        time=np.arange(len(seen)) / dataset.layout.fps,
        state=dataset.state[seen].numpy(),
        command=command,
        velocity=np.diff(command, axis=0, prepend=command[:1]),
        base=command[:, None],  # no VLA is named, so the learner plans afresh
        lag=np.zeros(len(seen), int),
        age=np.zeros(len(seen), int),
        stage=np.zeros(len(seen), int),
        progress=np.full(len(seen), np.nan),
        frames=frames,
        proposal=action,
        action=action,
        takeover=taken_over[: len(action), None].repeat(action.shape[1], 1),
        setup={"layout": asdict(dataset.layout)},
    )
