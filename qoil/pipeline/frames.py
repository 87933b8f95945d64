"""Camera frames, compressed one by one so that an episode fits in memory."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from qoil.layout import Image

type Encoded = NDArray[np.uint8]

LOSSLESS_PIXELS = 128 * 128


def is_small(size: Sequence[int]) -> bool:
    """In a small frame every pixel counts, and lossless storage is cheap."""
    return size[0] * size[1] <= LOSSLESS_PIXELS


def encode(image: Image) -> Encoded:
    return cv2.imencode(".png" if is_small(image.shape) else ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]


def decode(frame: Encoded) -> Image:
    return np.asarray(cv2.imdecode(frame, cv2.IMREAD_COLOR_RGB))
