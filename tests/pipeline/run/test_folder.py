"""Copies, changes, damage and kills. Nothing may lose an episode or use what is stale."""

import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from qoil.common.storage import remove
from qoil.pipeline.cli import main
from qoil.pipeline.deploy import Policy
from qoil.pipeline.recipe.load import load_recipe
from qoil.residual.checkpoint import load_residual
from qoil.residual.files import residual_hash
from tests.helpers import digests, qoil


def learned_afresh(run, *options):
    """The weights that follow from the run's episodes and these settings, by way of another folder."""
    fresh = run.beside("fresh")
    remove(fresh.root)
    assert fresh("retrain", "--from", run.root, *options) == 0
    return fresh.weights


def test_a_copied_or_moved_runs_recipe_works_on_that_folder(run, small_run):
    before = digests(small_run.root)
    assert main(["rollback", str(run / "recipe.yaml"), "--to=2"]) == 0
    assert run.weights == residual_hash(run / "history/000002") != small_run.weights
    moved, count = run.beside("moved"), len(run.episodes)
    run.root.rename(moved.root)
    assert main(["online", str(moved / "recipe.yaml"), "--online.steps=4e2"]) == 0
    assert len(moved.episodes) > count and not run.root.exists() and digests(small_run.root) == before


def test_a_moved_vla_names_its_new_place_for_stock_lerobot(run_copy):
    assert qoil("online", "smoke", out=run_copy) == 0
    assert json.loads((run_copy / "vla/config.json").read_text())["vlm_model_name"] == str(run_copy / "vla/backbone")


@pytest.mark.parametrize(
    "change", ["online.method=hg-dagger", "robot.reach=0.2", "residual.horizon=4", "robot.max_steps=90"]
)
def test_a_changed_setting_is_learned_again_and_said_so(run, small_run, capsys, change):
    assert run("online", f"--{change}") == 0
    assert "Learning again from the stored episodes, since" in capsys.readouterr().out
    assert run.weights == learned_afresh(run, f"--{change}") != small_run.weights
    assert digests(run / "episodes") == digests(small_run / "episodes") and not (run / "results.json").exists()
    assert [residual_hash(kept) for kept in run.root.glob("superseded/*/residual")] == [small_run.weights]


def test_noise_and_the_operator_change_freely_and_each_episode_records_them(run, capsys):
    assert run("online", "--robot.noise=0.3", "--operator.speed=0.4", "--online.steps=400") == 0
    assert "Learning again" not in capsys.readouterr().out
    first, *_, last = (episode.setup for episode in run.episodes)
    assert [(setup["robot"]["noise"], setup["operator"]["speed"]) for setup in (first, last)] == [(None, 1), (0.3, 0.4)]


def test_a_residual_from_elsewhere_may_not_reach_further_than_the_recipe_says(run, capsys):
    shared = (f"--demos.path={run / 'demos'}", f"--vla.finetuned={run.root}", "--robot.reach=0.05")
    assert run.beside("a")("online", *shared, f"--residual.pretrained={run.root}") == 2
    assert run.beside("b")("evaluate", *shared, f"--evaluate.others.far={run.root}") == 2
    assert capsys.readouterr().err.count("the recipe allows only (0.05") == 2


def test_a_learner_that_diverges_stops_and_the_run_goes_on_from_its_episodes(tmp_path, capsys):
    wild = ("--online.lr=1", "--online.weight_decay=2.5", "--online.updates_per_step=8")
    assert qoil("online", "maze", *wild, "--online.steps=1", out=tmp_path) == 2
    assert "diverged" in capsys.readouterr().err
    assert all(load_residual(folder) for folder in (tmp_path / "residual", *tmp_path.glob("history/*")))
    assert qoil("online", "maze", "--online.steps=1", out=tmp_path) == 0


def test_other_demos_at_the_same_path_are_never_mixed_with_what_came_from_the_old_ones(run, capsys):
    other, borrowing, training = run.beside("other"), run.beside("borrowing"), run.beside("training")
    demos, vla = f"--demos.path={run / 'demos'}", f"--vla.finetuned={run.root}"
    assert borrowing("online", demos, vla) == training("run", demos) == other("collect", "--seed=1") == 0
    remove(run / "demos")
    (other / "demos").rename(run / "demos")
    assert training("online", demos) == 2
    assert "the demos' content was" in capsys.readouterr().err
    assert borrowing("online", demos, vla) == 0
    assert borrowing.weights == learned_afresh(borrowing, demos, vla)


