import json
import subprocess
import sys
import time

import numpy as np
import pytest

from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.evaluation.comparison.curve import Curve, Point
from qoil.pipeline.evaluation.comparison.entries import entries
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.folder import RunFolder
from tests.helpers import qoil

RECIPE = """
extends: lift-state
demos: {count: 2}
finetune: {steps: 100}
online: {steps: 200, demo_updates: 20, batch_size: 16}
compare: {methods: [qoil], seeds: [0, 1], every: 100, trials: 1, workers: 1}
"""
CLUSTER = """
import sys, ray
cluster = ray.init(num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


def test_a_killed_comparison_resumes_and_matches_one_on_ray(tmp_path):
    (recipe := tmp_path / "small.yaml").write_text(RECIPE)
    local, on_ray = tmp_path / "local", tmp_path / "ray"
    first, second = (local / "compare" / "default" / "qoil" / f"seed-{seed}" for seed in (0, 1))
    with subprocess.Popen([sys.executable, "-m", "qoil", "compare", recipe, f"--out={local}"]) as command:
        while command.poll() is None and not (second / "episodes" / "000000.safetensors").exists():
            time.sleep(0.01)
        command.kill()
    assert not (local / "compare.json").exists()
    finished = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    assert qoil("compare", recipe, out=local) == 0
    assert {path: path.stat().st_mtime_ns for path in first.rglob("*")} == finished

    # An MLP base is opened and held against the robot, with or without demos.
    check = ("check", "lift-state", f"--vla.finetuned={local}")
    assert [qoil(*check, f"--robot.task={task}", out=tmp_path / "new") for task in ("lift", "square")] == [0, 2]

    start = [sys.executable, "-c", CLUSTER]
    with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        assert qoil("compare", recipe, f"--compare.ray={cluster.stdout.readline().strip()}", out=on_ray) == 0
    table = json.loads((local / "compare.json").read_text())
    assert table == json.loads((on_ray / "compare.json").read_text())
    assert [point["steps"] for point in table["runs"]["qoil"][1]["points"]] == [0, 100, 200]
    assert table["runs"]["qoil"][0]["points"][-1]["operator_steps"] > 0


def test_settings_lie_over_the_recipe_and_share_its_base(tmp_path, capsys):
    settings = "--compare.settings={paper: {online: {preset: published}, robot: {reach: 0.15}}}"
    planned = entries(RunFolder(load_recipe("lift", [settings, f"--out={tmp_path}"])))
    assert len({entry.recipe.out for entry in planned}) == 12
    shared = {
        (
            RunFolder(each.recipe).resolve(each.recipe.vla.finetuned),
            each.recipe.robot.reach,
            each.recipe.online.clone_demos,
        )
        for each in planned
    }
    assert shared == {(str(tmp_path / "vla"), 0.15, False)}
    for bad, named in (("{a: {finetune: {steps: 3}}}", "every run shares"), ("{a: {online: {bonsu: 1}}}", "bonus")):
        assert qoil("compare", "lift", f"--compare.settings={bad}", out=tmp_path) == 2
        assert named in capsys.readouterr().err


@pytest.mark.parametrize(("successes", "effort"), [([9, 5, 8, 8, 3], 30), ([8, 7, 9, 7, 9], 40)])
def test_effort_counts_to_the_second_of_two_evaluations_that_hold(tmp_path, successes, effort):
    curve = Curve(load_recipe("lift", [f"--out={tmp_path}"]))
    for index, count in enumerate(successes):
        curve.add(Point(1000 * index, 10 * index, count, 10))
    assert (curve.effort(), bool(curve.reached())) == (effort, effort == 30)


def test_from_scratch_the_demos_teach_a_policy_that_can_then_be_the_operator(tmp_path):
    teacher, pupil = tmp_path / "teacher", tmp_path / "pupil"
    small = (
        "--demos.count=2",
        "--online={critics: 1, critic_width: 32, batch_size: 32, updates_per_step: 0.1, steps: 1, demo_updates: 100}",
    )
    assert qoil("run", "lift-scratch", *small, "--evaluate.trials=1", out=teacher) == 0
    assert "base" not in json.loads((teacher / "results.json").read_text())
    flawless = "noise: 0, speed: 1, reaction_steps: 0, pause_chance: 0"
    operator = f"--operator={{expert: {teacher}, delta: 1, {flawless}}}"
    assert qoil("online", "lift-scratch", *small, f"--demos.path={teacher / 'demos'}", operator, out=pupil) == 0

    episode = EpisodeStore(pupil / "episodes").read(0)
    step = int(episode.takeover.any(-1).argmax())
    policy = Policy(teacher)
    wanted = policy.select_action(dict(zip(policy.layout.state, episode.state[step], strict=True)))
    np.testing.assert_allclose(episode.action[step], list(wanted.values()), atol=1e-6)
    assert step >= 20 and episode.action[step].any()
