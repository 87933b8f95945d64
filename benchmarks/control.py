"""How late the control loop runs at 30 Hz, with the real small VLA and the real learner at work.

The devices are synthetic: three 640x480 cameras and 14 joints, on two serial buses that take time to read and to
write. Everything above them is `qoil-pipeline online`.
"""

import argparse
import json
import random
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

from benchmarks.common import JOINTS
from qoil.common.errors import OperatorQuit
from qoil.pipeline.commands.collect import collect
from qoil.pipeline.commands.finetune import finetune
from qoil.pipeline.commands.online import online
from qoil.pipeline.console.page import Page
from qoil.pipeline.console.server import serve
from qoil.pipeline.control.clock import WallClock
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.stats import spans
from qoil.pipeline.operator.phases import Event, Phase, Status
from qoil.pipeline.recipe.load import validate
from qoil.pipeline.run.folder import RunFolder
from qoil.residual.files import training_behind

FPS = 30
TAKEOVER_EVERY = 200  # ticks
SIZE = [480, 640]  # of its frames
READ_SECONDS, WRITE_SECONDS = 0.003, 0.001  # for both arms. A sync read of six servos takes about 1.5 ms at 1 Mbaud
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
        SCRIPT.wait_on_bus(READ_SECONDS)
        return dict.fromkeys(JOINTS, 20 * np.sin(time.monotonic()))


class SyntheticArms(_Device):
    def __init__(self, config: object) -> None:
        super().__init__(config)
        self.observation_features = self.action_features | dict.fromkeys(CAMERAS, (*SIZE, 3))
        self._joints, self._frames = dict.fromkeys(JOINTS, 0.0), count()
        draws = np.random.default_rng(0)
        scene = cv2.resize(draws.integers(256, size=(90, 80, 3), dtype=np.uint8), (640, 720))
        # With a sensor's noise, which is what makes frames large and slow to compress.
        self._scenes = [(scene + draws.normal(0, 6, scene.shape)).clip(0, 255).astype(np.uint8) for _ in range(7)]

    def get_observation(self) -> dict[str, object]:
        SCRIPT.wait_on_bus(READ_SECONDS)
        top = next(self._frames) % 240
        return {**self._joints, **dict.fromkeys(CAMERAS, self._scenes[top % 7][top : top + 480])}

    def send_action(self, action: dict[str, float]) -> dict[str, float]:
        SCRIPT.wait_on_bus(WRITE_SECONDS)
        self._joints = action
        SCRIPT.commanded()
        return action


class Script:
    """The operator's panel, and the stopwatch."""

    def __init__(self) -> None:
        self.restart([])

    def restart(self, lengths: list[int]) -> None:
        self.lengths, self.status, self.step, self.due = lengths, Status(Phase.HELD), 0, 0.0
        self.ended_at = self.on_bus = 0.0
        self.press_at: float | None = None
        self.waits: list[float] = []  # from each verdict until the operator can go on
        self.late: list[float] = []  # less the time on the bus
        self.commands: list[float] = []  # when each reached the arms
        self.presses: list[float] = []  # when the pedal went down
        self.memory: list[float] = []

    def events(self) -> list[Event]:
        if self.status.phase in (Phase.HELD, Phase.WAITING):
            self.step = 0
            return [Event("go" if len(self.memory) < len(self.lengths) or self.status.asking else "quit")]
        if self.status.phase == Phase.HOMING:
            return []
        self.step += 1
        length = self.lengths[len(self.memory)]
        if self.step == length:
            self.memory.append(psutil.Process().memory_full_info().uss / 1e6)
            self.status, self.ended_at = Status(Phase.HOMING), time.monotonic()
            return [Event("success")]
        if self.step % TAKEOVER_EVERY == TAKEOVER_EVERY // 2:  # a foot does not keep time with the loop
            self.press_at = time.monotonic() + random.uniform(1, 2) / FPS
        if self.press_at and time.monotonic() >= self.press_at:
            self.presses.append(self.press_at)
            self.press_at = None
            return [Event("take_over")]
        return [Event("hand_back")] if self.step % TAKEOVER_EVERY == 3 * TAKEOVER_EVERY // 4 else []

    def wait_on_bus(self, seconds: float) -> None:
        time.sleep(seconds)
        self.on_bus += seconds

    def show(self, status: Status) -> None:
        self.status = status
        if self.ended_at and status.phase == Phase.HELD:
            self.waits.append(time.monotonic() - self.ended_at)
            self.ended_at = 0.0

    def commanded(self) -> None:
        if self.status.phase in (Phase.POLICY, Phase.OPERATOR):
            self.commands.append(time.monotonic())
            self.late.append(1000 * (time.monotonic() - self.due - self.on_bus))

    def close(self) -> None:
        pass


