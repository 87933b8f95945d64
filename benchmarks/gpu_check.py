"""Checks that each CUDA path agrees with the CPU, and times both. It exits with 1 if any differs."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor

from benchmarks.common import INSTRUCTION, write_demos
from qoil.residual.config import ResidualConfig
from qoil.residual.limits import Limits
from qoil.residual.network import Residual, ResidualObs
from qoil.rl.learner import Learner
from qoil.rl.replay import Trajectory
from qoil.rl.settings import LearnerSettings
from qoil.vla.checkpoint import load_checkpoint, save_checkpoint
from qoil.vla.data.batches import Batches
from qoil.vla.data.demos import Demos
from qoil.vla.frozen import FrozenVla
from qoil.vla.settings import DemoSettings, FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint

CPU = torch.device("cpu")
EXACT, BF16 = 1e-3, 5e-2  # the largest error, as a share of the result's size. A VLA may be in bf16 on a GPU

type Paths = dict[str, tuple[Callable[[], Tensor], Callable[[], object], float]]  # what to compare, what to time, limit


def learner_paths(demos: Demos, device: torch.device) -> Paths:
    """The rig's problem. The two devices draw other random numbers, so the losses are compared on one fixed batch."""
    torch.manual_seed(0)
    joints, steps = len(demos.layout.action), 500
    limits = Limits(*((value,) * joints for value in (-90.0, 90.0, True, 3.0, 0.6)))
    sizes, measured_at = (8, 256, 2, 256, 256), tuple(range(joints))
    residual = Residual(ResidualConfig(demos.layout, limits, (20.0,) * joints, *sizes, "", "", measured_at=measured_at))
    learner = Learner(residual, LearnerSettings(q_ramp_episodes=1).for_task(steps, demos.layout), device)
    shapes = (256,), (joints,), (8, joints), (joints,), (joints,), (joints,)
    obs = ResidualObs(*(torch.rand(steps + 1, *shape) for shape in shapes))
    action = torch.rand(steps, joints)
    learner.add(Trajectory(obs, action, action, action < 0.3, torch.rand(steps) / steps, True, True))

    def gradients() -> Tensor:
        batch = learner.replay[torch.arange(128, device=device)]
        encoded = residual.encode(batch.obs)
        logits = residual.logits(batch.obs, encoded)
        loss = learner.critic_loss(batch, encoded, logits.detach())[0] + learner.actor_loss(batch, encoded, logits)[0]
        weights = [*residual.parameters(), *learner.critics.parameters()]
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, weights)])

    return {"10 learner updates": (gradients, lambda: learner.train(10, seed=0), EXACT)}


def vla_paths(folder: Path, demos: Demos, device: torch.device) -> Paths:
    base, images = FrozenVla(folder / "vla", demos.layout, INSTRUCTION, device), demos.images(range(4))
    batches = Batches(load_checkpoint(folder / "vla", device), demos, Accelerator(cpu=True), frozen_vision=True)
    list(batches.cache_tokens(folder / f"tokens-{device.type}"))
    noise = torch.randn(4, base.chunk_size, len(demos.layout.action), generator=torch.Generator().manual_seed(0))
    base.checkpoint.policy.model.sample_noise = lambda shape, on: noise.to(on)

    def plan() -> Tensor:
        return base.plan(images, demos.state[:4], seed=0)[0]

    def loss() -> Tensor:
        draws = {"noise": noise.to(device), "time": torch.linspace(0.1, 0.9, 4, device=device)}
        return batches.checkpoint.policy(batches[torch.arange(4)], **draws)[0]

    return {
        "features of 4 frames": (lambda: base.features(images, 4), lambda: base.features(images, 4), BF16),
        "4 plans": (plan, plan, BF16),
        "a fine-tuning step": (loss, lambda: loss().backward(), BF16),
    }


def run(folder: Path, demos: Demos, device: torch.device) -> dict[str, tuple[Tensor, float, float]]:
    results = {}
    for name, (compared, timed, limit) in (learner_paths(demos, device) | vla_paths(folder, demos, device)).items():
        value = compared().detach().float().cpu()
        timed()
        start = time.perf_counter()
        for _ in range(5):
            timed()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        results[name] = value, (time.perf_counter() - start) / 5, limit
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda", help="`cpu` only tries out this script")
    device = parser.parse_args().device
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU that it can use.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_demos(folder / "demos", 1, 20, dict.fromkeys(("left", "right"), (240, 320)))
        demos = Demos(folder / "demos", DemoSettings())
        save_checkpoint(starting_checkpoint(VlaSettings(), FinetuneSettings(), demos, folder, CPU), folder / "vla")
        expected, found = run(folder, demos, CPU), run(folder, demos, device)
    paths = {}
    for name, (value, seconds, limit) in found.items():
        error = float((value - expected[name][0]).norm() / expected[name][0].norm())
        paths[name] = {"agrees": error <= limit, "error": error, "seconds": seconds, "cpu_seconds": expected[name][1]}
    print(json.dumps({"device": str(device), **paths}))
    sys.exit(not all(path["agrees"] for path in paths.values()))


if __name__ == "__main__":
    main()
