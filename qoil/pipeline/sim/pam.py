"""PAM, the simulated operator: it takes over when progress has stalled, and corrects imperfectly."""

import math
from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.interfaces import Decision, Judge, Observation, RobotSpec, Role, Scorer
from qoil.pipeline.operator.gates import gate_signal
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.sim.corrector import Corrector
from qoil.pipeline.sim.scoring import Scored


class Expert(Protocol):
    def progress(self, observation: Observation) -> float | None:
        """V*, or None to leave that to the task. Called once on every step, before `action`."""

    def action(self, observation: Observation, starting: bool) -> NDArray:
        """`starting` is true on the first step of a takeover."""


class Pam:
    def __init__(
        self,
        task: Scored,
        spec: RobotSpec,
        settings: PamSettings,
        expert: Expert | None = None,
        detector: Scorer | None = None,
    ) -> None:
        """Without an `expert`, it follows the task's script. With a `detector`, it takes that one's word on stages."""
        self._detector = detector
        self._task, self._spec, self._settings, self._expert = task, spec, settings, expert

    def begin(self, seed: int, role: Role) -> None:
        self._random = np.random.default_rng(seed)
        self._role = role
        drift = self._settings.demo_noise if role == "demonstrate" else self._settings.noise
        self._corrector = Corrector(self._spec, self._settings, drift, seed + 1, self._task.expert_speed)
        self._watched: deque[float] = deque(maxlen=self._settings.window + 1)
        self._steps_left: float = 0

    def decide(self, observation: Observation) -> Decision:
        progress = math.nan if self._role == "watch" else self._progress(observation)
        starting = self._role != "watch" and not self._steps_left
        starting = starting and (self._role == "demonstrate" or self._steps_in(progress))
        if starting:
            self._steps_left = math.inf if self._role == "demonstrate" else self._takeover_length()
            self._watched.clear()
            self._corrector.take_over()
        in_control, action = self._steps_left > 0, observation.command
        if in_control:
            self._steps_left -= 1
            wanted = self._expert.action(observation, starting) if self._expert else self._task.expert()
            action = self._corrector.act(wanted, observation.command)
        stage = self._task.stage()
        if self._detector:
            stage = self._detector.stage()
        outcome = "success" if stage == len(self._task.stages) else self._task.ending()
        judge: Judge = "detector" if self._detector else "simulator"
        return Decision(np.full(action.shape, in_control), action, stage, outcome, judge=judge, progress=progress)

    def _progress(self, observation: Observation) -> float:
        judged = self._expert.progress(observation) if self._expert else None
        return self._task.progress() if judged is None else judged

    def _steps_in(self, progress: float) -> bool:
        self._watched.append(progress)
        settings = self._settings
        alarmed = gate_signal(settings.gate, np.array(self._watched), settings.window)[-1] < settings.delta
        return self._random.random() < (settings.alpha if alarmed else settings.beta)

    def _takeover_length(self) -> float:
        if self._random.random() < self._settings.to_the_end:
            return math.inf
        return int(self._random.integers(*self._settings.takeover_steps, endpoint=True))
