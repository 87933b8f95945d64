"""`retrain`: a residual from stored episodes, with no robot and no operator."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from qoil.common.errors import UserError
from qoil.common.hub import locate
from qoil.common.provenance import changes
from qoil.common.storage import atomic
from qoil.pipeline.commands._shared import learn_from_episodes, open_task
from qoil.pipeline.commands.finetune import finetune
from qoil.pipeline.display import console
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.episode.dataset import read_dataset
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.run.artifacts import has_demos
from qoil.pipeline.run.folder import RunFolder, vla_inputs
from qoil.pipeline.training.experience import require_fit
from qoil.vla.data.demos import Demos


def retrain(run: RunFolder, sources: list[str]) -> None:
    """Copies their episodes into this run, so that it stands alone and `online` can go on from it."""
    folders = [locate(source, "--from", "dataset") for source in sources]
    if empty := [
        folder for folder in folders if not _is_dataset(folder) and not len(EpisodeStore(folder / "episodes"))
    ]:
        raise UserError(f"--from: {empty[0]} is neither a run folder with online episodes nor a LeRobot dataset.")
    runs = [RunFolder(run.recipe.model_copy(update={"out": folder})) for folder in folders if not _is_dataset(folder)]
    for source in runs:
        source.require_same_robot()
    with run.writing():
        if runs:
            _borrow(run, runs[0])
        spec, instruction, _ = open_task(run)
        episodes = EpisodeStore(run.episodes)
        for folder in folders:
            added = _add_new(episodes, _episodes_in(folder, run, spec, instruction))
            console.print(f"Took {added} new episodes from {folder}.")
        if run.recipe.vla and not run.recipe.server:
            finetune(run)
        learn_from_episodes(run, spec)
    console.print(f"The residual in {run.residual} has learned from {len(episodes)} episodes.")


def _borrow(run: RunFolder, source: RunFolder) -> None:
    """Take its demos unless the recipe has others, and its VLA if the recipe would only make the same one again."""
    if run.recipe.robot.uses_demos and not has_demos(run) and not run.recordings.exists():
        if not source.demos.exists() and not source.recordings.exists():
            raise UserError(f"{source.root} has no demos of its own. Set --demos.path=DIR.")
        _copy(source.recordings, run.recordings)
        _copy(source.demos, run.demos)
    if run.trains_its_vla and not run.vla.exists() and (recorded := source.vla_record()):
        demos = open_task(run)[2]
        if demos and not changes(recorded, vla_inputs(run.recipe) | {"the demos' content": demos.identity}):
            _copy(source.vla, run.vla)


def _copy(source: Path, target: Path) -> None:
    if source.exists():
        with atomic(target) as draft:
            shutil.copytree(source, draft)


def _episodes_in(folder: Path, run: RunFolder, spec: RobotSpec, instruction: str) -> Iterator[Episode]:
    episodes: Iterable[Episode]
    if _is_dataset(folder):
        dataset = Demos(
            folder, run.recipe.demos.model_copy(update={"episodes": None, "keep_failures": True, "trim_idle": False})
        )
        episodes = read_dataset(dataset, spec.limits.absolute)
    else:
        store = EpisodeStore(folder / "episodes")
        episodes = map(store.read, store.indices())
    for episode in episodes:
        require_fit(episode, spec.layout, None, folder)
        if episode.setup.get("instruction") != instruction:  # asked for by name, so it is planned afresh in our words
            episode = replace(episode, setup={key: episode.setup[key] for key in episode.setup if key != "instruction"})
        yield episode


def _add_new(store: EpisodeStore, episodes: Iterable[Episode]) -> int:
    """One that is here already takes its source's verdict, unless it has been corrected here."""
    known, added = {episode.identity: (index, episode.outcome) for index, episode in store.items()}, 0
    for episode in episodes:
        if episode.identity not in known:
            known[episode.identity] = store.next_index(), episode.outcome
            store.write(store.next_index(), episode)
            added += 1
        index, outcome = known[episode.identity]
        if outcome != episode.outcome and index not in store.corrected:
            store.correct(index, episode.outcome)
    return added


def _is_dataset(folder: Path) -> bool:
    return (folder / "meta" / "info.json").exists()