class TimedClock(WallClock):
    def tick(self) -> float:
        SCRIPT.due, SCRIPT.on_bus = self._due, 0.0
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
        "vla": {"trusted": True},  # it is all but untrained
        "finetune": {"steps": 2},
        "online": {"steps": 10**9, "demo_updates": 10, "hands_off_every": 0, "q_ramp_episodes": 1},
    }
    return RunFolder(validate(recipe, "benchmark"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of motion")
    parser.add_argument("--episode-seconds", type=int, default=15, help="the learner works from the second on")
    parser.add_argument("--short-episodes", type=int, default=200, help="more, of 4 steps each, to watch memory")
    parser.add_argument("--browser", action="store_true", help="with the console open in Chromium on this machine")
    options = parser.parse_args()
    long_episodes = options.seconds // options.episode_seconds
    with ExitStack() as stack:
        run, subscribers = make_run(Path(stack.enter_context(tempfile.TemporaryDirectory()))), []
        stack.enter_context(
            patch(
                "qoil.pipeline.station._panels",
                lambda operator, remote, state, stack: [state, SCRIPT, *filter(None, [remote])],
            )
        )
        stack.enter_context(patch("qoil.pipeline.station.WallClock", TimedClock))
        SCRIPT.restart([90])
        collect(run)
        finetune(run)
        if options.browser:
            subscribers += (page := Page(run)).subscribers
            command = [sys.executable, "-c", BROWSER, stack.enter_context(serve(page))]
            browser = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert browser.stdout and browser.stdout.readline()
        SCRIPT.restart([options.episode_seconds * FPS] * long_episodes + [4] * options.short_episodes)
        with suppress(OperatorQuit):
            online(run, subscribers)
        episodes = list(EpisodeStore(run.episodes))
        takeovers = spans(np.concatenate([each.taken_over for each in episodes]))
        delays = [SCRIPT.commands[own.start] - press for own, press in zip(takeovers, SCRIPT.presses, strict=True)]
        lags = np.concatenate([each.lag for each in episodes[:long_episodes]])
        late, memory = SCRIPT.late[: sum(map(len, episodes[:long_episodes]))], SCRIPT.memory[long_episodes:]
        result = {
            "p99_late_ms": np.percentile(late, 99),
            "median_late_ms": np.median(late),
            "max_late_ms": max(late),
            "ticks": len(late),
            "longest_wait_after_an_episode_s": max(SCRIPT.waits),
            "episode_mb_a_minute": EpisodeStore(run.episodes).path(0).stat().st_size
            / 1e6
            * 60
            / options.episode_seconds,
            "longest_takeover_delay_ms": 1000 * max(delays),
            "median_plan_lag_ticks": np.median(lags),
            "longest_plan_lag_ticks": lags.max(),
            "learner_updates": training_behind(run.residual)["updates"],
            "episodes": len(episodes),
            "memory_mb_first_tenth": np.median(memory[: len(memory) // 10 + 1] or 0),
            "memory_mb_last_tenth": np.median(memory[-len(memory) // 10 :] or 0),
        }
    print(json.dumps({name: round(float(value), 2) for name, value in result.items()}))


if __name__ == "__main__":
    main()
