"""`finetune`: fit the VLA to the demos and save it as a LeRobot checkpoint."""

import shutil
from contextlib import nullcontext

import torch
from torch.utils.tensorboard import SummaryWriter

from qoil.pipeline.artifacts import open_demos, require_long_plans, vla_folder
from qoil.pipeline.display import console, progress
from qoil.pipeline.run_folder import RunFolder
from qoil.seeds import derive_seed
from qoil.vla.batches import Batches
from qoil.vla.checkpoint import save_checkpoint
from qoil.vla.finetune import finetune as train
from qoil.vla.finetune import make_accelerator
from qoil.vla.start import planned_steps, starting_checkpoint
from qoil.vla.vision import has_readable_tokens


def finetune(run: RunFolder) -> None:
    recipe, settings = run.recipe, run.recipe.finetune
    if not recipe.vla or recipe.vla.finetuned or run.vla.exists():
        console.print(f"finetune: the VLA is in {vla_folder(run)}.")
        return
    accelerator = make_accelerator(settings)
    leads = accelerator.is_main_process
    console.quiet = not leads
    with accelerator.main_process_first():
        demos = open_demos(run)
        require_long_plans(recipe, planned_steps(recipe.vla))
    with run.writing() if leads else nullcontext():
        accelerator.wait_for_everyone()
        scratch = run.finetuning / f"process-{accelerator.process_index}"
        scratch.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(derive_seed(recipe.seed, "vla"))
        batches = Batches(starting_checkpoint(recipe.vla, settings, demos, scratch, accelerator.device), demos)
        if settings.train != "all" and has_readable_tokens(batches.checkpoint.policy):
            with progress("encode", len(demos)) as update, accelerator.autocast():
                for done in batches.cache_tokens(scratch / "tokens"):
                    update(done, "frames")
        with (
            progress("finetune", settings.steps) as update,
            SummaryWriter((run.logs if leads else scratch) / "finetune") as log,
        ):
            for step, loss in train(batches, settings, recipe.seed, run.finetuning / "state.safetensors", accelerator):
                log.add_scalar("finetune/loss", loss, step)
                update(step, f"loss {loss:.3f}")
        accelerator.wait_for_everyone()
        if leads:
            save_checkpoint(batches.checkpoint, run.vla)
            shutil.rmtree(run.finetuning)
    accelerator.end_training()
