"""How much of each colour the cameras see. A small object hardly shows in a VLA's pooled features, and does here."""

import torch
from torch import Tensor

from qoil.vla.data.dataset import Images

LEVELS = 4  # of each of red, green and blue
SIDE = 64  # pixels that are counted along a frame's shorter side, at least


def colour_counts(images: Images, count: int) -> Tensor:
    """(count, cameras * colours), on a log scale so that a few pixels matter."""
    histograms = torch.zeros(count, len(images), LEVELS**3)
    for own, name in zip(histograms.unbind(1), sorted(images), strict=True):
        stride = max(min(images[name].shape[-2:]) // SIDE, 1)
        red, green, blue = (images[name][..., ::stride, ::stride] // (256 // LEVELS)).flatten(2).unbind(1)
        colours = ((red * LEVELS + green) * LEVELS + blue).long()
        own.scatter_add_(1, colours, torch.ones(colours.shape))
    return histograms.flatten(1).log1p()
