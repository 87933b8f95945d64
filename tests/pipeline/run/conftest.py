"""A run small enough to repeat many times: state-based Meta-World, with a tiny learner."""

import json
import shutil

import pytest

from qoil.pipeline.episode import EpisodeStore
from qoil.residual.files import residual_hash
from tests.helpers import qoil

RECIPE = """
extends: metaworld-state
robot: {env: {task: drawer-close-v3}, max_steps: 100}
operator: {speed: 1, window: 4, delta: 1, takeover_steps: [20, 30]}
demos: {count: 2}
finetune: {steps: 30}
residual: {width: 16}
online: {steps: 250, demo_updates: 5, updates_per_step: 0.05, batch_size: 8, critic_width: 8, keep_every: 2}
evaluate: {trials: 1}
"""


class Run:
    def __init__(self, root, recipe):
        self.root, self.recipe = root, recipe

    def __call__(self, command, *options):
        return qoil(command, self.recipe, *options, out=self.root)

    def __truediv__(self, name):
        return self.root / name

    def beside(self, name):
        return Run(self.root.with_name(name), self.recipe)

    @property
    def episodes(self):
        return EpisodeStore(self / "episodes")

    @property
    def weights(self):
        return residual_hash(self / "residual")

    @property
    def results(self):
        return json.loads((self / "results.json").read_text())


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "small.yaml").write_text(RECIPE)
    run = Run(folder / "run", folder / "small.yaml")
    assert run("run") == 0
    return run


@pytest.fixture
def run(small_run, tmp_path):
    return Run(shutil.copytree(small_run.root, tmp_path / "run"), small_run.recipe)
