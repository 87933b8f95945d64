"""Time and peak memory of each command, on 25 demos of a minute each and on ten times as many. There is no peer.

The demos have real lengths and the VLA gives image features as wide as SmolVLA's from three cameras. Its layers
are shrunken and the frames are small, so that the time goes on data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.common import DEVICE, INSTRUCTION, write_demos
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.dataset import dataset_episode
from qoil.pipeline.recipe.files import dump_yaml
from qoil.vla import backbone
from qoil.vla.checkpoint import save_checkpoint
from qoil.vla.data.demos import Demos
from qoil.vla.settings import BackboneSettings, DemoSettings, FinetuneSettings, VlaSettings
from qoil.vla.start import starting_checkpoint

COPIES = {"usual": 25, "large": 250}  # of one demo
CAMERAS = dict.fromkeys(("top", "left_wrist", "right_wrist"), (120, 160))
TOKEN_WIDTH = 960  # SmolVLA's
# The robot is never connected. Its module registers it with LeRobot.
COMMAND = (
    "import sys, benchmarks.control as robot, qoil.pipeline.cli as cli; robot.SIZE[:] = 120, 160; sys.exit(cli.main())"
)


def write_start(folder: Path, steps: int) -> None:
    write_demos(folder / "demo", 1, steps, CAMERAS)
    shrunken = backbone.backbone_config

    def with_wide_tokens(settings: BackboneSettings) -> object:
        config = shrunken(settings)
        config.text_config.hidden_size = TOKEN_WIDTH
        return config

    sizes = BackboneSettings(vision_layers=1, image_size=256, expert_width=0.05, denoising_steps=1, shrink=True)
    with patch.object(backbone, "backbone_config", with_wide_tokens):
        demos = Demos(folder / "demo", DemoSettings())
        start = starting_checkpoint(VlaSettings(backbone=sizes), FinetuneSettings(), demos, folder, DEVICE)
    save_checkpoint(start, folder / "start")
    episode = dataset_episode(demos, demos.episodes[0], (True,) * 14, demos.action[:, 0].numpy() > 0, succeeded=True)
    EpisodeStore(folder / "source" / "episodes").write(0, episode)


def command(name: str, *arguments: object) -> dict[str, float]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", COMMAND, name, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{name}` failed.")
    return {"seconds": round(time.perf_counter() - start, 1), "memory_gb": round(usage.ru_maxrss / 1e6, 2)}


def measure(folder: Path, name: str, stride: int) -> dict[str, dict[str, float]]:
    joints = {"*": {"range": [-500, 500], "speed": 900, "acceleration": 60_000, "reach": 20, "noise": 0.3}}
    fields = {
        "out": str(folder / name),
        "instruction": INSTRUCTION,
        "robot": {"type": "lerobot", "driver": {"type": "synthetic"}, "joints": joints},
        "operator": {"type": "person", "device": {"type": "leader", "driver": {"type": "synthetic"}}},
        "demos": {"path": [str(folder / "demo")] * COPIES[name]},
        "vla": {"pretrained": str(folder / "start"), "trusted": True},
        "finetune": {"steps": 10},
        "online": {"demo_updates": 10, "updates_per_step": 0.01, "detector": "off", "feature_stride": stride},
    }
    (recipe := folder / f"{name}.yaml").write_text(dump_yaml(fields))
    learn = ("retrain", recipe, "--from", folder / "source")
    commands = {"finetune": ("finetune", recipe), "learn": learn, "resume": learn, "export": ("export", recipe)}
    return {title: command(*arguments) for title, arguments in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=COPIES, default=list(COPIES))
    parser.add_argument("--demo-steps", type=int, default=1800)
    parser.add_argument("--feature-stride", type=int, default=2, help="a larger one saves time, and no memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_start(Path(scratch), options.demo_steps)
        print(json.dumps({name: measure(Path(scratch), name, options.feature_stride) for name in options.sizes}))


if __name__ == "__main__":
    main()
