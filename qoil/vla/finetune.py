"""The fine-tuning loop, for every policy, one process or many."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from peft import LoraConfig, get_peft_model
from torch import Tensor

from qoil.errors import UserError
from qoil.hardware import best_device
from qoil.seeds import derive_seed
from qoil.vla.batches import Batches
from qoil.vla.settings import FinetuneSettings
from qoil.weights import load_optimizer, optimizer_tensors, read_tensors, write_tensors

VERSION = 1
WARMUP_SHARE = 0.05


def make_accelerator(settings: FinetuneSettings) -> Accelerator:
    cuda = best_device().type == "cuda"
    bf16 = settings.precision == "bf16" or (settings.precision == "auto" and cuda and torch.cuda.is_bf16_supported())
    handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
    accelerator = Accelerator(mixed_precision="bf16" if bf16 else "no", cpu=not cuda, kwargs_handlers=handlers)
    if settings.batch_size < accelerator.num_processes:
        raise UserError(
            f"finetune.batch_size is shared by {accelerator.num_processes} processes, so it cannot be less."
        )
    return accelerator


def finetune(
    batches: Batches, settings: FinetuneSettings, seed: int, state_file: Path, accelerator: Accelerator
) -> Iterator[tuple[int, float]]:
    """Train the policy in place, from `state_file` if there is one. Yields each step and its loss."""
    policy = batches.checkpoint.policy
    torch.manual_seed(derive_seed(seed, "adapter"))
    adapted = _with_adapter(policy, settings.lora_rank) if settings.train == "lora" else None
    trained = {name: weight for name, weight in policy.named_parameters() if weight.requires_grad}
    peak_lr = settings.lr or policy.config.get_optimizer_preset().lr
    optimizer = torch.optim.AdamW(trained.values(), peak_lr, betas=(0.9, 0.95), weight_decay=0, fused=True)
    done = 0
    if state_file.exists():
        state, facts = read_tensors(state_file, VERSION)
        policy.load_state_dict(load_optimizer(optimizer, state), strict=False)
        done = facts["step"]
    model, optimizer = accelerator.prepare(policy.train(), optimizer)

    for step in range(done + 1, settings.steps + 1):
        loss = _loss(model, batches, settings.batch_size, derive_seed(seed, "finetune", step), accelerator)
        optimizer.zero_grad()
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(trained.values(), 10.0)
        optimizer.param_groups[0]["lr"] = peak_lr * _schedule(step, settings.steps)
        optimizer.step()
        mean_loss = accelerator.reduce(loss.detach(), "mean").item()
        if not math.isfinite(mean_loss):
            raise UserError(f"The loss became {mean_loss} at step {step}. Start a new run with a lower finetune.lr.")
        if step % settings.save_every == 0 and accelerator.is_main_process:
            write_tensors(state_file, trained | optimizer_tensors(optimizer), VERSION, step=step)
        yield step, mean_loss

    if adapted:
        adapted.merge_and_unload()  # so that the checkpoint stands alone
        policy.config.use_peft = False


def _loss(model: Any, batches: Batches, size: int, seed: int, accelerator: Accelerator) -> Tensor:
    """Every process draws the whole batch and takes its share, so the result does not depend on their number."""
    torch.manual_seed(seed)
    frames = torch.randint(len(batches.demos), (size,))
    share = slice(accelerator.process_index, None, accelerator.num_processes)
    policy, draws = batches.checkpoint.policy, {}
    if policy.config.type == "smolvla":  # the others draw their own noise
        noise = policy.model.sample_noise(
            (size, policy.config.chunk_size, policy.config.max_action_dim), accelerator.device
        )
        draws = {"noise": noise[share], "time": policy.model.sample_time(size, accelerator.device)[share]}
    torch.manual_seed(derive_seed(seed, accelerator.process_index))
    loss, _ = model(batches[frames[share]], **draws)
    return loss * accelerator.num_processes * batches.valid_steps(frames[share]) / batches.valid_steps(frames)


def _schedule(step: int, steps: int) -> float:
    warmup = int(WARMUP_SHARE * steps)
    return step / warmup if step <= warmup else (1 + math.cos(math.pi * (step - 1 - warmup) / (steps - warmup))) / 2


def _with_adapter(policy: Any, rank: int) -> Any:
    if not (targets := policy._get_default_peft_targets()):
        raise UserError(f"LeRobot names no layers of {policy.config.type} for LoRA. Set finetune.train to `all`.")
    return get_peft_model(policy, LoraConfig(r=rank, lora_alpha=rank, **targets))
