"""The one episode loop, for demos, training and evaluation, in simulation and on a rig."""

import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from qoil.common.errors import UserError
from qoil.common.seeds import derive_seed
from qoil.pipeline.control.recorder import Recorder
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.interfaces import Policy, Role, Station
from qoil.residual.limits import standstill


def record_episode(
    station: Station, policy: Policy, role: Role, seed: int, store: EpisodeStore, **setup: Any
) -> tuple[int, Episode]:
    """Run an episode and save it. Returns its number too. If a fault cuts it short, what there is of it is saved."""
    recorder = Recorder()
    try:
        episode = run_episode(station, policy, role, seed, recorder, store)
    except UserError as fault:
        station.halt(str(fault))
        if partial := recorder.salvage():
            save_episode(station, store, partial, setup)
        raise
    return save_episode(station, store, episode, setup)


def run_episode(
    station: Station,
    policy: Policy,
    role: Role,
    seed: int,
    recorder: Recorder | None = None,
    store: EpisodeStore | None = None,
) -> Episode:
    robot, operator, clock = station.robot, station.operator, station.clock
    for subscriber in station.subscribers:
        subscriber.on_episode_start(role, store)
    operator.begin(derive_seed(seed, "operator"), role)
    robot.reset(derive_seed(seed, "robot"))
    policy.reset(derive_seed(seed, "policy"))
    recorder = Recorder() if recorder is None else recorder
    taken_over = np.zeros(len(robot.spec.layout.action), bool)
    steps_left = robot.spec.max_steps
    clock.start()
    while True:
        time = clock.tick()
        observation = robot.observe()
        decision = operator.decide(observation)
        handed_back = (taken_over & ~decision.takeover).any()
        taken_over = decision.takeover
        if handed_back or decision.paused:
            policy.forget_plan()
        # The policy plans under takeover and at the end too: the critics need its view of every state.
        proposal = None if decision.paused else policy.propose(observation)
        for subscriber in station.subscribers:
            subscriber.on_step(observation, proposal)
            subscriber.on_time(steps_left)
        if proposal is None:
            robot.wait()
            continue

        recorder.observe(time, observation, decision, proposal)
        out_of_time = steps_left <= 0 and not decision.clock_stopped
        if (outcome := decision.outcome or ("timeout" if out_of_time else None)) and len(recorder):
            recorder.outcome, recorder.judge = outcome, decision.judge
            robot.stop()
            return recorder.finish()
        action = np.where(decision.takeover, decision.action, proposal.action)
        # An episode needs one step. If it is over before that, the step is a standstill.
        executed = robot.send(standstill(robot.spec.limits, observation.command) if outcome else action)
        recorder.act(decision, proposal, executed)
        steps_left -= not decision.clock_stopped


def save_episode(station: Station, store: EpisodeStore, episode: Episode, setup: dict[str, Any]) -> tuple[int, Episode]:
    """If the disk is full, it waits in memory until there is room, or else goes elsewhere."""
    index, episode = store.next_index(), replace(episode, setup=station.setup | episode.setup | setup)
    while True:
        try:
            store.write(index, episode)
            break
        except OSError as error:
            problem = f"Cannot save the episode to {store.folder}: {error}."
            if not station.try_again(f"{problem} Make room on the disk."):
                raise UserError(f"{problem} {_rescue(index, episode)}") from None
    for subscriber in station.subscribers:
        subscriber.on_episode_saved(index, episode)
    return index, episode


def _rescue(index: int, episode: Episode) -> str:
    try:
        spare = EpisodeStore(tempfile.mkdtemp(prefix="qoil-"))
        spare.write(index, episode)
    except OSError:
        return "The temporary folder has no room either, so this one episode is lost."
    return f"It is at {spare.path(index)}: make room, and move it there."
