"""`rollback`: go back to an earlier residual. The episodes stay, and so does the residual that it replaces."""

from qoil.errors import UserError
from qoil.pipeline.display import console
from qoil.pipeline.history import kept_checkpoints, restore_checkpoint
from qoil.pipeline.run_folder import RunFolder


def rollback(run: RunFolder, to: int | None) -> None:
    kept = kept_checkpoints(run)
    on_offer = f"Checkpoints were kept after these numbers of episodes: {', '.join(map(str, kept)) or 'none yet'}."
    if to is None:
        console.print(on_offer)
        return
    if to not in kept:
        raise UserError(f"There is no checkpoint {to}. {on_offer}")
    with run.writing():
        replaced = restore_checkpoint(run, kept[to])
    console.print(f"The residual is now the one after {to} episodes. To undo this, use --to={replaced}.")
