"""`distill`: fine-tune the VLA on what the run has learned, so that it needs no residual."""

from collections.abc import Iterator

from qoil.common.errors import UserError
from qoil.common.provenance import changes
from qoil.common.seeds import derive_seed
from qoil.common.storage import remove
from qoil.pipeline.commands._shared import catch_up, open_task, open_workers
from qoil.pipeline.commands.finetune import fit_vla
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.display import console, counted
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.run import artifacts
from qoil.pipeline.run.folder import RunFolder, read_record, write_record
from qoil.pipeline.station import open_station
from qoil.pipeline.training.lessons import good_spans, lessons
from qoil.vla.data.dataset import Dataset
from qoil.vla.data.demos import Demos
from qoil.vla.settings import DemoSettings

LONGEST = 3  # times the first fine-tune's steps


def distill(run: RunFolder) -> None:
    recipe = run.recipe
    if not recipe.vla or recipe.server or not len(EpisodeStore(run.episodes)):
        raise UserError("`distill` needs the VLA and the online episodes here. Run it where `online` or `serve` ran.")
    spec, instruction, demos = open_task(run)
    assert demos
    with run.writing():
        catch_up(run)
        inputs = artifacts.distilled_inputs(run)
        if run.distilled.exists() and not changes(read_record(run.distilled), inputs):
            console.print(f"distill: the VLA is in {run.distilled}.")
            return
        if read_record(run.distilling) != inputs:
            remove(run.distilling)
            write_record(run.distilling, inputs)
        stores, folder = [EpisodeStore(run.episodes), _rollouts(run, spec, instruction)], run.distilling / "lessons"
        if not folder.exists():
            write_dataset(_lessons(stores, spec.layout.fps), spec.layout, instruction, folder)
        settings = recipe.demos.model_copy(update={"episodes": None})
        everything = Demos([*demos.datasets, Dataset(folder, DemoSettings())], settings)
        console.print(f"Fine-tuning on {len(demos):,} steps of demos and {len(everything) - len(demos):,} of lessons.")
        start = recipe.vla.model_copy(update={"finetuned": str(artifacts.vla_folder(run))})
        as_many_passes = round(recipe.finetune.steps * min(len(everything) / len(demos), LONGEST))
        finetune = recipe.finetune.model_copy(update={"steps": recipe.distill.steps or as_many_passes})
        remove(run.distilled)
        run.forget_results()
        fit_vla(run, start, finetune, everything, run.distilling, run.distilled, inputs)
    console.print(f"{run.distilled} is a plain LeRobot checkpoint. `evaluate` now scores it beside the others.")


def _rollouts(run: RunFolder, spec: RobotSpec, instruction: str) -> EpisodeStore:
    """Fresh episodes of the finished policy. They are made only where they cost a person nothing."""
    recipe, store = run.recipe.for_evaluation(), EpisodeStore(run.distilling / "rollouts")
    if recipe.on_the_clock or len(store) >= recipe.distill.rollouts:
        return store
    residual = artifacts.open_residual(run)
    with (
        open_workers(RunFolder(recipe), spec, instruction, learn=False) as workers,
        open_station(recipe, spec) as station,
    ):
        policy = PlanFollower(workers.planner, spec.limits, residual.config.horizon, residual)
        for index in counted("rollouts", range(len(store), recipe.distill.rollouts), "episodes"):
            record_episode(station, policy, "watch", derive_seed(recipe.seed, "distill", index), store)
    return store


def _lessons(stores: list[EpisodeStore], fps: int) -> Iterator[Episode]:
    useful = [(store, index) for store in stores for index, episode in store.items() if good_spans(episode, fps)]
    if not useful:
        raise UserError("No episode has a takeover or a success, so nothing can be learned. Run `online` longer.")
    for store, index in counted("lessons", useful, "episodes"):
        yield from lessons(store.read(index), fps)
