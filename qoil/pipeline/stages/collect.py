"""`collect`: record demos until enough have succeeded, then write them as a LeRobot dataset."""

from qoil.errors import UserError
from qoil.pipeline.console.page import Page
from qoil.pipeline.dataset import write_dataset
from qoil.pipeline.display import console, progress
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.loop import run_episode, save_episode
from qoil.pipeline.policy import Idle
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.station import open_station
from qoil.seeds import derive_seed

MAX_FAILURES_IN_A_ROW = 30


def collect(run: RunFolder, page: Page | None = None) -> None:
    recipe = run.recipe
    if not recipe.uses_demos:
        raise UserError("The maze has no use for demos.")
    if recipe.demos.path or run.demos.exists():
        console.print(f"collect: the demos are in {recipe.demos.path or run.demos}.")
        return
    if not recipe.instruction:
        raise UserError("Set `instruction` in the recipe: the words that tell the VLA what to do.")
    spec = robot_spec(recipe)
    if page:
        page.begin("collect", recipe)
    with run.writing():
        recordings = EpisodeStore(run.recordings)
        kept = [index for index, episode in enumerate(recordings) if episode.succeeded]
        with (
            open_station(recipe, spec, page) as station,
            progress("collect", recipe.demos.count, len(kept)) as update,
        ):
            index, failures = len(recordings), 0
            while len(kept) < recipe.demos.count:
                episode = run_episode(
                    station, Idle(spec.limits), "demonstrate", derive_seed(recipe.seed, "collect", index)
                )
                save_episode(station, recordings, index, episode)
                kept += [index] * episode.succeeded
                index += 1
                update(len(kept), f"from {index} attempts")
                failures = 0 if episode.succeeded else failures + 1
                if failures == MAX_FAILURES_IN_A_ROW:
                    raise UserError(
                        f"{failures} demos in a row failed. Is robot.max_steps ({spec.max_steps}) enough for the task?"
                    )
        write_dataset(map(recordings.read, kept[: recipe.demos.count]), spec.layout, recipe.instruction, run.demos)
