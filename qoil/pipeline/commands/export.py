"""`export`: the online episodes as a LeRobot dataset, with the takeovers marked."""

from pathlib import Path

from qoil.common.errors import UserError
from qoil.common.paths import expand_home
from qoil.pipeline.display import console, counted
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.run.artifacts import open_residual
from qoil.pipeline.run.folder import RunFolder


def export(run: RunFolder, to: Path | None, include_failures: bool) -> None:
    config, episodes = open_residual(run).config, EpisodeStore(run.episodes)
    chosen = [
        index
        for index, episode in episodes.items()
        if episode.succeeded or (include_failures and episode.outcome != "discarded")
    ]
    folder = expand_home(to or run.root / "export")
    if folder.exists():
        raise UserError(f"{folder} exists, and nothing is overwritten. Choose another folder with --to=DIR.")
    if not chosen:
        raise UserError(
            f"None of the {len(episodes)} online episodes succeeded. --include-failures exports the others."
        )

    read = map(episodes.read, counted("export", chosen, "episodes"))
    write_dataset(read, config.layout, config.instruction, folder, online=True)
    console.print(f"Wrote {len(chosen)} of {len(episodes)} episodes to {folder}.")
