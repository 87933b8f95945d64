"""`finetune`: fit the VLA to the demos and save it as a LeRobot checkpoint."""

import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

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
from qoil.vla.settings import VlaSettings
from qoil.vla.start import planned_steps, starting_checkpoint
from qoil.vla.state_mlp import train_state_mlp
from qoil.vla.vision import has_readable_tokens


def finetune(run: RunFolder) -> None:
    vla = run.recipe.vla
    if not vla or vla.finetuned or run.vla.exists():
        console.print(f"finetune: the VLA is in {vla_folder(run)}.")
    elif vla.state_mlp:
        demos = open_demos(run)
        with run.writing():
            torch.manual_seed(derive_seed(run.recipe.seed, "vla"))
            _follow(train_state_mlp(demos, run.recipe.finetune, run.vla), run.recipe.finetune.steps, run.logs)
    else:
        _finetune_vla(run, vla)


def _finetune_vla(run: RunFolder, vla: VlaSettings) -> None:
    recipe, settings = run.recipe, run.recipe.finetune
    accelerator = make_accelerator(settings)
    leads = accelerator.is_main_process
    console.quiet = not leads
    with accelerator.main_process_first():
        demos = open_demos(run)
        require_long_plans(recipe, planned_steps(vla))
    with run.writing() if leads else nullcontext():
        accelerator.wait_for_everyone()
        scratch = run.finetuning / f"process-{accelerator.process_index}"
        scratch.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(derive_seed(recipe.seed, "vla"))
        batches = Batches(starting_checkpoint(vla, settings, demos, scratch, accelerator.device), demos)
        if settings.train != "all" and has_readable_tokens(batches.checkpoint.policy):
            with progress("encode", len(demos)) as update, accelerator.autocast():
                for done in batches.cache_tokens(scratch / "tokens"):
                    update(done, "frames")
        losses = train(batches, settings, recipe.seed, run.finetuning / "state.safetensors", accelerator)
        _follow(losses, settings.steps, run.logs if leads else scratch)
        accelerator.wait_for_everyone()
        if leads:
            save_checkpoint(batches.checkpoint, run.vla)
            shutil.rmtree(run.finetuning)
    accelerator.end_training()


def _follow(losses: Iterator[tuple[int, float]], steps: int, logs: Path) -> None:
    with progress("finetune", steps) as update, SummaryWriter(logs / "finetune") as log:
        for step, loss in losses:
            log.add_scalar("finetune/loss", loss, step)
            update(step, f"loss {loss:.3f}")
