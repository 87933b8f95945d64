"""`collect`: record demos until enough have succeeded, then write them as a LeRobot dataset."""

from qoil.common.errors import UserError
from qoil.common.provenance import changes
from qoil.common.seeds import derive_seed
from qoil.common.storage import remove
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import Idle
from qoil.pipeline.display import console, counted, progress
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.interfaces import RobotSpec, Subscribers
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.folder import RunFolder, read_record, write_record
from qoil.pipeline.run.resources import announce_disk
from qoil.pipeline.station import open_station
from qoil.vla.data.demos import Demos
from qoil.vla.settings import DemoSettings

MAX_FAILURES_IN_A_ROW = 30


def collect(run: RunFolder, subscribers: Subscribers = ()) -> None:
    recipe = run.recipe
    if not recipe.robot.uses_demos:
        raise UserError(f"The {recipe.robot.type} has no use for demos.")
    if recipe.demos.path or _dataset_is_current(run):
        console.print(f"collect: the demos are in {recipe.demos.path or run.demos}.")
        return
    spec = robot_spec(recipe)
    _instruction(run, spec)
    with run.writing():
        if len(_successes(run)) < recipe.demos.count:
            announce_disk(run, spec, "collect")
            _record(run, spec, subscribers)
        _write_dataset(run, spec)


def restore_demos(run: RunFolder) -> None:
    """Write the dataset again from the recordings, if it is missing, damaged or out of date."""
    if run.recipe.demos.path or not run.recordings.exists() or _dataset_is_current(run):
        return
    with run.writing():
        if (done := len(_successes(run))) < run.recipe.demos.count:
            raise UserError(f"{run.recordings} holds {done} of {run.recipe.demos.count} demos. Run `collect` first.")
        console.print(f"Writing {run.demos} again from the recordings.")
        _write_dataset(run, robot_spec(run.recipe))


def _record(run: RunFolder, spec: RobotSpec, subscribers: Subscribers) -> None:
    recipe, recordings, done, failures = run.recipe, EpisodeStore(run.recordings), len(_successes(run)), 0
    with open_station(recipe, spec, subscribers) as station, progress("collect", recipe.demos.count, done) as update:
        while done < recipe.demos.count:
            seed = derive_seed(recipe.seed, "collect", recordings.next_index())
            index, episode = record_episode(station, Idle(spec.limits), "demonstrate", seed, recordings)
            done = len(_successes(run))  # the operator may have mended an earlier verdict
            failures = 0 if episode.succeeded else failures + 1
            update(done, f"from {index + 1} attempts")
            if failures == MAX_FAILURES_IN_A_ROW:
                raise UserError(
                    f"The operator cannot do this task: {failures} demos in a row failed. Give it more than "
                    f"{spec.max_steps} steps with robot.max_steps, or use other demos with demos.path."
                )


def _write_dataset(run: RunFolder, spec: RobotSpec) -> None:
    chosen = _successes(run)[: run.recipe.demos.count]
    episodes = map(EpisodeStore(run.recordings).read, counted("dataset", chosen, "demos"))
    remove(run.demos)
    write_dataset(episodes, spec.layout, _instruction(run, spec), run.demos)
    write_record(run.demos, _made_from(run))


def _dataset_is_current(run: RunFolder) -> bool:
    try:
        demos = Demos(run.demos, DemoSettings())
    except UserError:
        return False
    recorded = read_record(run.demos) or {"count": len(demos.episodes)}
    return not changes(recorded, recorded | _made_from(run))


def _made_from(run: RunFolder) -> dict[str, object]:
    count = run.recipe.demos.count
    chosen = {"recordings": _successes(run)[:count]} if run.recordings.exists() else {}
    return {"count": count, "instruction": run.recipe.instruction, **chosen}


def _successes(run: RunFolder) -> list[int]:
    return [index for index, episode in EpisodeStore(run.recordings).items() if episode.succeeded]


def _instruction(run: RunFolder, spec: RobotSpec) -> str:
    if not (instruction := run.recipe.instruction or spec.instruction):
        raise UserError("Set `instruction` in the recipe: the words that tell the VLA what to do.")
    return instruction
