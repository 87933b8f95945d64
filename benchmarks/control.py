"""How late the control loop runs at 30 Hz, with the real small VLA and the real learner at work.

The devices are synthetic: three 640x480 cameras and 14 joints. Everything above them is `qoil-pipeline online`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import psutil
from lerobot.robots import RobotConfig
from lerobot.teleoperators import TeleoperatorConfig

from qoil.errors import OperatorQuit
from qoil.pipeline.clock import WallClock
from qoil.pipeline.console.page import Page
from qoil.pipeline.console.server import serve
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.phases import Event, Phase, Status
from qoil.pipeline.recipe.load import validate
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.stages.collect import collect
from qoil.pipeline.stages.finetune import finetune
from qoil.pipeline.stages.online import online
from qoil.residual.checkpoint import training_behind

FPS = 30
JOINTS = [f"{side}_joint{number}.pos" for side in ("left", "right") for number in range(7)]
CAMERAS = ("top", "left_wrist", "right_wrist")
BROWSER = """
import shutil, sys
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"]).new_page()
    tab.goto(sys.argv[1])
    print(flush=True)
    sys.stdin.read()
"""


@RobotConfig.register_subclass("synthetic")
@dataclass
class SyntheticArmsConfig(RobotConfig):
    pass


@TeleoperatorConfig.register_subclass("synthetic")
@dataclass
class SyntheticLeaderConfig(TeleoperatorConfig):
    pass


class _Device:
    is_calibrated = True

    def __init__(self, config: object) -> None:
        self.config = config
        self.action_features, self.feedback_features = dict.fromkeys(JOINTS, float), dict[str, type]()

    def connect(self, calibrate: bool) -> None:
        pass

    def disconnect(self) -> None:
        pass


class SyntheticLeader(_Device):
    def get_action(self) -> dict[str, float]:
        return dict.fromkeys(JOINTS, 20 * np.sin(time.monotonic()))


class SyntheticArms(_Device):
    def __init__(self, config: object) -> None:
        super().__init__(config)
        self.observation_features = self.action_features | dict.fromkeys(CAMERAS, (480, 640, 3))
        self._joints, self._frames = dict.fromkeys(JOINTS, 0.0), count()
        self._scene = cv2.resize(np.random.default_rng(0).integers(256, size=(90, 80, 3), dtype=np.uint8), (640, 720))

    def get_observation(self) -> dict[str, object]:
        top = next(self._frames) % 240
        return {**self._joints, **dict.fromkeys(CAMERAS, self._scene[top : top + 480])}

    def send_action(self, action: dict[str, float]) -> dict[str, float]:
        self._joints = action
        SCRIPT.commanded()
        return action


class Script:
    """The operator's panel, and the stopwatch."""

    def __init__(self) -> None:
        self.restart([])

    def restart(self, lengths: list[int]) -> None:
        self.lengths, self.status, self.step, self.due = lengths, Status(Phase.HELD), 0, 0.0
        self.late: list[float] = []
        self.takeover_steps: list[int] = []
        self.memory: list[float] = []

    def events(self) -> list[Event]:
        if self.status.phase in (Phase.HELD, Phase.WAITING):
            self.step = 0
            return [Event("go" if len(self.memory) < len(self.lengths) else "quit")]
        if self.status.phase == Phase.HOMING:
            return []
        self.step += 1
        length = self.lengths[len(self.memory)]
        if self.step == length:
            self.memory.append(psutil.Process().memory_full_info().uss / 1e6)
            self.status = Status(Phase.HOMING)
            return [Event("success")]
        if self.step == length // 2:
            self.takeover_steps.append(self.step)
            return [Event("take_over")]
        return [Event("hand_back")] if self.step == 3 * length // 4 else []

    def show(self, status: Status) -> None:
        self.status = status

    def commanded(self) -> None:
        if self.status.phase in (Phase.POLICY, Phase.OPERATOR):
            self.late.append(1000 * (time.monotonic() - self.due))

    def close(self) -> None:
        pass


class TimedClock(WallClock):
    def tick(self) -> float:
        SCRIPT.due = self._due
        return super().tick()


SCRIPT = Script()


def make_run(folder: Path) -> RunFolder:
    joints = {"*": {"range": [-90, 90], "speed": 90, "acceleration": 600, "reach": 5, "noise": 0.3}}
    recipe = {
        "out": folder,
        "instruction": "Wave",
        "robot": {"type": "lerobot", "driver": {"type": "synthetic"}, "fps": FPS, "joints": joints},
        "operator": {"type": "person", "device": {"type": "leader", "driver": {"type": "synthetic"}}},
        "demos": {"count": 1},
        "finetune": {"steps": 2},
        "online": {"steps": 10**9, "critic_warmup": 0},
    }
    return RunFolder(validate(recipe, "benchmark"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="in episodes of 10 s")
    parser.add_argument("--short-episodes", type=int, default=200, help="more, of 4 steps each, to watch memory")
    parser.add_argument("--browser", action="store_true", help="with the console open in Chromium on this machine")
    options = parser.parse_args()
    long_episodes = options.seconds // 10
    with ExitStack() as stack:
        run, page = make_run(Path(stack.enter_context(tempfile.TemporaryDirectory()))), None
        stack.enter_context(patch("qoil.pipeline.station._panels", lambda *unused: [SCRIPT]))
        stack.enter_context(patch("qoil.pipeline.station.WallClock", TimedClock))
        SCRIPT.restart([90])
        collect(run)
        finetune(run)
        if options.browser:
            page = Page()
            command = [sys.executable, "-c", BROWSER, stack.enter_context(serve(page))]
            browser = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert browser.stdout and browser.stdout.readline()
        SCRIPT.restart([10 * FPS] * long_episodes + [4] * options.short_episodes)
        with suppress(OperatorQuit):
            online(run, page)
        episodes = list(EpisodeStore(run.episodes))
        delays = [each.taken_over.argmax() - step for each, step in zip(episodes, SCRIPT.takeover_steps, strict=True)]
        late, memory = SCRIPT.late[: sum(map(len, episodes[:long_episodes]))], SCRIPT.memory[long_episodes:]
        result = {
            "p99_late_ms": np.percentile(late, 99),
            "median_late_ms": np.median(late),
            "max_late_ms": max(late),
            "ticks": len(late),
            "takeover_delay_ticks": max(delays),
            "median_plan_lag_ticks": np.median(np.concatenate([each.lag for each in episodes[:long_episodes]])),
            "learner_updates": training_behind(run.residual)["updates"],
            "episodes": len(episodes),
            "memory_mb_first_tenth": np.median(memory[: len(memory) // 10 + 1] or 0),
            "memory_mb_last_tenth": np.median(memory[-len(memory) // 10 :] or 0),
        }
    print(json.dumps({name: round(float(value), 2) for name, value in result.items()}))


if __name__ == "__main__":
    main()
