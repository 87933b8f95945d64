"""The fine-tuning loop."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from lerobot.utils.constants import ACTION, OBS_STATE
from torch import Tensor
from transformers import get_cosine_schedule_with_warmup

from qoil.seeds import derive_seed
from qoil.vla.checkpoint import Checkpoint
from qoil.vla.demos import Demos
from qoil.vla.settings import FinetuneSettings
from qoil.vla.vision import TOKENS
from qoil.weights import load_optimizer, optimizer_tensors, read_tensors, write_tensors

VERSION = 1
WARMUP_SHARE = 0.05


def training_batch(checkpoint: Checkpoint, demos: Demos, frames: Tensor) -> dict[str, Any]:
    """All but the images."""
    action, padding = demos.chunks(frames, checkpoint.policy.config.chunk_size)
    instructions = [demos.instructions[frame] for frame in frames.tolist()]
    return checkpoint.preprocess(
        {OBS_STATE: demos.state[frames], ACTION: action, "action_is_pad": padding, "task": instructions}
    )


def finetune(
    checkpoint: Checkpoint,
    demos: Demos,
    tokens: Tensor,
    settings: FinetuneSettings,
    seed: int,
    state_file: Path,
    accelerator: Accelerator,
) -> Iterator[tuple[int, float]]:
    """Train on the cached image `tokens`, from `state_file` if there is one. Yields each step and its loss."""
    trained = {name: weight for name, weight in checkpoint.policy.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), settings.lr, betas=(0.9, 0.95), weight_decay=0, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimizer, int(WARMUP_SHARE * settings.steps), settings.steps)
    done = 0
    if state_file.exists():
        state, facts = read_tensors(state_file, VERSION)
        checkpoint.policy.load_state_dict(load_optimizer(optimizer, state), strict=False)
        done = facts["step"]
    policy, optimizer = accelerator.prepare(checkpoint.policy.train(), optimizer)

    for step in range(done + 1, settings.steps + 1):
        torch.manual_seed(derive_seed(seed, "finetune", step))
        frames = torch.randint(len(demos), (settings.batch_size,))
        batch = training_batch(checkpoint, demos, frames) | {TOKENS: tokens[frames].to(accelerator.device)}
        loss, _ = policy(batch)
        optimizer.zero_grad()
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(trained.values(), 10.0)
        optimizer.param_groups[0]["lr"] = settings.lr * schedule.lr_lambdas[0](step - 1)
        optimizer.step()
        if step % settings.save_every == 0:
            write_tensors(state_file, trained | optimizer_tensors(optimizer), VERSION, step=step)
        yield step, loss.item()
