"""compare.html: success against training steps and against operator steps, and the table."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import PercentFormatter

from qoil.pipeline.comparison import table
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.report.charts import new_axes, svg
from qoil.pipeline.report.template import write_page

LINE_STYLES = ("-", "--", ":", "-.")


def write_comparison(path: Path, recipe: Recipe, curves: table.Curves) -> None:
    charts = {
        "Success against training steps": _chart(curves, "steps", "Training steps"),
        "Success against operator steps": _chart(curves, "operator_steps", "Operator steps"),
    }
    write_page(
        path,
        "compare.html",
        recipe=recipe,
        columns=table.columns(recipe.compare),
        rows=table.rows(curves),
        charts=charts,
    )


def _chart(curves: table.Curves, against: str, title: str) -> bytes:
    axes = new_axes(height=max(3.6, 0.24 * len(curves)), width=9.6)
    for index, (label, seeds) in enumerate(curves.items()):
        lines = [np.array([(getattr(point, against), point.success) for point in curve.points]).T for curve in seeds]
        grid = np.linspace(0, min(x[-1] for x, _ in lines), 200)  # as far as every seed went
        by_seed = np.array([np.interp(grid, x, y) for x, y in lines])
        mean, margin, colour = by_seed.mean(0), table.margin(by_seed), f"C{index % 10}"
        axes.plot(grid, mean, LINE_STYLES[index // 10 % len(LINE_STYLES)], color=colour, label=label)
        axes.fill_between(grid, mean - margin, mean + margin, color=colour, alpha=0.1, linewidth=0)
    axes.set(xlabel=title, ylim=(0, 1.03))
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return svg(axes)
