"""The fine-tuning loop, for every policy, one process or many."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.seeds import derive_seed
from qoil.common.weights import load_optimizer, optimizer_tensors, read_tensors, write_tensors
from qoil.vla.checkpoint import save_checkpoint
from qoil.vla.data.batches import Batches
from qoil.vla.data.demos import Demos
from qoil.vla.settings import FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint
from qoil.vla.vision import has_readable_tokens

VERSION = 1
WARMUP_SHARE = 0.05


class VlaFinetuning:
    def __init__(
        self, vla: VlaSettings, settings: FinetuneSettings, demos: Demos, scratch: Path, accelerator: Accelerator
    ) -> None:
        self._settings, self._accelerator = settings, accelerator
        # With several processes, accelerate calls the CPU "cpu:0", which LeRobot does not know.
        device = torch.device("cpu") if accelerator.device.type == "cpu" else accelerator.device
        checkpoint = starting_checkpoint(vla, settings, demos, scratch, device)
        frozen_vision = settings.train != "all" and has_readable_tokens(checkpoint.policy)
        self._batches = Batches(checkpoint, demos, accelerator, frozen_vision)

    def cache_bytes(self) -> int:
        return self._batches.cache_bytes()

    def encode(self, file: Path) -> Iterator[int]:
        return self._batches.cache_tokens(file)

    def save(self, folder: Path) -> None:
        save_checkpoint(self._batches.checkpoint, folder)

    def train(self, seed: int, state_file: Path) -> Iterator[tuple[int, float]]:
        batches, settings, accelerator = self._batches, self._settings, self._accelerator
        policy = batches.checkpoint.policy
        torch.manual_seed(derive_seed(seed, "adapter"))
        adapted = _with_adapter(policy, settings.lora_rank) if settings.train == "lora" else None
        trained = {name: weight for name, weight in policy.named_parameters() if weight.requires_grad}
        preset = policy.config.get_optimizer_preset()
        preset.lr = settings.lr or preset.lr
        optimizer = preset.build(_trained_groups(policy))
        peak_rates = [group["lr"] for group in optimizer.param_groups]
        for group in optimizer.param_groups:
            group["fused"] = True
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
            accelerator.clip_grad_norm_(trained.values(), preset.grad_clip_norm or math.inf)
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * _schedule(step, settings.steps)
            optimizer.step()
            mean_loss = accelerator.reduce(loss.detach(), "mean").item()
            if not math.isfinite(mean_loss):
                raise UserError(
                    f"The loss became {mean_loss} at step {step}. Start a new run with a lower finetune.lr."
                )
            if step % settings.save_every == 0 and accelerator.is_main_process:
                write_tensors(state_file, trained | optimizer_tensors(optimizer), VERSION, step=step)
            yield step, mean_loss

        if adapted:
            adapted.merge_and_unload()  # so that the checkpoint stands alone
            policy.config.use_peft = False


def _trained_groups(policy: Any) -> list[dict[str, Any]]:
    """A policy may give some of its weights a rate of their own."""
    given = list(policy.get_optim_params())
    groups = given if isinstance(given[0], dict) else [{"params": given}]
    return [group | {"params": [weight for weight in group["params"] if weight.requires_grad]} for group in groups]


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
        time = policy.model.sample_time(size, accelerator.device)
        if policy.config.num_steps == 1:  # such a model is only ever asked about pure noise
            time = torch.ones_like(time)
        draws = {"noise": noise[share], "time": time[share]}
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
