"""Every command, and the deployment API, on a usual run and on one ten times its size. There is no peer.

The runs have three 640x640 cameras and the shrunken model, so that the time goes on data and not on the VLA.
They are made large by repeating real episodes.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from qoil.pipeline.deploy import Policy
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.history import LEARNER, LEARNER_VERSION
from qoil.weights import read_tensors, write_tensors
from tests.pipeline.fake_hub import REPO, FakeHub

SIZES = {"usual": (25, 200), "large": (250, 2000)}  # demos, online episodes
DEMO_STEPS, SUCCESS_EVERY = 8, 20
RECIPE = """
extends: smoke
robot: {cameras: [robot0_eye_in_hand, agentview, frontview], image_size: 640}
operator: {delta: 1}
online: {steps: 1}
evaluate: {trials: 1}
compare: {methods: [qoil], seeds: [0], every: 1, trials: 1}
"""


def command(name: str, recipe: Path, *more: str, **environment: str) -> dict[str, float]:
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "qoil", name, recipe, *more]
    process = subprocess.Popen(arguments, stdout=sys.stderr, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{name}` failed.")
    return {"seconds": round(time.perf_counter() - start, 1), "memory_gb": round(usage.ru_maxrss / 1e6, 2)}


def short_success(episode: Episode) -> Episode:
    columns = {
        field.name: getattr(episode, field.name) for field in fields(episode) if field.name not in ("outcome", "frames")
    }
    cut = {name: column[: DEMO_STEPS + len(column) - len(episode)] for name, column in columns.items()}
    frames = {camera: own[: DEMO_STEPS + 1] for camera, own in episode.frames.items()}
    return replace(episode, outcome="success", frames=frames, **cut)


def lengthen(run: Path, count: int) -> None:
    """As if the run's one episode had happened `count` times, now and then as a short success."""
    store = EpisodeStore(run / "episodes")
    episode = store.read(0)
    store.write(1, replace(episode, outcome="timeout"))
    store.write(2, short_success(episode))
    for index in range(1, count):
        if index > 2:
            store.path(index).hardlink_to(store.path(1 + (index % SUCCESS_EVERY == 0)))
        (run / "features" / store.path(index).name).hardlink_to(run / "features" / store.path(0).name)
    state, _ = read_tensors(run / "residual" / LEARNER, LEARNER_VERSION)
    write_tensors(run / "residual" / LEARNER, state, LEARNER_VERSION, episodes=count)


def deployment(run: Path) -> dict[str, float]:
    start = time.perf_counter()
    policy = Policy(run)
    loaded = time.perf_counter()
    frames = {name: np.zeros((*size, 3), np.uint8) for name, size in policy.layout.cameras.items()}
    for _ in range(80):
        policy.select_action(frames | dict.fromkeys(policy.layout.state, 0.0))
    return {
        "load_seconds": round(loaded - start, 2),
        "ms_per_step": round((time.perf_counter() - loaded) / 80 * 1000, 2),
    }


def measure(recipe: Path, run: Path, demo: Episode, demos: int, episodes: int) -> dict[str, dict[str, float]]:
    options = (f"--out={run}", f"--demos.count={demos}")
    run.mkdir()
    for index in range(demos):
        EpisodeStore(run / "recordings").write(index, demo)
    (run / "recipe.yaml").write_text(f"{RECIPE}out: {run}\nversion: 1\n")
    times = {name: command(name, recipe, *options) for name in ("collect", "finetune", "online")}
    lengthen(run, episodes)
    times["resume"] = command("online", recipe, *options)
    for name in ("check", "evaluate", "export", "fit-pam", "rollback", "compare"):
        times[name] = command(name, recipe, *options)
    with FakeHub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        on_loopback = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hf_notARealToken", "HF_HUB_DISABLE_XET": "1"}
        times["push"] = command("push", recipe, *options, f"--repo={REPO}", "--with-vla", **on_loopback)
        hub.shutdown()
    times["correct"] = command("correct", recipe, *options, "--episode=-1", "--outcome=failure")
    return times | {"deploy": deployment(run)}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (recipe := Path(scratch, "recipe.yaml")).write_text(RECIPE)
        command("collect", recipe, f"--out={scratch}/first", "--demos.count=1")
        demo = short_success(EpisodeStore(Path(scratch, "first", "recordings")).read(0))
        print(json.dumps({name: measure(recipe, Path(scratch, name), demo, *size) for name, size in SIZES.items()}))


if __name__ == "__main__":
    main()
