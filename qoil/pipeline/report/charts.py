"""The report's charts, as SVG images."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from qoil.pipeline.episode import Episode
from qoil.pipeline.tally import RECENT, Tally

GREY, BLUE, ORANGE = "#8a919c", "#1f66d0", "#d9730d"
_POLICY_COLOURS = (GREY, BLUE, ORANGE, "#2a9d6f", "#8e4ec6")


def training_curves(episodes: Iterable[Episode]) -> dict[str, bytes]:
    points = Tally(episodes).curve
    # The first few points rest on too few episodes to mean much.
    steps, success, share = np.reshape(points[min(4, len(points) // 2) :], (-1, 3)).T
    charts = {}
    for title, values, colour in (
        ("Episodes finished without help", success, BLUE),
        ("Steps under takeover", share, ORANGE),
    ):
        axes = _axes(height=2.8)
        axes.plot(steps, values, color=colour, linewidth=2)
        axes.set(xlabel=f"Training steps (each point covers the last {RECENT} episodes)", ylim=(0, 1.03))
        axes.set_xlim(left=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", alpha=0.25)
        charts[title] = svg(axes)
    return charts


def funnel(policies: Mapping[str, Any]) -> bytes:
    stages = list(next(iter(policies.values()))["stages"])
    axes = _axes(height=1 + 0.22 * len(stages) * (len(policies) + 0.5), width=9.6)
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


def svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    axes.figure.figure.savefig(image, format="svg")
    return image.getvalue()


def _axes(height: float, width: float = 4.8) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes
