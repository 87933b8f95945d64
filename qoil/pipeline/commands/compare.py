"""`compare`: methods x settings x seeds, with curves and a table."""

from collections import defaultdict

from qoil.common.storage import write_json
from qoil.pipeline.commands.run import prepare
from qoil.pipeline.display import console, progress, show_table
from qoil.pipeline.evaluation.comparison import table
from qoil.pipeline.evaluation.comparison.curve import VERSION, Curve
from qoil.pipeline.evaluation.comparison.entries import entries
from qoil.pipeline.evaluation.comparison.runner import finish_runs
from qoil.pipeline.report.comparison import write_comparison
from qoil.pipeline.run.folder import RunFolder


def compare(run: RunFolder) -> table.Curves:
    settings, planned = run.recipe.compare, entries(run)
    for entry in planned:
        RunFolder(entry.recipe).refuse_changes()
    unfinished = [entry.recipe for entry in planned if Curve(entry.recipe).next_mark() is not None]
    prepare(run)
    with run.writing():
        done = len(planned) - len(unfinished)
        with progress("compare", len(planned), done) as update:
            for count, _ in enumerate(finish_runs(unfinished, settings), done + 1):
                update(count, "runs")
        curves = defaultdict(list)
        for entry in planned:
            curves[entry.label].append(Curve(entry.recipe))
        write_json(run.root / "compare.json", {"version": VERSION, "runs": table.summary(curves)})
        write_comparison(run.root / "compare.html", run.recipe, curves)
    show_table(table.columns(settings), table.rows(curves))
    console.print(f"{table.verdict(curves, settings)}\nReport: {run.root / 'compare.html'}")
    return curves
