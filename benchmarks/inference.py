"""One chunk from raw frames, against LeRobot's `predict_action_chunk` with the same weights and noise."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import DEVICE, INSTRUCTION, finish, seconds_each, write_demos
from qoil.vla.checkpoint import load_checkpoint, save_checkpoint
from qoil.vla.data.demos import Demos
from qoil.vla.frozen import FrozenVla
from qoil.vla.settings import BackboneSettings, DemoSettings, FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint

SIZES = {
    "small": (BackboneSettings(), {"wrist": (64, 64)}),
    "large": (
        BackboneSettings(
            vision_layers=12,
            language_layers=8,
            expert_width=0.75,
            image_size=512 if DEVICE.type == "cuda" else 128,
            chunk_size=50,
            denoising_steps=10,
        ),
        dict.fromkeys(("top", "left", "right"), (480, 640)),
    ),
}


def measure(
    backbone: BackboneSettings, cameras: dict[str, tuple[int, int]], folder: Path, rounds: int
) -> dict[str, Any]:
    layout = write_demos(folder / "demos", 1, 8, cameras)
    demos = Demos(folder / "demos", DemoSettings())
    start = starting_checkpoint(VlaSettings(backbone=backbone), FinetuneSettings(), demos, folder, DEVICE)
    save_checkpoint(start, folder / "vla")
    ours = FrozenVla(folder / "vla", layout, INSTRUCTION, DEVICE)
    eager, compiled = (load_checkpoint(folder / "vla", DEVICE) for _ in range(2))
    # What LeRobot's `compile_model` does.
    model = compiled.policy.model
    model.sample_actions = torch.compile(model.sample_actions, mode=compiled.policy.config.compile_mode)
    images, state = demos.images(range(1)), demos.state[:1]

    @torch.inference_mode()
    def plan(peer: Any) -> torch.Tensor:
        torch.manual_seed(0)
        config = peer.policy.config
        noise = peer.policy.model.sample_noise((1, config.chunk_size, config.max_action_dim), DEVICE)
        return peer.postprocess(peer.policy.predict_action_chunk(peer.batch(images, state, [INSTRUCTION]), noise=noise))

    calls = {
        "ours": lambda: ours.plan(images, state, seed=0)[0],
        "peer_eager": lambda: plan(eager),
        "peer_compiled": lambda: plan(compiled),
    }
    torch.testing.assert_close(calls["ours"](), calls["peer_eager"](), atol=1e-3, rtol=1e-3)
    return seconds_each(calls, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=15)
    options, sizes = parser.parse_args(), {}
    for name in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            sizes[name] = measure(*SIZES[name], Path(folder), options.rounds)
    finish(sizes)


if __name__ == "__main__":
    main()
