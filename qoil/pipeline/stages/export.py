"""`export`: the online episodes as a LeRobot dataset, with the takeovers marked."""

from collections.abc import Iterator
from pathlib import Path

from qoil.errors import UserError
from qoil.pipeline.artifacts import open_residual
from qoil.pipeline.dataset import write_dataset
from qoil.pipeline.display import console, progress
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.run_folder import RunFolder


def export(run: RunFolder, to: Path | None, include_failures: bool) -> None:
    config, episodes = open_residual(run).config, EpisodeStore(run.episodes)
    chosen = [
        index
        for index, episode in enumerate(episodes)
        if episode.succeeded or (include_failures and episode.outcome != "discarded")
    ]
    folder = (to or run.root / "export").expanduser()
    if folder.exists():
        raise UserError(f"{folder} exists, and nothing is overwritten. Choose another folder with --to=DIR.")
    if not chosen:
        raise UserError(
            f"None of the {len(episodes)} online episodes succeeded. --include-failures exports the others."
        )

    def read() -> Iterator[Episode]:
        with progress("export", len(chosen)) as update:
            for done, index in enumerate(chosen, 1):
                yield episodes.read(index)
                update(done, "episodes")

    write_dataset(read(), config.layout, config.instruction, folder, online=True)
    console.print(f"Wrote {len(chosen)} of {len(episodes)} episodes to {folder}.")
