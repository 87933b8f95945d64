import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.evaluation.scores import paired_test, score
from qoil.pipeline.report.summary import verdict
from qoil.pipeline.training.processes import Worker
from qoil.residual.checkpoint import load_residual, save_residual
from tests.helpers import PHONE, digests, fits, is_dark, made_up_episode, qoil

SPEC = SimpleNamespace(stages=("grasped", "lifted"), layout=SimpleNamespace(fps=20))
WON, LOST = made_up_episode(), made_up_episode(outcome="timeout")


def test_the_interval_is_wilsons():
    assert score([WON] * 8 + [LOST] * 2, SPEC)["interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)


def test_a_takeover_is_a_failure_and_what_follows_it_does_not_count():
    rescued = made_up_episode(takeover=[2], stage=[0, 0, 0, 1, 1, 1, 2])
    result = score([WON, rescued], SPEC)
    assert (result["successes"], result["stages"]) == (1, {"grasped": 0.5, "lifted": 0.5})
    assert made_up_episode(outcome="discarded", takeover=[2]).counts_as_trial
    assert not made_up_episode(outcome="discarded").counts_as_trial


@pytest.mark.parametrize(
    ("gained", "lost", "p_value", "words"),
    [
        (6, 0, 2 / 64, "it is better"),
        (0, 6, 2 / 64, "it is worse"),
        (5, 0, 2 / 32, "too close to call"),
        (0, 0, 1, "too close to call"),
    ],
)
def test_the_verdict_claims_only_what_the_paired_test_shows(gained, lost, p_value, words):
    base, residual = [LOST] * gained + [WON] * (lost + 3), [WON] * gained + [LOST] * lost + [WON] * 3
    test = paired_test(base, residual)
    assert test == {"gained": gained, "lost": lost, "p_value": pytest.approx(p_value)}
    assert words in verdict({"base": score(base, SPEC), "residual": score(residual, SPEC) | {"against_base": test}})


def test_more_trials_and_residuals_are_added_on_the_same_unseen_starts(run_copy, tmp_path):
    other, before = load_residual(run_copy / "residual"), digests(run_copy / "trials")
    other.damping.data += 0.1
    save_residual(other, tmp_path / "other", episodes=0, updates=0)
    name = "<b>$x^$ & co</b>"
    assert (
        qoil("evaluate", "smoke", "--evaluate.trials=3", f"--evaluate.others.{name}={tmp_path}/other", out=run_copy)
        == 0
    )

    assert before.items() < digests(run_copy / "trials").items()
    starts = [[trial.state[0] for trial in EpisodeStore(folder)] for folder in (run_copy / "trials").iterdir()]
    np.testing.assert_array_equal(starts, [starts[0]] * 4)
    seen = [episode.state[0] for folder in ("episodes", "recordings") for episode in EpisodeStore(run_copy / folder)]
    assert len(np.unique([*starts[0], *seen], axis=0)) == 3 + len(seen)
    assert json.loads((run_copy / "results.json").read_text())["others"][name]["trials"] == 3
    assert name not in (run_copy / "report.html").read_text()


def test_trials_are_the_same_in_whichever_process_they_run(run_copy, tmp_path, monkeypatch):
    def actions(run):
        folders = (run / "trials").iterdir()
        return {(own.name, each.setup["trial"]): each.action.tolist() for own in folders for each in EpisodeStore(own)}

    alone, lent = shutil.copytree(run_copy, tmp_path / "alone"), []
    assert qoil("evaluate", "smoke", "--evaluate={trials: 4, workers: 1}", out=alone) == 0
    monkeypatch.setattr(Worker, "has_started", lambda worker: not lent.append(worker))  # or it would come too late
    assert qoil("evaluate", "smoke", "--evaluate={trials: 4, workers: 2}", out=run_copy) == 0
    assert lent and len(actions(alone)) == 12 and actions(run_copy) == actions(alone)


def test_the_report_opens_offline_with_its_charts_and_videos(smoke_run, tmp_path, browser):
    page = browser.new_context(offline=True, viewport=PHONE, color_scheme="dark").new_page()
    page.goto(shutil.copy(smoke_run / "report.html", tmp_path / "alone.html").as_uri())
    page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.videoWidth > 0)")
    assert page.locator("video").count() == 2 + 3, "two failures, and the first start of three policies"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert "The residual succeeded unassisted in" in page.inner_text("h1 + .verdict")
    assert page.title() == "Evaluation: Lift the red cube" and fits(page) and is_dark(page)
    for fact in ("in 2 of 2 trials", "method is qoil", "judged by the simulator", "Minutes watching", "Demos"):
        assert fact in page.inner_text("body")
