"""Datasets and checkpoints as they come from LeRobot's tools, old and new, and from editing by hand."""

import json
import re
import shlex
import shutil
from fractions import Fraction
from importlib.util import find_spec

import av
import numpy as np
import pandas as pd
import pytest
import torch
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.factory import make_pre_post_processors
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
from safetensors.torch import load_file, save_file

from qoil.common.errors import UserError
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.run.artifacts import open_base, open_demos
from qoil.pipeline.run.folder import RunFolder
from qoil.vla.data.demos import Demos
from qoil.vla.settings import DemoSettings
from tests.helpers import qoil, smoke_folder

JOINTS = [
    f"{name}.pos" for name in ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
]
TOP = "observation.images.top"
FLAG = {"dtype": "bool", "shape": (1,), "names": None}


def sweep(episode, step):
    return np.float32([-20, 30, 50, 10, 0, 30] + 5 * np.sin(step / 4 + episode + np.arange(6)))


def numbered(number):
    return np.tile(np.uint8(255 * (number >> np.arange(16) & 1)).repeat(4)[None, :, None], (64, 1, 3))


def record(
    root, cameras=(TOP,), kind="image", names=JOINTS, tasks=("stack",) * 3, steps=12, fps=30, pose=sweep, **extra
):
    """Written by LeRobot. Each `extra` is a column's key, its feature, and a function of the episode and step."""
    features = {key: {"dtype": "float32", "shape": (6,), "names": names} for key in ("observation.state", "action")}
    features |= {
        key: {"dtype": kind, "shape": (64, 64, 3), "names": ["height", "width", "channels"]} for key in cameras
    }
    features |= {key: feature for key, feature, _ in extra.values()}
    encoder = RGBEncoderConfig(vcodec="h264", preset="ultrafast")
    dataset = LeRobotDataset.create("local/made", fps, features, root, video_backend="pyav", rgb_encoder=encoder)
    for episode, task in enumerate(tasks):
        for step in range(steps):
            frame = {key: numbered(1000 * index + 100 * episode + step) for index, key in enumerate(cameras)}
            frame |= {key: value(episode, step) for key, _, value in extra.values()}
            values = {"observation.state": pose(episode, step), "action": pose(episode, step + 1)}
            dataset.add_frame(frame | values | {"task": task})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def suggestion(message):
    """The first setting that a message offers."""
    return shlex.split(re.search(r"--[\w.]+=('.*?'|\w+)", str(message))[0])[0]


def demos_with(root, *overrides):
    return open_demos(RunFolder(load_recipe("smoke", [f"--demos.path={root}", *overrides])))


@pytest.mark.parametrize(
    ("made", "chosen"),
    [
        ({"kind": "video", "fps": 25, "cameras": ("observation.image",)}, {}),
        (
            {"kind": "video", "cameras": (TOP, "observation.images.cam.left")},
            {"episodes": (2, 0), "cameras": ("cam.left",)},
        ),
        ({"tasks": ("wipe", "stack", "wipe"), "names": None, "fps": 7}, {"episodes": (1, 2)}),
    ],
)
def test_frames_targets_and_words_are_lerobots_whatever_lies_beside_them(tmp_path, made, chosen):
    root = record(tmp_path / "demos", **made)
    ahead = {"action": [step / made.get("fps", 30) for step in range(5)]}
    episodes = sorted(chosen["episodes"]) if "episodes" in chosen else None
    stock = LeRobotDataset(
        "local/made", root, episodes, delta_timestamps=ahead, video_backend="pyav", return_uint8=True
    )
    rows = [stock[index] for index in range(len(stock))]
    for path in list(root.rglob("file-000.*")):
        shutil.copy(path, path.with_stem("file-000 (copy)"))
        path.with_name(f"._{path.name}").write_bytes(b"left by macOS")
    demos = Demos(root, DemoSettings(**chosen))
    actions, padding = demos.chunks(torch.arange(len(demos)), 5)
    assert actions.equal(torch.stack([row["action"] for row in rows]))
    assert padding.equal(torch.stack([row["action_is_pad"] for row in rows]))
    assert demos.instructions == [row["task"] for row in rows]
    for name, frames in demos.scattered_images(range(len(demos))).items():
        theirs = torch.stack([row[name if name in row else f"observation.images.{name}"] for row in rows])
        assert frames.equal(theirs if theirs.dtype == torch.uint8 else (255 * theirs).round().byte())


