"""A whole SmolVLA fine-tune of 25 demos and 50 epochs, against `lerobot-train` from the same checkpoint.

Ours is the whole command, from its start to the saved checkpoint. The peer is timed over a few steps and scaled.
At the real SmolVLA's shape, which would take a CPU months, ours is scaled from a few steps too.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from benchmarks.common import DEVICE, INSTRUCTION, finish, write_demos
from qoil.pipeline.recipe.files import dump_yaml
from qoil.vla.checkpoint import load_checkpoint, save_checkpoint
from qoil.vla.data.batches import Batches
from qoil.vla.data.demos import Demos
from qoil.vla.finetune import VlaFinetuning
from qoil.vla.settings import BackboneSettings, DemoSettings, FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint

DEMOS, EPOCHS, BATCH, PEER_STEPS = 25, 50, 16, 5
PIXELS = 512 if DEVICE.type == "cuda" else 128
FRAMES_PER_DEMO = {"small": 8, "large": 24}
REAL_FRAMES, REAL_BATCH = 45_000, BATCH if DEVICE.type == "cuda" else 2
REAL_SHAPE = BackboneSettings(
    name="HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    vision_layers=12,
    language_layers=16,
    expert_width=0.75,
    image_size=512,
    chunk_size=50,
    max_action_dim=32,
    denoising_steps=10,
)


def write_start(folder: Path, backbone: BackboneSettings) -> None:
    vla, demos = VlaSettings(backbone=backbone), Demos(folder / "demos", DemoSettings())
    save_checkpoint(starting_checkpoint(vla, FinetuneSettings(), demos, folder, DEVICE), folder / "start")


@torch.no_grad()
def require_same_loss(folder: Path) -> None:
    demos, accelerator = Demos(folder / "demos", DemoSettings(episodes=(0,))), Accelerator(cpu=DEVICE.type == "cpu")
    stock, ours = (Batches(load_checkpoint(folder / "start", DEVICE), demos, accelerator, own) for own in (False, True))

    def loss(batches: Batches) -> torch.Tensor:
        torch.manual_seed(0)
        return batches.checkpoint.policy(batches[torch.arange(4)])[0]

    list(ours.cache_tokens(folder / "tokens"))
    torch.testing.assert_close(loss(ours), loss(stock), atol=0, rtol=1e-4)


def time_ours(folder: Path, steps: int) -> float:
    recipe = {
        "extends": "lift",
        "out": str(folder / "ours"),
        "instruction": INSTRUCTION,
        "demos": {"path": str(folder / "demos")},
        "vla": {"pretrained": str(folder / "start")},
        "finetune": {"steps": steps, "batch_size": BATCH, "on_cpu": True},
    }
    (folder / "recipe.yaml").write_text(dump_yaml(recipe))
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "qoil", "finetune", folder / "recipe.yaml"], check=True)
    return time.perf_counter() - start


def peer_step_seconds(folder: Path, batch: int, compile_model: bool) -> float:
    """Its time to start and to compile is left out."""
    options = {
        "policy.path": folder / "start",
        "policy.device": DEVICE.type,
        "policy.compile_model": str(compile_model).lower(),
        "policy.push_to_hub": "false",
        "trackio.enable": "false",
        "dataset.repo_id": "local/demos",
        "dataset.root": folder / "demos",
        "dataset.video_backend": "pyav",
        "output_dir": folder / f"peer-{compile_model}",
        "save_checkpoint": "false",
        "batch_size": batch,
        "steps": PEER_STEPS,
        "log_freq": 1,
        "num_workers": 4 if DEVICE.type == "cuda" else 0,
        **({"accelerator.mixed_precision": "bf16"} if DEVICE.type == "cuda" else {}),
    }
    command = [
        sys.executable,
        "-c",
        "import benchmarks.common, lerobot.scripts.lerobot_train as train; train.main()",  # with our matrix library
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as peer:
        lines = [(time.perf_counter(), line) for line in peer.stdout or ()]
    if peer.returncode:
        sys.exit("".join(line for _, line in lines))
    return median_gap(moment for moment, line in lines if re.search(r"step:\d+ ", line))


def median_gap(moments: Iterable[float]) -> float:
    """The first steps warm up, and are left out."""
    return statistics.median(later - earlier for earlier, later in pairwise(list(moments)[1:]))


def measure(folder: Path, frames: int) -> dict[str, Any]:
    steps = math.ceil(EPOCHS * DEMOS * frames / BATCH)
    write_demos(folder / "demos", DEMOS, frames, dict.fromkeys(("left", "right"), (PIXELS, PIXELS)))
    write_start(folder, BackboneSettings(vision_layers=12, image_size=PIXELS))
    require_same_loss(folder)
    eager, compiled = (steps * peer_step_seconds(folder, BATCH, compile_model) for compile_model in (False, True))
    return {"steps": steps, "ours": time_ours(folder, steps), "peer_eager": eager, "peer_compiled": compiled}


def measure_real_shape(folder: Path) -> dict[str, Any]:
    """Three 640x480 cameras. The time is nearly all in large matrix products, so the peer is not also compiled."""
    steps = EPOCHS * REAL_FRAMES / REAL_BATCH
    write_demos(folder / "demos", 1, 2 * REAL_BATCH, dict.fromkeys(("top", "left", "right"), (480, 640)))
    write_start(folder, REAL_SHAPE)
    peer_step = peer_step_seconds(folder, REAL_BATCH, False)
    demos, settings = Demos(folder / "demos", DemoSettings()), FinetuneSettings(steps=PEER_STEPS, batch_size=REAL_BATCH)
    accelerator = Accelerator(mixed_precision="bf16" if DEVICE.type == "cuda" else "no")
    ours = VlaFinetuning(VlaSettings(pretrained=str(folder / "start")), settings, demos, folder, accelerator)
    start = time.perf_counter()
    list(ours.encode(folder / "tokens"))
    frame = (time.perf_counter() - start) / len(demos)
    step = median_gap(time.perf_counter() for _ in ours.train(0, folder / "state"))
    whole = {"ours": REAL_FRAMES * frame + steps * step, "peer_eager": steps * peer_step}
    return {"encoding_a_frame": frame, "our_step": step, "their_step": peer_step, **whole}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=[*FRAMES_PER_DEMO, "real"], default=[*FRAMES_PER_DEMO, "real"])
    sizes = {}
    for name in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            sizes[name] = measure_real_shape(folder) if name == "real" else measure(folder, FRAMES_PER_DEMO[name])
    finish(sizes)


if __name__ == "__main__":
    main()
