"""`finetune`: fit the VLA to the demos and save it as a LeRobot checkpoint."""

import shutil

import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter

from qoil.pipeline.artifacts import open_demos
from qoil.pipeline.display import console, progress
from qoil.pipeline.run_folder import RunFolder
from qoil.seeds import derive_seed
from qoil.vla.checkpoint import new_checkpoint, save_checkpoint
from qoil.vla.finetune import finetune as train
from qoil.vla.vision import Vision


def finetune(run: RunFolder) -> None:
    recipe = run.recipe
    if run.vla.exists():
        console.print(f"finetune: the VLA is in {run.vla}.")
        return
    demos = open_demos(run)
    accelerator = Accelerator()
    with run.writing():
        torch.manual_seed(derive_seed(recipe.seed, "vla"))
        checkpoint = new_checkpoint(recipe.vla, demos, run.finetuning, accelerator.device)
        vision, cache = Vision(checkpoint.policy), []
        with progress("encode", len(demos)) as update:
            for frames in demos.batches(32):
                cache.append(vision.tokens(demos.images(frames)).cpu())
                update(frames.stop, "frames")
        state_file = run.finetuning / "state.safetensors"
        steps = train(checkpoint, demos, torch.cat(cache), recipe.finetune, recipe.seed, state_file, accelerator)
        with (
            progress("finetune", recipe.finetune.steps) as update,
            SummaryWriter(run.logs / "finetune") as log,
        ):
            for step, loss in steps:
                log.add_scalar("finetune/loss", loss, step)
                update(step, f"loss {loss:.3f}")
        save_checkpoint(checkpoint, run.vla)
        shutil.rmtree(run.finetuning)
