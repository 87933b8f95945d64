import hashlib
import shlex
import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from qoil.common.layout import Layout
from qoil.pipeline.cli import main
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.processes import process_context
from qoil.residual.config import ResidualConfig
from qoil.residual.files import residual_hash
from qoil.residual.limits import Limits
from qoil.residual.network import Residual, ResidualObs

PHONE = {"width": 360, "height": 740}
CPU = torch.device("cpu")
# Turns any recipe into one episode and one trial on a shrunken model.
QUICK = (
    "--vla.backbone={vision_layers: 1, expert_width: 0.5, denoising_steps: 1, shrink: true}",
    "--finetune={steps: 2, batch_size: 2}",
    "--online={steps: 1, demo_updates: 2, batch_size: 8, updates_per_step: 0.1}",
    "--evaluate={trials: 1, demos_only: false}",
)


def qoil(*arguments, out):
    return main([*map(str, arguments), f"--out={out}"])


def in_a_new_process(code, *arguments):
    """Starts a command after running `code`, which may plant a fault."""
    (process := process_context().Process(target=_command, args=(code, [*map(str, arguments)]))).start()
    return process


def _command(code, arguments):
    exec(code, {})
    sys.exit(main(arguments))


def documented_command(page, program, own):
    """The page's first command for `program`, with `own` values for some of its flags."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text().replace("\\\n", " ")
    words = shlex.split(next(line for line in text.splitlines() if line.startswith(program)), comments=True)
    flags = (word.removeprefix("--").partition("=")[0] for word in words)
    return [f"--{flag}={own[flag]}" if flag in own else word for flag, word in zip(flags, words, strict=True)]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def is_dark(page):
    return cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE).mean() < 100


def smoke_folder(out, *overrides):
    return RunFolder(load_recipe("smoke", [f"--out={out}", *overrides]))


def residual_trials(run):
    """Those of the run's present residual."""
    return EpisodeStore(next(run.glob(f"trials/residual-{residual_hash(run / 'residual')[:12]}*")))


def digests(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def small_residual(states=2, actions=2, horizon=4, features=3, limits=None):
    layout = Layout(tuple(f"s{i}" for i in range(states)), tuple(f"a{i}" for i in range(actions)), {}, 20)
    limits = limits or Limits((-1.0,) * actions, (1.0,) * actions, (False,) * actions)
    return Residual(
        ResidualConfig(layout, limits, (1.0,) * actions, horizon, 32, 2, features, features, "do it", "abc")
    )


def random_obs(residual, count):
    config = residual.config
    states, actions = len(config.layout.state), len(config.layout.action)
    base = torch.rand(count, config.horizon, actions) * 2 - 1
    rest, state = torch.zeros(count, actions), torch.randn(count, states)
    return ResidualObs(torch.randn(count, config.components), state, base, rest, rest, state)


def made_up_episode(steps=6, outcome="success", takeover=(), stage=None, seed=0):
    random = np.random.default_rng(seed)

    def values(*shape):
        return random.uniform(-1, 1, shape).astype(np.float32)

    return Episode(
        outcome=outcome,
        time=np.arange(steps + 1) / 20,
        state=values(steps + 1, 2),
        command=values(steps + 1, 2),
        velocity=values(steps + 1, 2),
        base=values(steps + 1, 4, 2),
        lag=np.zeros(steps + 1, int),
        age=np.zeros(steps + 1, int),
        progress=np.full(steps + 1, np.nan),
        stage=np.array(stage or [0] * (steps + 1)),
        frames={
            "wrist.left": Footage.of(random.integers(256, size=(8, 8, 3), dtype=np.uint8) for _ in range(steps + 1))
        },
        proposal=values(steps, 2),
        action=values(steps, 2),
        takeover=np.isin(np.arange(steps), takeover)[:, None].repeat(2, 1),
    )
