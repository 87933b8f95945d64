"""An episode as a small video, with its cameras side by side."""

import io

import av
import cv2
import numpy as np

from qoil.pipeline.episode import Episode

HEIGHT = 240


def episode_video(episode: Episode, fps: int) -> bytes:
    video = io.BytesIO()
    with av.open(video, "w", "mp4") as container:
        stream = container.add_stream("libx264", fps, {"crf": "28", "preset": "veryfast"})
        for index, frames in enumerate(zip(*(own.images() for own in episode.frames.values()), strict=True)):
            picture = np.hstack([_resized(frame) for frame in frames])
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return video.getvalue()


def _resized(image: np.ndarray) -> np.ndarray:
    even_width = 2 * round(HEIGHT * image.shape[1] / image.shape[0] / 2)
    return cv2.resize(image, (even_width, HEIGHT), interpolation=cv2.INTER_AREA)
