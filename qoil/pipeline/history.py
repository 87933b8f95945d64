"""A run's checkpoints. Each earlier one is named by the episodes that it had learned from."""

import shutil
from pathlib import Path

import torch

from qoil.pipeline.run_folder import RunFolder
from qoil.residual.checkpoint import WEIGHTS, load_residual
from qoil.rl.learner import Learner
from qoil.storage import atomic
from qoil.weights import read_tensors, write_tensors

LEARNER = "learner.safetensors"
LEARNER_VERSION = 1


def open_learner(run: RunFolder) -> Learner:
    """The present critics and residual, on the CPU and without their replay."""
    learner = Learner(load_residual(run.residual), run.recipe.online, torch.device("cpu"))
    learner.load_state_dict(read_tensors(run.residual / LEARNER, LEARNER_VERSION)[0])
    return learner


def kept_checkpoints(run: RunFolder) -> dict[int, Path]:
    return {int(folder.name): folder for folder in sorted(run.history.glob("[0-9]*"))}


def keep_checkpoint(run: RunFolder, episodes: int) -> None:
    if not (folder := run.history / f"{episodes:06d}").exists():
        with atomic(folder) as draft:
            shutil.copytree(run.residual, draft)


def restore_checkpoint(run: RunFolder, folder: Path) -> int:
    """Take up its weights, but stay at the present episode. Returns the name under which the present ones are kept."""
    load_residual(folder)
    state, _ = read_tensors(folder / LEARNER, LEARNER_VERSION)
    _, present = read_tensors(run.residual / LEARNER, LEARNER_VERSION)
    keep_checkpoint(run, present["episodes"])
    write_tensors(run.residual / LEARNER, state, LEARNER_VERSION, **present)
    with atomic(run.residual / WEIGHTS) as draft:
        shutil.copyfile(folder / WEIGHTS, draft)
    return present["episodes"]
