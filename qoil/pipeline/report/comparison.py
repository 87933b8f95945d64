"""compare.html: success against training steps and against operator steps, and the table."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import PercentFormatter

from qoil.pipeline.evaluation.comparison import table
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.report.charts import new_axes, svg
from qoil.pipeline.report.template import write_page

LINE_STYLES = ("-", "--", ":", "-.")


def write_comparison(path: Path, recipe: Recipe, curves: table.Curves) -> None:
    charts = {
        "Success against training steps": _chart(curves, "steps", "Training steps"),
        "Success against operator steps": _chart(curves, "operator_steps", "Operator steps"),
    }
    columns, rows = table.columns(recipe.compare), table.rows(curves)
    verdict = table.verdict(curves, recipe.compare)
    write_page(path, "compare.html", "Comparison", recipe, verdict, columns=columns, rows=rows, charts=charts)


def _chart(curves: table.Curves, against: str, title: str) -> bytes:
    axes = new_axes(height=max(3.6, 0.24 * len(curves)), width=9.6)
    for index, (label, seeds) in enumerate(curves.items()):
        grid = np.linspace(0, max(getattr(curve.points[-1], against) for curve in seeds), 100)
        (mean, interval), colour = table.band(seeds, against, grid), f"C{index % 10}"
        axes.plot(grid, mean, LINE_STYLES[index // 10 % len(LINE_STYLES)], color=colour, label=label)
        axes.fill_between(grid, *interval, color=colour, alpha=0.1, linewidth=0)
    axes.set(xlabel=title, ylim=(0, 1.03))
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return svg(axes)
