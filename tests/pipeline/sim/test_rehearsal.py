import numpy as np

from qoil.pipeline.episode import EpisodeStore
from qoil.residual.checkpoint import load_residual
from qoil.residual.files import training_behind
from tests.helpers import QUICK, digests, qoil

RECIPE = """
extends: rehearsal
robot: {stages: [handle held], max_steps: 60, homing_speed: 1}
operator: {stand_in: {speed: 1, grip_delay: 0, window: 4, delta: 1, takeover_steps: [10, 20]}}
demos: {count: 1}
vla: {backbone: {vision_layers: 1, expert_width: 0.5, denoising_steps: 2, shrink: true}}
finetune: {steps: 3, batch_size: 2}
online: {steps: 1, demo_updates: 5, batch_size: 8}
"""


def test_on_the_clock_two_arms_are_taught_with_a_leader_and_with_spacemice(tmp_path):
    (recipe := tmp_path / "short.yaml").write_text(RECIPE)
    out = tmp_path / "run"
    assert qoil("collect", recipe, "--operator.device={type: leader, driver: {}}", out=out) == 0
    assert qoil("finetune", recipe, out=out) == qoil("online", recipe, out=out) == 0

    assert list(EpisodeStore(out / "recordings"))[-1].succeeded
    (episode,) = EpisodeStore(out / "episodes")
    assert episode.action.shape[1] == 16 and 0 < episode.operator_steps < len(episode)
    assert np.ptp(episode.action[episode.takeover.all(-1)], axis=0)[[1, 9]].min() > 1
    assert training_behind(out / "residual")["updates"] == 5 + len(episode) // 2


def test_bag_joints_runs_in_lock_step_with_late_plans_and_repeats_from_its_seed(tmp_path):
    short = (*QUICK, "--demos.count=1", "--robot={stages: [handle held], max_steps: 100}")
    run, again = tmp_path / "run", tmp_path / "again"
    assert qoil("run", "bag-joints", *short, out=run) == 0
    (episode,) = EpisodeStore(run / "episodes")
    assert set(episode.lag[~np.r_[episode.taken_over, True]]) == {0, 4} and episode.operator_steps
    assert load_residual(run / "residual").usual_lag == 4
    np.testing.assert_allclose(np.diff(episode.time), 1 / 20)
    assert np.abs(np.diff(episode.action[:, :7], 2, axis=0)).max() <= 600 / 20**2 + 1e-3

    shared = (f"--demos.path={run / 'demos'}", f"--vla.finetuned={run}")
    settings = "--compare={methods: [qoil], seeds: [0], every: 1, trials: 1, workers: 1}"
    assert qoil("compare", "bag-joints", *short, *shared, settings, out=again) == 0
    assert digests(again / "compare/default/qoil/seed-0/episodes") == digests(run / "episodes")
