"""Whether this computer has the disk space and the GPU that a run needs."""

import shutil

import torch

from qoil.common.errors import UserError
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.frames import bytes_per_step
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.run.folder import RunFolder

WORTH_SAYING = 100_000_000  # bytes
CPU_SAMPLES = 20_000  # a full-size VLA takes several seconds for each on a CPU, so this is over a day


def disk_needed(run: RunFolder, spec: RobotSpec) -> dict[str, int]:
    """Bytes, for each stage that is not done yet."""
    recipe, step = run.recipe, bytes_per_step(spec.layout.cameras.values())
    has_demos = recipe.demos.path or run.demos.exists() or not recipe.robot.uses_demos
    steps = {
        "collect": 0 if has_demos else recipe.demos.count * spec.max_steps,  # half that long, and stored twice
        "online": max(recipe.online.steps - sum(map(len, EpisodeStore(run.episodes))), 0),
        "evaluate": 0 if run.results.exists() else 3 * recipe.evaluate.trials * spec.max_steps,
    }
    return {stage: count * step for stage, count in steps.items()}


def free_disk(run: RunFolder) -> int:
    root = run.root.resolve()
    return shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free


def announce_disk(run: RunFolder, spec: RobotSpec, stage: str) -> None:
    """A stage that runs out of room stops with nothing lost, so this only says."""
    if (needed := disk_needed(run, spec)[stage]) >= WORTH_SAYING:
        console.print(f"`{stage}` needs up to {needed / 1e9:.1f} GB, and {free_disk(run) / 1e9:.1f} GB is free.")


def require_disk(run: RunFolder, spec: RobotSpec) -> None:
    if (needed := sum(disk_needed(run, spec).values())) > (free := free_disk(run)):
        raise UserError(
            f"The run needs about {needed / 1e9:.1f} GB, and the disk of {run.root} has {free / 1e9:.1f} GB free. "
            "Make room, or set --out=DIR."
        )


def require_gpu_if_needed(run: RunFolder) -> None:
    vla, settings = run.recipe.vla, run.recipe.finetune
    if not vla or not run.trains_its_vla or run.vla.exists() or not vla.pretrained or torch.cuda.is_available():
        return
    if settings.steps * settings.batch_size > CPU_SAMPLES and not settings.on_cpu:
        cause = "PyTorch cannot use this NVIDIA driver" if shutil.which("nvidia-smi") else "PyTorch finds none"
        raise UserError(
            f"Fine-tuning {vla.pretrained} for {settings.steps:,} steps needs a GPU, and {cause}. Run `finetune` on a "
            "computer that has one, or set vla.finetuned. To wait for the CPU, set --finetune.on_cpu=true."
        )