def test_a_fractional_rate_pairs_each_row_with_its_own_frame(tmp_path):
    root, rate, steps = record(tmp_path / "demos", kind="video", tasks=["stack"], steps=2), Fraction(30000, 1001), 1200
    with av.open(str(next(root.rglob("*.mp4"))), "w") as file:
        stream = file.add_stream("libx264", rate, {"g": "10", "preset": "ultrafast"}, width=64, height=64)
        for step in range(steps):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(step), "rgb24")))
        file.mux(stream.encode())
    data, episodes = next(root.glob("data/*/*")), next(root.glob("meta/episodes/*/*"))
    pd.read_parquet(data).iloc[[0] * steps].assign(frame_index=range(steps)).to_parquet(data, index=False)
    ends = {"length": steps, f"videos/{TOP}/to_timestamp": float(steps / rate)}
    pd.read_parquet(episodes).assign(**ends).to_parquet(episodes)
    edit(root / "meta/info.json", lambda info: info | {"fps": float(rate)})
    shown = Demos(root, DemoSettings()).images(range(0, steps, 50))["top"][:, 0, 32, 2::4] > 127
    assert (shown.numpy() @ (1 << np.arange(16))).tolist() == list(range(0, steps, 50))


def test_an_episode_with_more_rows_than_frames_is_named_and_can_be_left_out(tmp_path):
    root = record(tmp_path / "demos", kind="video")
    table = pd.read_parquet(path := next(root.glob("meta/episodes/*/*")))
    table.loc[0, f"videos/{TOP}/to_timestamp"] -= 2 / 30
    table.to_parquet(path)
    with pytest.raises(UserError, match=r"Episode 0 has more rows than .* demos\.episodes"):
        demos_with(root)
    assert len(demos_with(root, "--demos.episodes=[1, 2]").episodes) == 2


@pytest.mark.parametrize(
    "rewrite", [pd.DataFrame.sort_index, pd.DataFrame.reset_index, lambda own: own.rename_axis(None)]
)
def test_the_words_are_found_however_their_table_is_laid_out(tmp_path, rewrite):
    root = record(tmp_path / "demos", tasks=("wipe", "stack", "pour"), steps=2)
    rewrite(pd.read_parquet(root / "meta/tasks.parquet")).to_parquet(root / "meta/tasks.parquet")
    assert demos_with(root).instructions[::2] == ["wipe", "stack", "pour"]


@pytest.mark.parametrize("kind", ["image", "video"])
def test_depth_is_left_out_with_a_note(tmp_path, kind):
    feature = {
        "dtype": kind,
        "shape": (64, 64, 1),
        "names": ["height", "width", "channels"],
        "info": {"is_depth_map": True},
    }
    depth = f"{TOP}_depth", feature, lambda episode, step: np.full((64, 64, 1), 800, np.uint16)
    demos = demos_with(record(tmp_path / "demos", kind=kind, tasks=["stack"], depth=depth))
    assert list(demos.layout.cameras) == ["top"] and "top_depth" in demos.notes[0]


def test_failures_are_left_out_and_if_all_failed_the_advice_works(tmp_path):
    root = record(tmp_path / "demos", verdict=("next.success", FLAG, lambda episode, step: np.array([episode == 1])))
    demos = demos_with(root)
    assert len(demos.episodes) == 1 and demos.state[0].tolist() == sweep(1, 0).tolist() and "[0, 2]" in demos.notes[0]
    with pytest.raises(UserError, match="marks no episode") as error:
        demos_with(root, "--demos.episodes=[0, 2]")
    assert len(demos_with(root, "--demos.episodes=[0, 2]", suggestion(error.value)).episodes) == 2


def test_an_idle_start_is_named_despite_sensor_noise_and_the_advice_trims_it(tmp_path):
    random = np.random.default_rng(0)

    def pose(episode, step):
        return sweep(0, max(step - 20 * episode, 0)) + np.float32(random.normal(0, 0.02, 6))

    root = record(tmp_path / "demos", tasks=["stack"] * 2, steps=30, fps=10, pose=pose)
    (note,) = demos_with(root).notes
    trimmed = demos_with(root, suggestion(note))
    assert "episodes [1]" in note and [*map(len, trimmed.episodes)] == [30, 12] and not trimmed.notes
    assert trimmed.images(trimmed.episodes[1][:1])["top"][0].equal(torch.tensor(numbered(118)).permute(2, 0, 1))


