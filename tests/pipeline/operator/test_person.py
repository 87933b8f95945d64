"""Undoing, overruling and the time limit, in the real loop on the maze."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from qoil.pipeline.control.clock import StepClock
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import Idle
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.interfaces import Station
from qoil.pipeline.operator.person import Aids, Person
from qoil.pipeline.operator.phases import Event
from qoil.pipeline.operator.state import RunState
from qoil.pipeline.recipe.sim import MazeSettings
from qoil.pipeline.sim.maze.robot import Maze
from tests.helpers import made_up_episode


@pytest.fixture
def bench(tmp_path):
    """`play` takes one word for each tick, where a dash is no key."""
    store, robot, presses = EpisodeStore(tmp_path / "episodes"), Maze(MazeSettings(type="maze", max_steps=6)), []
    state = RunState(store, base_trials=[made_up_episode(), made_up_episode(outcome="timeout")])
    state.on_station_open(robot.spec)

    def events():
        word = presses.pop(0) if presses else "-"
        return [] if word == "-" else [Event(word)]

    def play(script, role="assist", **aids):
        presses[:] = ["-", *script.split()]
        hands = SimpleNamespace(steer=lambda observation, engaged: observation.command, hold=lambda: None)
        panels = [state, SimpleNamespace(events=events, show=lambda status: None)]
        person = Person(panels, hands, robot.spec.layout.arms(), 3, Aids(mend=state.mender, **aids))
        station = Station(robot, person, StepClock(20), subscribers=[state])
        return record_episode(station, Idle(robot.spec.limits), role, 1, store, hands_off=role == "watch")[1]

    return SimpleNamespace(play=play, store=store, state=state)


def scorer(*stages):
    remaining = list(stages)
    return SimpleNamespace(stage=lambda: remaining.pop(0) if len(remaining) > 1 else remaining[0], ending=lambda: None)


def test_an_undone_stage_was_never_marked(bench):
    assert bench.play("go stage stage - undo - failure").stage.tolist() == [0, 1, 1, 1, 1, 1, 1]


def test_the_last_verdict_can_be_undone_and_the_state_says_so(bench):
    bench.play("go - success")
    assert bench.state.view().last == "Episode 0 succeeded."
    bench.play("undo failure undo go go - - discard")
    assert [episode.outcome for episode in bench.store] == ["failure", "discarded"]
    assert bench.state.stats.unassisted_success == 0


def test_steps_under_takeover_do_not_count_towards_the_time_limit(bench):
    episode = bench.play("go take_over " + "- " * 20 + "hand_back")
    assert (episode.outcome, len(episode), episode.operator_steps) == ("timeout", 27, 21)
    assert bench.state.view().last == "Episode 0 ran out of time."


def test_in_simulation_a_stray_key_records_no_success(bench):
    episode = bench.play("go success stage stage stage", scorer=scorer(0), scored_by="simulator")
    assert (episode.outcome, episode.stage.max()) == ("timeout", 0)


@pytest.mark.parametrize(
    ("script", "stages", "ending"),
    [
        ("go", (0, 1, 3), ("success", "detector", 3)),
        ("go - - failure", (0, 1, 3), ("failure", "operator", 3)),
        ("go - undo", (0, 1), ("timeout", "detector", 0)),
    ],
)
def test_the_operator_can_overrule_the_detector(bench, script, stages, ending):
    episode = bench.play(script, scorer=scorer(*stages), scored_by="detector")
    assert (episode.outcome, episode.setup["judge"], episode.stage.max()) == ending


def test_the_detector_is_told_of_the_operators_marks_and_not_of_its_own(bench):
    told = []
    bench.play("go - stage undo", scorer=scorer(0, 1), scored_by="detector", on_mark=told.append)
    assert told == [2, 1]


def test_hands_off_episodes_are_shown_against_the_base(bench):
    bench.play("go take_over success")
    bench.play("go - success", role="watch")
    bench.play("go take_over success", role="watch")
    assert bench.state.view().learning[:2] == [
        "Left alone, it succeeded 1 of the last 2 times.",
        "The VLA by itself succeeded 1 of 2.",
    ]


@pytest.mark.parametrize(
    ("later", "count", "trend"),
    [(1, 10, "improving"), (3, 10, "too early"), (3, 20, "levelled off"), (1, 20, "improving"), (1, 5, "too early")],
)
def test_the_trend_follows_the_share_of_takeovers(later, count, trend):
    episodes = [made_up_episode(takeover=range(steps)) for steps in (5, 3, later) for _ in range(count)]
    hands_off = replace(made_up_episode(), setup={"hands_off": True})
    assert OnlineStats([*episodes, *[hands_off] * 10]).trend.startswith(trend)
