"""One camera's frames, compressed as they come so that an episode fits in memory and is quick to save."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Literal

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from qoil.common.layout import Image

type Encoded = NDArray[np.uint8]
type Codec = Literal["stills", "h264"]

LOSSLESS_PIXELS = 128 * 128
BITS_PER_PIXEL = 0.4  # the most that video takes, on average over a second
NOMINAL_FPS = 30  # the encoder wants a rate, but it only scales the cap on bits


class Footage(list[Encoded]):
    """One item for each frame: an image file, or a packet of H.264 that needs those before it."""

    def __init__(self, packets: Iterable[Encoded] = (), codec: Codec = "stills") -> None:
        super().__init__(packets)
        self.codec, self._encoder = codec, None

    @classmethod
    def of(cls, images: Iterable[Image]) -> "Footage":
        footage = cls()
        for image in images:
            footage.add(image)
        return footage

    def add(self, image: Image) -> None:
        if is_small(image.shape):
            self.append(encode_still(image))
            return
        self.codec, encoder = "h264", self._encoder or _video_encoder(*image.shape[:2])
        self._encoder, frame = encoder, av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts = len(self)
        (packet,) = encoder.encode(frame)
        self.append(np.frombuffer(bytes(packet), np.uint8))

    def images(self) -> Iterator[Image]:
        if self.codec == "stills":
            yield from map(decode_still, self)
            return
        decoder: Any = av.CodecContext.create("h264", "r")
        for packet in (*(av.Packet(each.tobytes()) for each in self), None):
            yield from (frame.to_ndarray(format="rgb24") for frame in decoder.decode(packet))


def is_small(size: Sequence[int]) -> bool:
    """In a small frame every pixel counts, and lossless storage is cheap."""
    return size[0] * size[1] <= LOSSLESS_PIXELS


def bytes_per_step(sizes: Iterable[Sequence[int]]) -> int:
    """A generous guess at what one step takes on disk, with cameras of these sizes."""
    return 1000 + sum(round(size[0] * size[1] * (1.5 if is_small(size) else BITS_PER_PIXEL / 8)) for size in sizes)


def encode_still(image: Image) -> Encoded:
    return cv2.imencode(".png" if is_small(image.shape) else ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]


def decode_still(frame: Encoded) -> Image:
    return np.asarray(cv2.imdecode(frame, cv2.IMREAD_COLOR_RGB))


def _video_encoder(height: int, width: int) -> Any:
    encoder: Any = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width, encoder.thread_count = height, width, 1
    encoder.time_base, encoder.framerate = Fraction(1, NOMINAL_FPS), Fraction(NOMINAL_FPS)
    encoder.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
    cap = str(round(BITS_PER_PIXEL * height * width * NOMINAL_FPS))
    # With no latency, each frame gives its own packet at once, so an episode is whole wherever it is cut.
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "maxrate": cap, "bufsize": cap}
    return encoder