def test_several_datasets_join_with_their_joints_matched_by_name(tmp_path):
    first = record(tmp_path / "first", tasks=["stack"])
    second = record(tmp_path / "second", names=JOINTS[::-1], tasks=["stack"], pose=lambda *at: sweep(*at)[::-1].copy())
    demos = demos_with(f"[{first}, {second}]")
    assert demos.action[:12].equal(demos.action[12:]) and demos.images(range(12, 14))["top"].equal(
        demos.images(range(2))["top"]
    )
    with pytest.raises(UserError, match=r"rates .* 30 in the first dataset, 10 in"):
        demos_with(f"[{first}, {record(tmp_path / 'slow', fps=10, tasks=['stack'])}]")


def test_an_old_dataset_with_a_deleted_episode_and_no_statistics_reads_as_the_new_one(datasets, tmp_path):
    root = shutil.copytree(datasets / "gr1-v21", tmp_path / "demos", copy_function=shutil.copyfile)
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)
    for path in (*root.rglob("episode_000002.*"), root / "meta/episodes_stats.jsonl"):
        path.unlink()
    lines = (root / "meta/episodes.jsonl").read_text().splitlines()
    (root / "meta/episodes.jsonl").write_text("\n".join(lines[:2] + lines[3:]))
    edit(root / "meta/info.json", lambda info: info | {"total_episodes": 4})
    old, new = demos_with(root), demos_with(datasets / "gr1-v30", "--demos.episodes=[0, 1, 3, 4]")
    assert old.action.equal(new.action) and old.instructions == new.instructions
    assert old.scattered_images(old.spread(5))["ego_view"].equal(new.scattered_images(new.spread(5))["ego_view"])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Demos from two cameras, and a VLA for them."""
    folder = tmp_path_factory.mktemp("made")
    record(folder / "demos", (TOP, "observation.images.wrist"))
    options = (f"--demos.path={folder / 'demos'}", "--finetune={steps: 1, relative_actions: false}")
    assert qoil("finetune", "smoke", *options, out=folder / "run") == 0
    return folder


@pytest.fixture
def vla(made, tmp_path):
    return shutil.copytree(made / "run" / "vla", tmp_path / "vla")


def opened(made, vla, *overrides):
    run = smoke_folder(vla.parent / "run", f"--demos.path={made / 'demos'}", f"--vla.finetuned={vla}", *overrides)
    return open_base(run, open_demos(run).layout, "stack")


def test_a_checkpoint_trained_on_two_of_its_three_cameras_plans_as_in_lerobot(made, vla):
    spare = {"observation.images.camera3": {"type": "VISUAL", "shape": [3, 64, 64]}}
    edit(vla / "config.json", lambda config: config | {"input_features": config["input_features"] | spare})
    demos, stock = demos_with(made / "demos"), SmolVLAPolicy.from_pretrained(vla).float()
    plan, _ = opened(made, vla).plan(demos.images(range(1)), demos.state[:1], seed=3)
    preprocess, postprocess = make_pre_post_processors(stock.config, str(vla))
    batch = preprocess(LeRobotDataset("local/made", made / "demos")[0])
    torch.manual_seed(3)
    torch.testing.assert_close(plan, postprocess(stock.predict_action_chunk(batch)), atol=1e-3, rtol=0)


def test_a_vla_whose_statistics_are_under_other_keys_is_refused_unless_it_is_trusted(made, vla):
    for path in vla.glob("policy_*normalizer*.safetensors"):
        save_file({f"so100.buffer.{key}": value.clone() for key, value in load_file(path).items()}, path)
    with pytest.raises(UserError, match="far from the demos' actions: for elbow_flex") as error:
        opened(made, vla)
    assert opened(made, vla, suggestion(error.value)).chunk_size == 16


def test_a_checkpoint_from_before_processors_is_named_and_can_be_fine_tuned_from(made, vla, tmp_path):
    for path in list(vla.glob("policy_p*processor*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    weights = {name: tensor.clone() for name, tensor in load_file(vla / "model.safetensors").items()}
    save_file(weights | {"normalize_inputs.buffer_observation_state.mean": torch.ones(6)}, vla / "model.safetensors")
    with pytest.raises(UserError, match="before LeRobot") as error:
        opened(made, vla)
    assert find_spec(re.search(r"python -m (\S+)", str(error.value))[1])
    options = (f"--demos.path={made / 'demos'}", f"--vla.pretrained={vla}", "--finetune.steps=1")
    assert qoil("finetune", "smoke", *options, out=tmp_path / "again") == 0
