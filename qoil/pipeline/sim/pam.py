"""PAM, the simulated operator: it takes over when progress has stalled, and corrects imperfectly."""

import math
from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.gates import PROGRESS_DISCOUNT, gate_signal
from qoil.pipeline.interfaces import Decision, Observation, Outcome, Role
from qoil.pipeline.noise import SmoothNoise
from qoil.pipeline.phases import Event, Phase, Status
from qoil.pipeline.recipe.sim import PamSettings


class Scored(Protocol):
    """A simulated task, as `sim.task.Task` describes it."""

    @property
    def stages(self) -> tuple[str, ...]: ...

    def stage(self) -> int: ...

    def expert(self) -> NDArray: ...

    def steps_to_go(self) -> float: ...


class Expert(Protocol):
    def progress(self, observation: Observation | None) -> float:
        """V*. Called once on every step, before `action`."""

    def action(self) -> NDArray: ...


class Script:
    def __init__(self, task: Scored) -> None:
        self._task = task

    def progress(self, observation: Observation | None) -> float:
        return PROGRESS_DISCOUNT ** self._task.steps_to_go()

    def action(self) -> NDArray:
        return self._task.expert()


class Pam:
    def __init__(self, task: Scored, action_size: int, settings: PamSettings, expert: Expert | None = None) -> None:
        self._task, self._size, self._settings = task, action_size, settings
        self._expert = expert or Script(task)

    def begin(self, seed: int, role: Role) -> None:
        self._random = np.random.default_rng(seed)
        self._role = role
        noise = self._settings.demo_noise if role == "demonstrate" else self._settings.noise
        self._tremor = SmoothNoise(np.full(self._size, noise), self._settings.noise_memory, seed + 1)
        self._watched: deque[float] = deque(maxlen=self._settings.window + 1)
        self._steps_left = math.inf if role == "demonstrate" else 0

    def decide(self, observation: Observation | None = None) -> Decision:
        progress = math.nan if self._role == "watch" else self._expert.progress(observation)
        if self._role == "assist" and not self._steps_left and self._steps_in(progress):
            self._steps_left = self._takeover_length()
            self._watched.clear()
        in_control = self._steps_left > 0
        action = np.zeros(self._size, np.float32)
        if in_control:
            self._steps_left -= 1
            action[:] = self._expert.action() + self._tremor.sample()
        stage = self._task.stage()
        outcome: Outcome | None = "success" if stage == len(self._task.stages) else None
        return Decision(np.full(action.shape, in_control), action, stage, outcome, progress=progress)

    def _steps_in(self, progress: float) -> bool:
        self._watched.append(progress)
        settings = self._settings
        alarmed = gate_signal(settings.gate, np.array(self._watched), settings.window)[-1] < settings.delta
        return self._random.random() < (settings.alpha if alarmed else settings.beta)

    def _takeover_length(self) -> float:
        if self._random.random() < self._settings.to_the_end:
            return math.inf
        return int(self._random.integers(*self._settings.takeover_steps, endpoint=True))


class Referee:
    """A panel that marks the stages for a person in simulation."""

    def __init__(self, task: Scored) -> None:
        self._task, self._status = task, Status(Phase.HELD)

    def events(self) -> list[Event]:
        stage = self._task.stage() if self._status.phase in (Phase.POLICY, Phase.OPERATOR) else 0
        return [Event("stage", stage=stage)] if stage > self._status.stage else []

    def show(self, status: Status) -> None:
        self._status = status
