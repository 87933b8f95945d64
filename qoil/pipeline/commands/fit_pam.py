"""`fit-pam`: a simulated operator that takes over as this run's operator did."""

from dataclasses import asdict
from functools import partial
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from qoil.common.errors import UserError
from qoil.common.storage import atomic
from qoil.pipeline.commands._shared import catch_up
from qoil.pipeline.display import console, show_table
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.episode.stats import spans
from qoil.pipeline.operator.fitting.gate_fit import GateFit, Segment, autonomous_segments, best_gate, fit_gate
from qoil.pipeline.operator.fitting.progress import learned_progress
from qoil.pipeline.recipe.files import dump_yaml
from qoil.pipeline.recipe.sim import Gate
from qoil.pipeline.report.charts import progress_before_takeovers
from qoil.pipeline.report.template import write_page
from qoil.pipeline.run.artifacts import open_base, open_residual
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.features import Features

HOLD_OUT_EVERY = 3
MIN_TAKEOVERS = 5
COLUMNS = ("Gate", "k", "delta", "alpha", "beta", "Precision", "Recall", "Alarm was on", "Log-likelihood")


def fit_pam(run: RunFolder) -> None:
    episodes = {index: each for index, each in EpisodeStore(run.episodes).items() if each.outcome != "discarded"}
    held_out = set(list(episodes)[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY])
    recorded = all(np.isfinite(episode.progress).all() for episode in episodes.values())
    progress = [each.progress for each in episodes.values()] if recorded else _learn_progress(run, episodes, held_out)
    fitting, testing = list[Segment](), list[Segment]()
    for (index, episode), values in zip(episodes.items(), progress, strict=True):
        (testing if index in held_out else fitting).extend(autonomous_segments(values, episode.taken_over))
    counts = [sum(segment.taken_over for segment in segments) for segments in (fitting, testing)]
    if min(counts) < MIN_TAKEOVERS:
        raise UserError(
            f"{run.root} has {counts[0]} takeovers to fit and {counts[1]} to test on, and each needs {MIN_TAKEOVERS}. "
            "Run `online` for longer."
        )

    fits = {gate: fit_gate(gate, fitting) for gate in get_args(Gate.__value__)}
    rows = [_row(fit, testing) for fit in fits.values()]
    best, verdict = best_gate(fits, testing)
    operator = {"type": "pam", **asdict(best), **_takeover_lengths(list(episodes.values()))}
    with run.writing():
        with atomic(run.root / "pam.yaml") as draft:
            draft.write_text(dump_yaml({"operator": operator}), encoding="utf-8")
        chart = progress_before_takeovers([segment.progress for segment in fitting + testing if segment.taken_over])
        facts = {"recorded": recorded, "counts": counts, "chart": chart}
        write_page(
            run.root / "pam.html",
            "pam.html",
            "The operator's takeovers",
            run.recipe,
            verdict,
            columns=COLUMNS,
            rows=rows,
            **facts,
        )
    show_table(COLUMNS, rows)
    console.print(f"{verdict} Scores are on {counts[1]} held-out takeovers.")
    console.print(f"Operator block: {run.root / 'pam.yaml'}\nReport: {run.root / 'pam.html'}")


def _row(fit: GateFit, testing: list[Segment]) -> tuple[str, ...]:
    figures = (fit.delta, fit.alpha, fit.beta, *fit.score(testing).values())
    return (fit.gate, str(fit.window), *(f"{value:.3f}" for value in figures))


def _learn_progress(run: RunFolder, episodes: dict[int, Episode], held_out: set[int]) -> list[NDArray]:
    catch_up(run)
    recipe, store, residual, inputs = run.recipe, EpisodeStore(run.episodes), open_residual(run), {}
    config = residual.config
    base = open_base(run, config.layout, config.instruction)
    features = Features(run.features, base, config.horizon, recipe.plan_delay, recipe.online.feature_stride)
    with run.writing():
        for index, episode in episodes.items():
            seen = features.of_episode(partial(store.read, index), episode, residual).features
            inputs[index] = torch.cat([seen, residual.standardise(torch.from_numpy(episode.state))], 1)
    successes = [inputs[index] for index, each in episodes.items() if each.succeeded and index not in held_out]
    if not successes:
        raise UserError(f"Progress is learned from successful episodes, and {run.root} has too few.")
    return learned_progress(successes, list(inputs.values()))


def _takeover_lengths(episodes: list[Episode]) -> dict[str, Any]:
    """A takeover that the episode's end cut short counts as lasting to the end only if it outlasted the others."""
    takeovers = [(len(span), span.stop == len(each)) for each in episodes for span in spans(each.taken_over)]
    handed_back = [steps for steps, cut_short in takeovers if not cut_short]
    if not handed_back:
        return {"to_the_end": 1.0}
    outlasting = sum(steps > max(handed_back) for steps, _ in takeovers)
    return {
        "takeover_steps": np.percentile(handed_back, [5, 95]).round().astype(int).tolist(),
        "to_the_end": outlasting / (outlasting + len(handed_back)),
    }
