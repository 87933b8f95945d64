import json

import numpy as np

from qoil.pipeline.episode import EpisodeStore
from tests.helpers import qoil

RECIPE = """
extends: rehearsal
robot: {stages: [handle held], max_steps: 90}
operator: {stand_in: {window: 4, delta: 1, takeover_steps: [10, 20]}}
demos: {count: 1}
vla: {backbone: {vision_layers: 1, expert_width: 0.5, denoising_steps: 2, shrink: true}}
finetune: {steps: 3, batch_size: 2}
online: {steps: 1, critic_warmup: 5, batch_size: 8}
evaluate: {trials: 1}
"""


def test_every_stage_runs_on_two_arms_with_a_leader_and_with_spacemice(tmp_path):
    (recipe := tmp_path / "short.yaml").write_text(RECIPE)
    out = tmp_path / "run"
    assert qoil("collect", recipe, "--operator.device={type: leader, driver: {}}", out=out) == 0
    assert qoil("run", recipe, out=out) == 0

    assert list(EpisodeStore(out / "recordings"))[-1].succeeded
    (episode,) = EpisodeStore(out / "episodes")
    assert episode.action.shape[1] == 16 and 0 < episode.operator_steps < len(episode)
    assert np.ptp(episode.action[episode.takeover.all(-1)], axis=0)[[1, 9]].min() > 1
    results = json.loads((out / "results.json").read_text())
    assert results["online"]["updates"] == len(episode) and results["residual"]["trials"] == 1
