from dataclasses import replace

import numpy as np
import pytest

from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import run_episode
from qoil.pipeline.control.planner import InlinePlanner, LocalPlans, NoBase
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Station
from qoil.pipeline.operator.fitting.gate_fit import autonomous_segments, fit_gate
from qoil.pipeline.recipe.files import read_recipe
from qoil.pipeline.recipe.sim import MazeSettings, PamSettings
from qoil.pipeline.sim.maze.robot import Maze
from qoil.pipeline.sim.pam import Pam
from tests.helpers import qoil

IDLE_LEARNER = ("--online.updates_per_step=0.01", "--online.steps=2500", "--robot.max_steps=300")


def wander(settings, episodes=60):
    maze = Maze(MazeSettings(type="maze"))
    maze.observe = lambda observe=maze.observe: replace(observe(), images={})
    policy = PlanFollower(InlinePlanner(LocalPlans(NoBase("", 4, 2))), maze.spec.limits, 2, None, (0.6, 0.6), 0.7)
    station = Station(maze, Pam(maze.task, maze.spec, settings), StepClock(20))
    played = (run_episode(station, policy, "assist", seed) for seed in range(episodes))
    return [segment for each in played for segment in autonomous_segments(each.progress, each.takeover.any(-1))]


@pytest.mark.parametrize(
    "truth",
    [
        PamSettings(window=7, delta=-0.01, alpha=0.5, beta=0.01, takeover_steps=(1, 3)),
        PamSettings(gate="suboptimality", window=1, delta=-0.01, alpha=0.3, takeover_steps=(1, 3)),
        PamSettings(gate="random", window=1, alpha=0.05, beta=0.05, takeover_steps=(1, 3)),
    ],
)
def test_fitting_recovers_a_simulated_operator(truth):
    segments = wander(truth)
    fit = fit_gate(truth.gate, segments[::2])
    assert (fit.window, fit.delta) == (truth.window, pytest.approx(truth.delta, abs=5e-4))
    assert (fit.alpha, fit.beta) == (pytest.approx(truth.alpha, abs=0.06), pytest.approx(truth.beta, abs=0.01))
    if truth.gate != "random":
        score, by_chance = fit.score(segments[1::2]), fit_gate("random", segments[::2]).score(segments[1::2])
        assert score["precision"] > 2 * by_chance["precision"] and score["recall"] > 2 * by_chance["recall"]


def test_the_command_writes_an_operator_with_and_without_recorded_progress(tmp_path):
    assert qoil("fit-pam", "maze", out=tmp_path) == 2
    assert qoil("online", "maze", *IDLE_LEARNER, out=tmp_path) == 0
    assert qoil("fit-pam", "maze", *IDLE_LEARNER, out=tmp_path) == 0
    fitted = PamSettings(**read_recipe(tmp_path / "pam.yaml")["operator"])
    assert (fitted.window, fitted.delta, fitted.beta) == (9, pytest.approx(0.01, abs=0.002), 0)

    store = EpisodeStore(tmp_path / "episodes")
    for index, episode in enumerate([store.read(index) for index in range(len(store))]):
        store.path(index).unlink()
        store.write(index, replace(episode, progress=np.full(len(episode) + 1, np.nan)))
    assert qoil("fit-pam", "maze", *IDLE_LEARNER, out=tmp_path) == 0
    fitted = PamSettings(**read_recipe(tmp_path / "pam.yaml")["operator"])
    assert fitted.alpha > 5 * fitted.beta and "learned from the successful" in (tmp_path / "pam.html").read_text()
