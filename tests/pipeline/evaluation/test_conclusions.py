"""What the reports say of made-up curves and takeovers."""

import numpy as np
import pytest

from qoil.pipeline.evaluation.comparison import table
from qoil.pipeline.evaluation.comparison.curve import Curve, Point
from qoil.pipeline.operator.fitting.gate_fit import Segment, best_gate, fit_gate
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.report import charts
from qoil.pipeline.report.comparison import write_comparison
from tests.helpers import PHONE, fits, is_dark

RECIPE = load_recipe("metaworld-state", ["--out=nowhere/run"])


def curve(*successes, cost=100):
    made = Curve(RECIPE)
    made.points = [Point(1000 * step, cost * step, won, 30) for step, won in enumerate(successes)]
    return made


def test_intervals_stay_within_bounds_and_never_vanish():
    rows = table.rows({"split": [curve(0, 0), curve(0, 30)], "perfect": [curve(0, 30), curve(0, 30)]})
    assert [row[1] for row in rows] == ["50% (0% to 100%)", "100% (93% to 100%)"]


def test_a_seed_that_finished_cheaply_does_not_cut_the_chart_short():
    mean, interval = table.band(
        [curve(0, 30, cost=10), curve(0, 30, cost=1000)], "operator_steps", np.array([10, 1000])
    )
    assert mean.tolist() == [0.505, 1] and 0 <= interval.min() < interval.max() <= 1


@pytest.mark.parametrize(
    ("rival", "seeds", "words"), [(10, 3, "a has the highest"), (27, 3, "Too close to call: a"), (10, 1, "on one seed")]
)
def test_a_winner_is_named_only_beyond_the_noise(rival, seeds, words):
    curves = {"b": [curve(0, rival, rival)] * seeds, "a": [curve(0, 28, 28)] * seeds}
    assert words in table.verdict(curves, RECIPE.compare)
    assert table.verdict(curves, RECIPE.compare).startswith("Too close") == (words != "a has the highest")


def test_the_comparison_opens_with_its_answer_on_a_dark_phone(tmp_path, browser):
    write_comparison(tmp_path / "compare.html", RECIPE, {"速い": [curve(0, 28)] * 2, "slow": [curve(0, 3)] * 2})
    page = browser.new_context(offline=True, viewport=PHONE, color_scheme="dark").new_page()
    page.goto((tmp_path / "compare.html").as_uri())
    assert page.title() == "Comparison: run" and fits(page) and is_dark(page)
    assert page.inner_text("h1 + .verdict").startswith("速い has the highest")


def test_names_in_charts_are_left_for_the_browser_to_draw():
    assert "掴む" in charts.funnel({"base": {"stages": {"掴む": 0.5}}}).decode()


def test_takeovers_at_random_are_not_given_a_gate():
    random = np.random.default_rng(0)
    segments = [Segment(random.normal(size=random.geometric(0.02) + 1).cumsum(), True) for _ in range(120)]
    fits = {gate: fit_gate(gate, segments[:60]) for gate in ("pam", "suboptimality", "random")}
    best, words = best_gate(fits, segments[60:])
    assert best.gate == "random" and "better than chance" in words
