"""LeRobot's envs, on the real simulators."""

import json
import sys
from contextlib import closing
from dataclasses import replace
from statistics import median

import gymnasium
import numpy as np
import pytest
from lerobot.envs import make_env_config, make_task_env
from lerobot.scripts import lerobot_eval

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.common.seeds import derive_seed
from qoil.pipeline.console.page import Message, Page
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.policy import Idle
from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.episode.frames import Footage
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.envs.meta_world import MetaWorld
from qoil.pipeline.station import open_station
from tests.helpers import QUICK, documented_command, made_up_episode, qoil

TINY_ACT = (
    "--vla.policy=act",
    "--vla.options={chunk_size: 16, n_action_steps: 4, dim_model: 32, dim_feedforward: 32, n_encoder_layers: 1, "
    "use_vae: false, pretrained_backbone_weights: null}",
    "--finetune={steps: 1, batch_size: 2}",
)


def test_meta_world_runs_end_to_end_within_twice_its_demos_time(tmp_path):
    task = "--robot.env.task=drawer-open-v3"
    assert qoil("run", "metaworld", task, *QUICK, "--demos.count=3", out=tmp_path) == 0
    demos = [len(episode) for episode in EpisodeStore(tmp_path / "recordings") if episode.succeeded]
    (trial,) = EpisodeStore(next(tmp_path.glob("trials/base-*")))
    assert (trial.outcome, len(trial)) == ("timeout", 2 * median(demos))
    assert trial.state.shape[1] == 4, "from cameras, the state is the hand's alone"
    assert "drawer" in json.loads((tmp_path / "residual" / "residual.json").read_text())["instruction"]


def test_meta_world_repeats_from_its_seed_and_follows_lerobots_own_env():
    with closing(MetaWorld(load_recipe("metaworld-state").robot)) as robot:

        def play(seed):
            robot.reset(seed)
            steps = []
            while not robot.task.stage():
                steps.append((robot.send(robot.task.expert()), robot.observe().state))
            return steps

        first, other, again = play(1), play(2), play(1)
    np.testing.assert_equal(first, again)
    assert first[0][1][-3:].all() and (first[0][1][-3:] != other[0][1][-3:]).all(), "the goal is shown, and moves"

    with closing(make_task_env(make_env_config("metaworld", task="pick-place-v3"))) as stock:
        stock._envs[0]._ensure_env()
        stock._envs[0]._env.render = lambda: np.zeros((480, 480, 3), np.uint8)  # which takes 100 ms
        stock.reset(seed=1)
        for action, state in first:
            seen, *_, info = stock.step(action[None])
            np.testing.assert_allclose(seen["observation.state"][0], state[:4], atol=1e-5)
    assert info["is_success"][0]


def test_collect_soon_says_when_the_operator_cannot_do_the_task(tmp_path, capsys):
    assert qoil("collect", "metaworld-state", "--robot.max_steps=5", out=tmp_path) == 2
    assert "The operator cannot do this task" in capsys.readouterr().err


def write_demos(folder, spec, names, start):
    """One short demo near the pose `start`, with a dataset's own names."""
    episode = made_up_episode(steps=20)
    path = (start + np.linspace(0, 0.05, 21)[:, None] * spec.reach).astype(np.float32)
    frames = {name: Footage.of([np.zeros((*size, 3), np.uint8)] * 21) for name, size in spec.layout.cameras.items()}
    layout = Layout(names, names, spec.layout.cameras, spec.layout.fps)
    write_dataset([replace(episode, state=path, action=path[1:], frames=frames)], layout, spec.instruction, folder)


