import subprocess
import sys

import pytest

from qoil.common.errors import UserError
from qoil.pipeline.cli import main
from qoil.pipeline.recipe.files import built_in_recipes
from qoil.pipeline.recipe.load import load_recipe
from tests.helpers import qoil


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_printed_recipe_is_the_built_in_one(name, tmp_path, capsys):
    assert main(["recipe", name]) == 0
    (tmp_path / f"{name}.yaml").write_text(capsys.readouterr().out)
    assert load_recipe(str(tmp_path / f"{name}.yaml")) == load_recipe(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_just_works(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_bytes(
        "extends: lift\r\ninstruction: Lève\r\nonline:\r\n  lr: 1e-4\r\n".encode(encoding)
    )
    recipe = load_recipe(str(tmp_path / "mine.yaml"))
    assert (recipe.instruction, recipe.online.lr, recipe.demos.count, str(recipe.out)) == (
        "Lève",
        1e-4,
        25,
        "runs/mine",
    )


def test_arguments_set_any_field_and_text_stays_text():
    recipe = load_recipe("lift", ["--seed", "7", "--online.lr=1e-4", "--instruction=no: #1", "--demos.episodes=[1, 4]"])
    assert (recipe.seed, recipe.online.lr, recipe.instruction, recipe.demos.episodes) == (7, 1e-4, "no: #1", (1, 4))


def test_nothing_of_one_robot_carries_over_to_another():
    assert "*_wrist_roll" not in load_recipe("bag-yam").robot.joints
    assert not hasattr(load_recipe("rehearsal").robot, "reach")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: lift\nonline:\n  stpes: 5", "online: Unknown key 'stpes'. Did you mean 'steps'"),
        ("extends: lfit", "Did you mean 'lift'"),
        ("extends: lift\nseed: 1\nseed: 2", 'line 3: found duplicate key "seed"'),
        ("extends: lift\nonline:\n\tsteps: 5", "line 3"),
        ("extends: lift\nonline: {discount: 1.5}", r"online.discount: Input should be less than 1 \(got 1.5\)"),
        ("extends: lift\nrobot: {max_steps: 0}", r"  robot.max_steps: Input should be greater"),
        ("extends: lift\nonline: {lr: .nan}", "finite"),
        ("extends: lift\nonline: {steps: true}", "not a true-or-false"),
        ("extends: lift\nonline: 5", "should be a block"),
        ("extends: bag-so101\noperator: {type: pam}", "only in simulation"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: lift\nout: ~nouser/x", "does not exist"),
        ("seed: !!bool x", "is not YAML"),
        ("a: &a {b: *a}", "holds itself"),
        ("extends: lift\nresidual: {horizon: 1000000000}", "less than or equal to 500"),
        ("extends: lift\nversion: 3", "Upgrade"),
        ("", "is not a recipe"),
        ("a: " + "[" * 5000, "levels of nesting"),
        ("a: &a [1]\nb: [" + "*a, " * 50 + "]", "aliases"),
        ("#" * 200_000, "larger than"),
        ("a: !!python/object/apply:os.getcwd []", "line 1"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_recipe(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--demos.path=/no/such/folder", "no folder /no/such/folder"),
        ("--vla.pretrained=/no/such/folder", "no folder /no/such/folder"),
        ("--robot.task=lfit", "Did you mean 'lift'"),
        ("--residual.horizon=30", "twice residual.horizon"),
        ("seed=3", "Set a field as --key=value"),
    ],
)
def test_a_mistake_stops_the_run_before_it_starts(tmp_path, capsys, argument, message):
    assert qoil("run", "smoke", argument, out=tmp_path / "run") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("modules", "library"),
    [
        ("qoil.pipeline.cli, qoil.pipeline.commands.review, qoil.pipeline.commands.rollback", "torch"),
        ("qoil.pipeline.commands.run, qoil.pipeline.commands.check", "transformers"),
    ],
)
def test_a_command_does_not_wait_for_a_library_that_it_may_not_need(modules, library):
    code = f"import sys, {modules}; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_break_spaces_read_as_spaces(tmp_path):
    (file := tmp_path / "pasted.yaml").write_bytes("extends:\xa0lift\ninstruction: Lift\xa0it\n".encode())
    assert load_recipe(str(file)).instruction == "Lift it"


def test_without_a_base_the_weights_do_not_decay_unless_asked():
    assert load_recipe("lift-state", ["--vla=null"]).online.weight_decay == 0
    assert load_recipe("maze", ["--online.weight_decay=0.5"]).online.weight_decay == 0.5
