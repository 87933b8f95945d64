import json
from pathlib import Path

import pytest

from tests.helpers import QUICK, qoil

CHECKOUT = Path(__file__).parents[3]


def test_the_example_runs_end_to_end(tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    assert qoil("run", "examples/stack.yaml", *QUICK, "--demos.count=1", out=tmp_path) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["residual"]["stages"]) == ["red cube grasped", "cubes stacked"]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("unfinished_task:Mine", "must define build, expert, objects, stage, stages, steps_to_go"),
        ("unfinished_task:Mien", "Did you mean 'Mine'"),
        ("no_such.module:Mine", "cannot import 'no_such.module'"),
        ("json:JSONDecoder", "no subclass of Task"),
    ],
)
def test_a_task_is_found_in_the_working_directory_and_a_mistake_is_named(tmp_path, monkeypatch, capsys, task, message):
    (tmp_path / "unfinished_task.py").write_text("from qoil.pipeline.sim.task import Task\nclass Mine(Task): pass\n")
    monkeypatch.chdir(tmp_path)
    assert qoil("collect", "smoke", f"--robot.task={task}", out=tmp_path / "run") == 2
    assert message in capsys.readouterr().err
