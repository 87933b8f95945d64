"""How long `Policy.select_action` takes in a 30 Hz loop, beside a VLA that needs about 200 ms for each plan."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import DEVICE, INSTRUCTION, seconds_each, write_demos
from qoil.pipeline.control.clock import WallClock
from qoil.pipeline.deploy import Policy
from qoil.residual.checkpoint import save_residual
from qoil.residual.config import ResidualConfig
from qoil.residual.limits import Limits
from qoil.residual.network import Residual
from qoil.vla.checkpoint import save_checkpoint
from qoil.vla.data.demos import Demos
from qoil.vla.frozen import FrozenVla
from qoil.vla.settings import BackboneSettings, DemoSettings, FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint

FPS, JOINTS = 30, 14


def write_policy(folder: Path, vision_layers: int) -> None:
    """Two arms and three 640x480 cameras. The weights are untrained, which changes no time."""
    layout = write_demos(folder / "demos", 1, 4, dict.fromkeys(("top", "left", "right"), (480, 640)))
    demos = Demos(folder / "demos", DemoSettings())
    vla = VlaSettings(backbone=BackboneSettings(vision_layers=vision_layers, image_size=128, chunk_size=50))
    save_checkpoint(starting_checkpoint(vla, FinetuneSettings(), demos, folder, DEVICE), folder / "vla")
    base = FrozenVla(folder / "vla", layout, INSTRUCTION, DEVICE)
    limits = Limits(*((value,) * JOINTS for value in (-90.0, 90.0, True, 3.0, 0.6)))
    sizes = 8, 256, 2, base.features(demos.images(range(1)), 1).shape[1], 256
    on_a_rig = {"plan_delay": None, "measured_at": tuple(range(JOINTS))}
    config = ResidualConfig(layout, limits, (20.0,) * JOINTS, *sizes, INSTRUCTION, base.identity, **on_a_rig)
    save_residual(Residual(config), folder / "residual", episodes=0, updates=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--vision-layers", type=int, default=12, help="to make a plan take about 200 ms here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_policy(Path(folder), options.vision_layers)
        policy, clock, milliseconds = Policy(folder), WallClock(FPS), []
    frames = {name: np.zeros((*size, 3), np.uint8) for name, size in policy.layout.cameras.items()}
    observation = frames | dict.fromkeys(policy.layout.state, 0.0)
    plan_seconds = seconds_each({"plan": lambda: policy.plan(observation)}, rounds=5)["plan"]
    for _ in range(options.seconds * FPS):
        clock.tick()
        start = time.perf_counter()
        observation |= policy.select_action(observation)
        milliseconds.append(1000 * (time.perf_counter() - start))
    figures = dict(zip(("median_ms", "p99_ms", "max_ms"), np.percentile(milliseconds, [50, 99, 100]), strict=True))
    print(json.dumps({"threads": torch.get_num_threads(), "plan_ms": 1000 * plan_seconds, **figures}))


if __name__ == "__main__":
    main()
