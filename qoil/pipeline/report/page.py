"""report.html: the verdict, the curves, the funnel and the videos."""

from typing import Any

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.report import charts, summary
from qoil.pipeline.report.maze_maps import Picture, learned_pictures, one_critic_picture
from qoil.pipeline.report.template import write_page
from qoil.pipeline.report.video import episode_video
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.trials import Contestant

FILMED_STARTS = 3  # the first ones, whatever happened in them


def write_report(run: RunFolder, results: dict[str, Any], contestants: dict[str, Contestant], fps: int) -> None:
    starts = []
    for trial in range(min(FILMED_STARTS, run.recipe.evaluate.trials)):
        episodes = {name: entry.store.read(entry.counted[trial]) for name, entry in contestants.items()}
        if episodes["residual"].frames:
            starts.append([(name, episode, episode_video(episode, fps)) for name, episode in episodes.items()])
    write_page(
        run.report,
        "report.html",
        recipe=run.recipe,
        results=results,
        fps=fps,
        verdict=summary.verdict(results),
        columns=summary.COLUMNS,
        rows=summary.rows(results),
        repeated=sum(score["repeated"] for score in summary.policies(results).values()),
        curves=charts.training_curves(EpisodeStore(run.episodes)),
        funnel=charts.funnel(summary.policies(results)),
        starts=starts,
        pictures=_maze_pictures(run),
    )


def _maze_pictures(run: RunFolder) -> list[Picture]:
    if not isinstance(run.recipe.robot, MazeSettings) or not run.episodes.exists():
        return []
    pictures = learned_pictures(run)
    if run.recipe.online.method == "qoil":
        pictures.insert(2, one_critic_picture(run))
    return pictures
