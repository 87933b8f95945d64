"""A run's checkpoints. Each earlier one is named by the episodes that it had learned from."""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Any

from qoil.common.storage import atomic, read_arrays, write_arrays
from qoil.pipeline.run.folder import RunFolder
from qoil.residual.files import CONFIG, WEIGHTS

LEARNER = "learner.safetensors"
LEARNER_VERSION = 1
DEMOS_ONLY = 0


def kept_checkpoints(run: RunFolder) -> dict[int, Path]:
    return {int(folder.name): folder for folder in sorted(run.history.glob("[0-9]" * 6))}


def checkpoint_folder(run: RunFolder, episodes: int) -> Path:
    return run.history / f"{episodes:06d}"


def keep_checkpoint(run: RunFolder, episodes: int) -> None:
    if not (folder := checkpoint_folder(run, episodes)).exists():
        with atomic(folder) as draft:
            shutil.copytree(run.residual, draft)


def supersede(run: RunFolder, folders: list[Path]) -> Path:
    """Move checkpoints that no longer follow from the run out of its way, and return where. None is deleted."""
    place = run.root / "superseded" / datetime.now().strftime("%Y-%m-%d-%H%M%S-%f")
    place.mkdir(parents=True)
    for folder in folders:
        # The present one stays until it is written over, since a run under way reads it before each episode.
        (shutil.copytree if folder == run.residual else shutil.move)(folder, place / folder.name)
    return place


def restore_checkpoint(run: RunFolder, folder: Path) -> int:
    """Take up its weights, but stay at the present episode. Returns the name under which the present ones are kept."""
    from qoil.residual.checkpoint import load_residual  # listing the checkpoints needs no torch

    load_residual(folder)
    state, earlier = read_arrays(folder / LEARNER, LEARNER_VERSION)
    present = learner_facts(run.residual)
    keep_checkpoint(run, present["episodes"])
    run.forget_results()
    behind = earlier.get("behind", earlier["episodes"])
    write_arrays(run.residual / LEARNER, state, LEARNER_VERSION, **present | {"behind": behind})
    for name in (CONFIG, WEIGHTS):
        with atomic(run.residual / name) as draft:
            shutil.copyfile(folder / name, draft)
    return present["episodes"]


def learner_facts(folder: Path) -> dict[str, Any]:
    """`episodes` it has read, those `behind` its weights, and what it was `made_from`."""
    return read_arrays(folder / LEARNER, LEARNER_VERSION, skip="")[1]
