import hashlib

import numpy as np
import torch

from qoil.layout import Layout
from qoil.pipeline.cli import main
from qoil.pipeline.episode import Episode
from qoil.pipeline.frames import encode
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run_folder import RunFolder
from qoil.residual.limits import Limits
from qoil.residual.network import Residual, ResidualConfig, Situation

CPU = torch.device("cpu")


def qoil(*arguments, out):
    return main([*map(str, arguments), f"--out={out}"])


def smoke_folder(out, *overrides):
    return RunFolder(load_recipe("smoke", [f"--out={out}", *overrides]))


def digests(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def small_residual(states=2, actions=2, horizon=4, features=3, limits=None):
    layout = Layout(tuple(f"s{i}" for i in range(states)), tuple(f"a{i}" for i in range(actions)), {}, 20)
    limits = limits or Limits((-1.0,) * actions, (1.0,) * actions, (False,) * actions)
    return Residual(
        ResidualConfig(layout, limits, (1.0,) * actions, horizon, 32, 2, features, features, "do it", "abc")
    )


def random_situations(residual, count):
    config = residual.config
    states, actions = len(config.layout.state), len(config.layout.action)
    base = torch.rand(count, config.horizon, actions) * 2 - 1
    rest = torch.zeros(count, actions)
    return Situation(torch.randn(count, config.components), torch.randn(count, states), base, rest, rest)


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
        progress=np.full(steps + 1, np.nan),
        stage=np.array(stage or [0] * (steps + 1)),
        frames={"wrist.left": [encode(random.integers(256, size=(8, 8, 3), dtype=np.uint8)) for _ in range(steps + 1)]},
        proposal=values(steps, 2),
        action=values(steps, 2),
        takeover=np.isin(np.arange(steps), takeover)[:, None].repeat(2, 1),
    )
