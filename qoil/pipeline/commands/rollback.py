"""`rollback`: go back to an earlier residual. The episodes stay, and so does the residual that it replaces."""

from datetime import datetime
from itertools import accumulate
from pathlib import Path

from qoil.common.errors import DamagedFile, UserError
from qoil.pipeline.display import console, show_table
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.history import kept_checkpoints, restore_checkpoint
from qoil.residual.files import WEIGHTS, residual_hash

COLUMNS = ("Checkpoint (episodes)", "Training steps", "Kept", "Unassisted success")


def rollback(run: RunFolder, to: int | None) -> None:
    if not (kept := kept_checkpoints(run)):
        raise UserError(f"{run.root} has no checkpoint yet. Run `online` first.")
    if to is None:
        lengths = (0 if episode.outcome == "discarded" else len(episode) for episode in EpisodeStore(run.episodes))
        steps = dict(enumerate(accumulate(lengths, initial=0)))
        show_table(COLUMNS, [(str(count), str(steps.get(count, "")), *_facts(run, kept[count])) for count in kept])
        console.print(f"Restore one with --to=N. Score some with `evaluate --evaluate.checkpoints=[{max(kept)}]`.")
        return
    if to not in kept:
        raise UserError(f"There is no checkpoint {to}. Choose from: {', '.join(map(str, kept))}.")
    with run.writing():
        replaced = restore_checkpoint(run, kept[to])
    console.print(f"The residual is now the one after {to} episodes. To undo this, use --to={replaced}.")


def _facts(run: RunFolder, checkpoint: Path) -> tuple[str, str]:
    try:
        trials = run.latest_trials(f"residual-{residual_hash(checkpoint)[:12]}")
    except DamagedFile:
        return "damaged", ""
    kept = datetime.fromtimestamp((checkpoint / WEIGHTS).stat().st_mtime).strftime("%Y-%m-%d %H:%M")
    return kept, f"{sum(trial.succeeded_alone for trial in trials)}/{len(trials)}" if trials else "not evaluated"