def test_nothing_of_deleted_episodes_applies_to_new_ones(run, small_run):
    assert run("correct", "--episode=0", "--outcome=discarded") == 0
    remove(run / "episodes")
    remove(run / "residual")
    assert run("online") == 0
    assert run.weights == small_run.weights and run.episodes.read(0).outcome != "discarded"


def test_trials_under_other_conditions_are_run_again(run):
    new, given = run.beside("new"), (f"--residual.pretrained={run.root}", f"--vla.finetuned={run.root}")
    for change in ("seed=0", "residual.horizon=4", "robot.max_steps=7", "instruction=Other words"):
        before = set(new.root.glob("trials/base-*"))
        assert new("evaluate", *given, f"--{change}") == 0
        assert len(set(new.root.glob("trials/base-*")) - before) == 1


def test_a_mended_verdict_reaches_the_residual_though_the_budget_is_spent(run, small_run):
    assert run("correct", "--episode=-1", "--outcome=discarded") == 0
    assert run.weights == learned_afresh(run) != small_run.weights


def test_checkpoints_are_listed_evaluated_together_deployed_and_credited_with_their_own_steps(run, capsys):
    steps = sum(map(len, list(run.episodes)[:2]))
    assert run("evaluate", "--evaluate.checkpoints=[0, 2]") == run("rollback") == 0
    assert list(run.results["others"]) == ["after 0 episodes", "after 2 episodes"]
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("│ 2 "))
    assert re.fullmatch(rf"│ 2 +│ {steps} +│ 20\d\d-.* │ [01]/1 +│", row)
    assert Policy(run / "history/000002").layout.action == load_residual(run / "residual").config.layout.action

    assert run("rollback", "--to=2") == 0
    assert not (run / "report.html").exists()
    assert run("online") == run("evaluate") == 0
    assert (run.results["online"]["episodes"], run.results["online"]["steps"]) == (2, steps)


