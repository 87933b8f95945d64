"""The report's charts, as SVG images."""

import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from qoil.pipeline.episode import Episode
from qoil.pipeline.episode.stats import RECENT, OnlineStats

INK = "#7a828e"
GREY, BLUE, ORANGE = "#8a919c", "#2f7be8", "#d9730d"
_POLICY_COLOURS = (GREY, BLUE, ORANGE, "#2a9d6f", "#8e4ec6")


def training_curves(episodes: Iterable[Episode]) -> dict[str, bytes]:
    points = OnlineStats(episodes).curve
    # The first few points rest on too few episodes to mean much.
    steps, success, share = np.reshape(points[min(4, len(points) // 2) :], (-1, 3)).T
    charts = {}
    for title, values, colour in (
        ("Episodes finished without help", success, BLUE),
        ("Steps under takeover", share, ORANGE),
    ):
        axes = new_axes(height=2.8)
        axes.plot(steps, values, color=colour, linewidth=2)
        axes.set(xlabel=f"Training steps (each point covers up to {RECENT} episodes)", ylim=(0, 1.03))
        axes.set_xlim(left=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", alpha=0.25)
        charts[title] = svg(axes)
    return charts


def funnel(policies: Mapping[str, Any]) -> bytes:
    stages = list(next(iter(policies.values()))["stages"])
    axes = new_axes(height=1 + 0.22 * len(stages) * (len(policies) + 0.5), width=9.6)
    height, groups = 0.8 / len(policies), []
    for index, score in enumerate(policies.values()):
        colour = _POLICY_COLOURS[(index + ("base" not in policies)) % len(_POLICY_COLOURS)]
        groups.append(
            axes.barh(np.arange(len(stages)) + index * height, list(score["stages"].values()), height, color=colour)
        )
        axes.bar_label(groups[-1], fmt="{:.0%}", padding=3)
    axes.set_yticks(np.arange(len(stages)) + 0.4 - height / 2, stages, parse_math=False)
    axes.invert_yaxis()
    axes.set(xlim=(0, 1.08), xticks=[])
    axes.spines["bottom"].set_visible(False)
    legend = axes.legend(groups, policies, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(policies), frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    return svg(axes)


def progress_before_takeovers(segments: Sequence[NDArray], steps: int = 40) -> bytes:
    """Each segment is the progress up to the step of a takeover."""
    steps = min(steps, max(map(len, segments)))
    lines = [np.pad(segment - segment[-1], (steps, 0), constant_values=np.nan)[-steps:] for segment in segments]
    low, median, high = np.nanpercentile(lines, [25, 50, 75], axis=0)
    axes, before = new_axes(height=3.2, width=9.6), np.arange(1 - steps, 1)
    axes.plot(before, median, color=BLUE, linewidth=2)
    axes.fill_between(before, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.set(xlabel="Steps before the takeover (median and quartiles)", ylabel="Progress, from that at takeover")
    axes.grid(axis="y", alpha=0.25)
    return svg(axes)


def svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    # The browser draws the text, with its own fonts, in a grey that shows on a light page and on a dark one.
    for text in axes.figure.findobj(Text):
        text.set_color(INK)
    axes.tick_params(colors=INK)
    axes.spines[:].set_color(INK)
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore", category=UserWarning):
        axes.figure.figure.savefig(image, format="svg", transparent=True)
    return image.getvalue()


def new_axes(height: float, width: float = 4.8) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.locator_params(axis="x", nbins=6)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
