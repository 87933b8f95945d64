import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from qoil.common.errors import UserError
from qoil.vla.data.demos import Demos
from qoil.vla.settings import DemoSettings
from tests.helpers import digests, qoil

DATA = "data/chunk-000/file-000.parquet"


@pytest.fixture
def copy(datasets, tmp_path):
    folder = shutil.copytree(datasets / "gr1-v30", tmp_path / "demos", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return folder


@pytest.mark.parametrize("name", ["gr1-v30", "gr1-v21"])
def test_finetune_takes_cameras_and_sizes_from_the_data_and_leaves_it_alone(datasets, tmp_path, name):
    before = digests(datasets / name)
    assert qoil("finetune", "smoke", f"--demos.path={datasets / name}", "--demos.episodes=[3]", out=tmp_path) == 0
    inputs = json.loads((tmp_path / "vla" / "config.json").read_text())["input_features"]
    assert {key: value["shape"] for key, value in inputs.items()} == {
        "observation.state": [44],
        "observation.images.ego_view": [3, 256, 256],
    }
    assert digests(datasets / name) == before


def test_every_fault_of_an_old_dataset_is_named(datasets, tmp_path, capsys):
    assert qoil("check", "smoke", f"--demos.path={datasets / 'gr1-v20'}", out=tmp_path) == 2
    said = capsys.readouterr().out
    assert all(cause in said for cause in ("format is v2.0", "egoview is declared, but has no video", "no frame_index"))


def test_chosen_episodes_alone_give_frames_statistics_and_chunks(datasets):
    demos = Demos(datasets / "gr1-v30", DemoSettings(episodes=(1, 4)))
    stock = LeRobotDataset("local/gr1", datasets / "gr1-v30", episodes=[1, 4], video_backend="pyav", return_uint8=True)
    actions = torch.tensor(stock.hf_dataset.data["action"].to_pylist())
    assert torch.equal(demos.action, actions)
    torch.testing.assert_close(demos.statistics()["action"]["mean"], actions.mean(0))
    boundary = demos.episodes[1].start
    for frame in (0, boundary - 1, boundary, len(demos) - 1):
        assert torch.equal(
            demos.images(range(frame, frame + 1))["ego_view"][0], stock[frame]["observation.images.ego_view"]
        )
    chunk, padding = demos.chunks(torch.tensor([boundary - 2]), 4)
    assert torch.equal(chunk[0], actions[[boundary - 2, *[boundary - 1] * 3]])
    assert padding.tolist() == [[False, False, True, True]]


def test_columns_join_and_a_joint_that_never_moved_is_not_blown_up(datasets):
    demos = Demos(datasets / "gr1-v30", DemoSettings(state=("observation.state", "next.reward")))
    assert (demos.state.shape[1], demos.layout.state[-1]) == (45, "next.reward.0")
    statistics, still = demos.statistics()["action"], demos.action.std(0) == 0
    assert still.any() and (statistics["std"][still] == 1).all() and (statistics["q99"] > statistics["q01"]).all()


def test_every_mismatch_and_nan_is_listed_at_once(copy):
    table = pq.read_table(copy / DATA)
    actions = table["action"].to_pylist()
    actions[-1][0] = np.nan
    pq.write_table(table.set_column(table.column_names.index("action"), "action", pa.array(actions)), copy / DATA)
    with pytest.raises(UserError) as error:
        Demos(copy, DemoSettings(cameras=("ego_view", "wirst"), state=("joints",), episodes=(4, 9)))
    for cause in (
        "['ego_view', 'wirst'], but its colour cameras are ['ego_view']",
        "'observation.state'",
        "episodes 0 to 4",
        "episodes [4]",
    ):
        assert cause in str(error.value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / DATA).write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (lambda root: (root / DATA).write_bytes((root / DATA).read_bytes()[:-100]), "before it is finalised"),
        (lambda root: pq.write_table(pq.read_table(root / DATA)[:-5], root / DATA), "Episode 4 is incomplete"),
        (lambda root: (root / "meta/tasks.parquet").unlink(), "tasks.parquet is missing"),
        (lambda root: shutil.rmtree(root / "videos"), "has no video"),
    ],
)
def test_damage_is_named(copy, spoil, message):
    spoil(copy)
    with pytest.raises(UserError, match=message):
        Demos(copy, DemoSettings())