def test_evaluate_before_online_scores_the_vla_alone(run, capsys):
    new = run.beside("new")
    assert new("evaluate", f"--vla.finetuned={run.root}") == 0
    assert new.results["base"] == run.results["base"] and "residual" not in new.results
    assert "The base alone succeeded" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name",
    [
        "residual",
        "residual/learner.safetensors",
        "residual/residual.json",
        "history",
        "features",
        "recipe.yaml",
        "demos",
    ],
)
def test_anything_but_the_episodes_and_the_vla_may_be_deleted_or_damaged(run, small_run, name):
    for path in filter(Path.is_file, [run / name, *(run / name).rglob("*")]):
        os.truncate(path, path.stat().st_size // 2)
    assert run("run") == 0
    remove(run / name)
    assert run("run") == 0
    assert run.results == small_run.results


def test_a_damaged_episode_is_set_aside_by_name(run, capsys):
    os.truncate(run.episodes.path(1), 500)
    assert run("online") == 0
    assert "000001.safetensors in" in capsys.readouterr().out
    assert (run / "episodes/damaged/000001.safetensors").exists() and run.weights == learned_afresh(run)


def test_stray_files_do_no_harm_and_a_killed_writers_are_cleared(run, small_run):
    shutil.copytree(run / "history/000002", run / "history/000002-good")
    shutil.copy(run.episodes.path(1), run / "episodes/000001 (copy).safetensors")
    drafts = [run / "episodes/.000009.safetensors.draft", run / "residual/.tmpAb12"]
    for draft in drafts:
        draft.touch()
    assert run("run") == run("rollback") == 0
    assert run.results == small_run.results and not any(draft.exists() for draft in drafts)


def test_a_checkpoint_that_a_kill_skipped_is_kept_on_resuming(run):
    last = run / "history" / f"{len(run.episodes):06d}"
    remove(last)
    assert run("online", "--online.keep_every=1") == 0
    assert residual_hash(last) == run.weights


def test_a_full_disk_is_an_error_that_says_what_is_lost(run, smoke_run, tmp_path, monkeypatch, capsys):
    def full(*arguments, **options):
        raise SafetensorError("No space left on device")

    save = safetensors.numpy.save_file
    with monkeypatch.context() as patch:
        patch.setattr(safetensors.torch, "serialize_file", full)
        assert qoil("finetune", "smoke", f"--demos.path={smoke_run / 'demos'}", out=tmp_path / "vla") == 2
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(safetensors.numpy, "save_file", lambda *given: (full if "action" in given[0] else save)(*given))
    assert run("online", "--online.steps=400") == 2
    said = capsys.readouterr().err
    assert "Cannot save the VLA" in said and "this one episode is lost" in said


def test_a_comparison_trains_as_long_as_asked_and_resumes_after_a_move(run):
    settings = "--compare={methods: [qoil], seeds: [0], every: 500, trials: 1, workers: 1}"
    assert run("compare", settings, "--online.steps=30") == 0
    run.root.rename((moved := run.beside("moved")).root)
    assert moved("compare", settings, "--online.steps=60") == 0
    (curve,) = json.loads((moved / "compare.json").read_text())["runs"]["qoil"]
    assert [point["steps"] for point in curve["points"]] == [0, 30, 60]
    assert moved("compare", settings, "--online.steps=90", "--online.lr=0.1") == 2


def test_your_own_recipe_is_not_mistaken_for_a_runs(tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text("extends: smoke\n")
    assert load_recipe(str(tmp_path / "recipe.yaml")).out == Path("runs/recipe")
    assert qoil("collect", tmp_path / "recipe.yaml", out=tmp_path) == 2
    assert "is not a run folder" in capsys.readouterr().err
    assert (tmp_path / "recipe.yaml").read_text() == "extends: smoke\n"


def test_retrain_reads_a_datasets_takeovers_and_verdicts_once_and_online_goes_on(run):
    assert run("export", "--include-failures") == 0
    new, sources = run.beside("new"), ("--from", run / "export", run / "export")
    given = (f"--demos.path={run / 'demos'}", "--seed=5")
    assert new("retrain", *sources, *given) == 0
    for theirs, ours in zip(run.episodes, new.episodes, strict=True):
        assert (ours.succeeded, len(ours)) == (theirs.succeeded, len(theirs) - (not theirs.succeeded))
        np.testing.assert_array_equal(ours.takeover, theirs.takeover[: len(ours)])
        np.testing.assert_array_equal(ours.action, theirs.action[: len(ours)])
    assert new("online", *given, "--online.steps=400") == 0
    assert len(new.episodes) > len(run.episodes)


def test_retrain_refuses_another_tasks_episodes_and_plain_demos(run, capsys):
    assert run.beside("a")("retrain", "--from", run.root, "--robot.env.task=reach-v3") == 2
    assert run.beside("b")("retrain", "--from", run / "demos", f"--demos.path={run / 'demos'}") == 2
    said = capsys.readouterr().err
    assert "robot.env.task was 'drawer-close-v3'" in said and "no column 'intervention'" in said


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_random_commands_changes_deletions_and_kills_lose_nothing_and_leave_nothing_stale(run, monkeypatch, seed):
    draw, settings, seen, replace = random.Random(seed), {"online.steps": 250}, digests(run / "episodes"), os.replace
    changes = {"online.lr": [1e-3, 5e-4], "robot.reach": [0.5, 1], "residual.horizon": [4, 8], "robot.noise": [0, 0.2]}
    caches = ["residual", "residual/learner.safetensors", "history", "history/000002", "features", "demos", "trials"]

    def options():
        return [f"--{key}={value}" for key, value in settings.items()]

    def dies_after(writes):
        def replace_or_die(*paths):
            nonlocal writes
            if (writes := writes - 1) < 0:
                raise Killed
            replace(*paths)

        return replace_or_die

    for _ in range(8):
        key = draw.choice(list(changes))
        settings |= draw.choice([{}, {key: draw.choice(changes[key])}, {"online.steps": settings["online.steps"] + 60}])
        if draw.random() < 0.4:
            remove(run / draw.choice(caches))
        correct = ["correct", f"--episode={draw.randrange(3)}", f"--outcome={draw.choice(['failure', 'discarded'])}"]
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dies_after(draw.choice([draw.randrange(25), 10_000])))
            try:
                assert run(*draw.choice([["online"], ["run"], ["evaluate"], correct]), *options()) == 0
                finished = True
            except Killed:
                finished = False
        assert seen.items() <= (seen := digests(run / "episodes", "0*")).items()
        if finished and (run / "results.json").exists():
            assert run.results["residual"]["hash"] == run.weights
    assert run("evaluate", *options()) == 0
    assert run.results["residual"]["hash"] == learned_afresh(run, *options())
