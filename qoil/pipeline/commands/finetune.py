"""`finetune`: fit the VLA to the demos and save it as a LeRobot checkpoint."""

import shutil
from contextlib import closing, nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast

from qoil.common.errors import UserError
from qoil.common.hardware import best_device
from qoil.common.provenance import Inputs
from qoil.common.seeds import derive_seed
from qoil.pipeline.commands.collect import restore_demos
from qoil.pipeline.display import console, progress, waiting_for
from qoil.pipeline.run.artifacts import open_demos, require_long_plans, vla_folder
from qoil.pipeline.run.folder import RunFolder, vla_inputs, write_record
from qoil.pipeline.run.metrics import MetricLog
from qoil.pipeline.run.resources import free_disk, require_gpu_if_needed
from qoil.vla.bases import Finetuning, planned_steps, start_finetuning
from qoil.vla.data.demos import Demos
from qoil.vla.settings import FinetuneSettings, VlaSettings

CACHE_SHARE = 0.8  # of the free disk, at most


def finetune(run: RunFolder) -> None:
    recipe, vla = run.recipe, run.recipe.vla
    if not vla or vla.finetuned or run.vla.exists():
        console.print(f"finetune: the VLA is in {vla_folder(run)}.")
        return
    require_gpu_if_needed(run)
    accelerator = _make_accelerator(recipe.finetune)
    console.quiet = not accelerator.is_main_process
    with accelerator.main_process_first():
        restore_demos(run)
        demos = open_demos(run)
        for note in demos.notes:
            console.print(note)
        inputs = vla_inputs(recipe) | {"the demos' content": demos.identity}
        run.require_fresh_vla(inputs)
        require_long_plans(recipe, planned_steps(vla))
    with run.writing() if accelerator.is_main_process else nullcontext():
        fit_vla(run, vla, recipe.finetune, demos, run.finetuning, run.vla, inputs)


def fit_vla(
    run: RunFolder, vla: VlaSettings, settings: FinetuneSettings, demos: Demos, work: Path, result: Path, inputs: Inputs
) -> None:
    """It resumes from the folder `work`, and removes that once `result` is saved. Both record the `inputs`."""
    accelerator, seed = _make_accelerator(settings), run.recipe.seed
    leads = accelerator.is_main_process
    if leads:
        write_record(work, inputs)
    accelerator.wait_for_everyone()
    scratch = work / f"process-{accelerator.process_index}"
    scratch.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(derive_seed(seed, "vla"))
    with waiting_for("Loading the model"):
        job = start_finetuning(vla, settings, demos, scratch, accelerator)
    _cache_tokens(run, job, work / "tokens", len(demos), accelerator.device)
    title = "finetune" if result == run.vla else "distill"
    with progress(title, settings.steps) as update, closing(MetricLog(run, title)) if leads else nullcontext() as log:
        for step, loss in job.train(seed, work / "state.safetensors"):
            if log:
                log.add({"loss": loss}, step)
            update(step, f"loss {loss:.3f}")
    accelerator.wait_for_everyone()
    if leads:
        job.save(result)
        write_record(result, inputs)
        shutil.rmtree(work)
    accelerator.end_training()


def _make_accelerator(settings: FinetuneSettings) -> Accelerator:
    cuda = best_device().type == "cuda"
    bf16 = settings.precision == "bf16" or (settings.precision == "auto" and cuda and torch.cuda.is_bf16_supported())
    handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
    accelerator = Accelerator(mixed_precision="bf16" if bf16 else "no", cpu=not cuda, kwargs_handlers=handlers)
    if settings.batch_size < accelerator.num_processes:
        raise UserError(
            f"finetune.batch_size is shared by {accelerator.num_processes} processes, so it cannot be less."
        )
    return accelerator


def _cache_tokens(run: RunFolder, job: Finetuning, file: Path, frames: int, device: torch.device) -> None:
    if not (needed := job.cache_bytes()):
        return
    room = free_disk(run) + (file.stat().st_size if file.exists() else 0)
    fits = broadcast(torch.tensor(needed <= CACHE_SHARE * room, device=device))  # every process must decide alike
    if not fits:
        console.print(f"Keeping the image tokens would take {needed / 1e9:.1f} GB, so each step encodes its own.")
        return
    console.print(f"Until fine-tuning ends, the image tokens take {needed / 1e9:.2f} GB in {file.parent}.")
    with progress("encode", frames) as update:
        for done in job.encode(file):
            update(done, "frames")
        update(frames, "frames")
