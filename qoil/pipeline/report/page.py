"""report.html: the verdict, its cost, the curves, the funnel, and films of what went wrong."""

from collections import defaultdict
from datetime import date
from itertools import islice
from typing import Any

from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.evaluation.trials import PolicyTrials
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.report import charts, summary
from qoil.pipeline.report.template import write_page
from qoil.pipeline.report.video import episode_video
from qoil.pipeline.robots import simulator_type
from qoil.pipeline.run.folder import RunFolder

FILMS_PER_STAGE = 3

type Films = dict[str, list[tuple[str, bytes]]]  # under each heading, captions and videos


def write_report(run: RunFolder, results: dict[str, Any], policies: dict[str, PolicyTrials], spec: RobotSpec) -> None:
    learned_from = list(islice(EpisodeStore(run.episodes), results["online"]["episodes"]))
    simulator, scores = simulator_type(run.recipe), summary.policies(results)
    write_page(
        run.report,
        "report.html",
        "Evaluation",
        run.recipe,
        summary.verdict(results),
        results=results,
        date=date.today().isoformat(),
        judges=sorted({judge for score in scores.values() for judge in score["judges"]}),
        columns=summary.COLUMNS,
        rows=summary.rows(results),
        cost_columns=summary.COST_COLUMNS,
        cost=summary.cost(results, spec.layout.fps),
        repeated=sum(score["repeated"] for score in scores.values()),
        curves=charts.training_curves(learned_from) if learned_from else {},
        funnel=charts.funnel(scores),
        filmed=_films(policies, run.recipe.evaluate.trials, spec),
        pictures=simulator.pictures(run, for_report=True) if simulator and learned_from else [],
    )


def _films(policies: dict[str, PolicyTrials], count: int, spec: RobotSpec) -> Films:
    """The final policy's failures, by the stage at which they stopped, and then every policy on the first start."""

    def film(name: str, trial: int) -> list[tuple[str, bytes]]:
        episode: Episode = policies[name].store.read(policies[name].counted[trial])
        caption = f"Start {trial + 1}, {name}: {'taken over' if episode.operator_steps else episode.outcome}"
        return [(caption, episode_video(episode, spec.layout.fps))] if episode.frames else []

    final, stopped = "residual" if "residual" in policies else "base", defaultdict(list)
    for trial, episode in enumerate(policies[final].trials(count)):
        if not episode.succeeded_alone:
            stopped[min(episode.stages_alone, len(spec.stages) - 1)].append(trial)
    films: Films = {}
    for stage, trials in sorted(stopped.items(), key=lambda item: -len(item[1])):
        heading = f'The {final} stopped before "{spec.stages[stage]}" in {len(trials)} of {count} trials'
        films[heading] = [each for trial in trials[:FILMS_PER_STAGE] for each in film(final, trial)]
    side_by_side = [each for name in policies for each in film(name, 0)]
    return films | ({"The first start, side by side": side_by_side} if side_by_side else {})