@pytest.mark.parametrize(("name", "steps"), [("pusht", 30), ("aloha", 6)])
def test_an_env_runs_end_to_end_with_a_trained_policy_as_its_operator(tmp_path, monkeypatch, name, steps):
    short = f"--robot.env.episode_length={steps}"
    recipe = load_recipe(name, [short])
    spec = robot_spec(recipe)
    with closing(make_task_env(make_env_config(name, task=recipe.robot.env.get("task", "PushT-v0")))) as stock:
        seed = derive_seed(derive_seed(0, "online", 0), "robot") % 2**32
        start = stock.reset(seed=seed)[0]["observation.state"][0]
    write_demos(tmp_path / "demos", spec, tuple(f"motor_{index}" for index in range(len(start))), start)
    demos = f"--demos.path={tmp_path / 'demos'}"
    assert qoil("finetune", name, demos, *TINY_ACT, out=tmp_path / "teacher") == 0

    operator = (
        f"--operator={{type: pam, expert: {tmp_path / 'teacher'}, window: 2, delta: 1, alpha: 1, reaction_steps: 0}}"
    )
    assert qoil("run", name, short, demos, operator, *QUICK, out=tmp_path / "run") == 0
    episode = EpisodeStore(tmp_path / "run" / "episodes").read(0)
    assert (episode.outcome, len(episode)) == ("timeout", steps)
    assert episode.taken_over.tolist()[:3] == [False, False, True]
    np.testing.assert_array_equal(episode.state[0], start)
    np.testing.assert_array_equal(episode.command[0], start)

    policy = Policy(tmp_path / "run")
    frames = {camera: next(own.images()) for camera, own in episode.frames.items()}
    action = policy.select_action(dict(zip(policy.layout.state, start, strict=True)) | frames)
    np.testing.assert_allclose(list(action.values()), start, atol=2 * max(spec.reach))

    if name == "pusht":
        words = documented_command("deploy.md", "lerobot-eval", {"policy.path": tmp_path / "run" / "residual"})
        more = ["--eval.n_episodes=1", f"--env.episode_length={steps}", f"--output_dir={tmp_path / 'eval'}"]
        monkeypatch.setattr(sys, "argv", [word for word in words if "n_episodes" not in word] + more)
        lerobot_eval.main()
        assert json.loads((tmp_path / "eval" / "eval_info.json").read_text())["overall"]["n_episodes"] == 1


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [((True, False, True), "success"), ((True, False, False), "failure"), ((False, True, False), "timeout")],
)
def test_a_person_steers_pusht_and_the_env_says_how_it_ends(tmp_path, monkeypatch, ending, outcome):
    step, steps = gymnasium.wrappers.TimeLimit.step, []

    def ends_on_the_third(self, action):
        seen, reward, *_ = step(self, action)
        steps.append(action)
        terminated, truncated, success = ending if len(steps) == 3 else (False, False, False)
        return seen, reward, terminated, truncated, {"is_success": success}

    monkeypatch.setattr(gymnasium.wrappers.TimeLimit, "step", ends_on_the_third)
    run = RunFolder(load_recipe("pusht", [f"--out={tmp_path}"]))
    page, spec = Page(run), robot_spec(run.recipe)
    monkeypatch.setattr("qoil.pipeline.console.page.SILENCE_SECONDS", 1000)
    monkeypatch.setattr(page, "on_step", lambda *step: page.receive(Message(action="go", twist=(1, 0, 0, 0, 0, 0))))
    with open_station(run.recipe, spec, page.subscribers) as station:
        episode = run_episode(station, Idle(spec.limits), "demonstrate", seed=1)
    assert (episode.outcome, len(episode)) == (outcome, 3)
    np.testing.assert_allclose(episode.action - episode.state[0], [[0, -12], [0, -24], [0, -36]], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("bag-so101", "--robot.driver={type: sim, env: {type: pusht}}", "type: env"),
        ("metaworld", "--robot.env.task=hamer-v3", "Did you mean 'hammer-v3'"),
        ("pusht", "--operator={type: pam}", "no script"),
        ("pusht", "--robot.env.type=pusth", "Did you mean 'pusht'"),
        ("pusht", "--robot.env.task=Nope-v0", "Nope"),
        ("pusht", "--robot.image_size=32", "only to Meta-World"),
        ("aloha", "--robot.range=null", "starts outside its own range"),
    ],
)
def test_a_mistake_is_named(name, override, message):
    joints = ["--robot.joints={}"] if name == "bag-so101" else []
    with pytest.raises(UserError, match=message):
        robot_spec(load_recipe(name, [override, *joints]))
