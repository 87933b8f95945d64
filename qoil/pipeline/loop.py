"""The one episode loop, for demos, training and evaluation, in simulation and on a rig."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qoil.errors import UserError
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.interfaces import Clock, Operator, Policy, Robot, Role, Watcher
from qoil.pipeline.recorder import Recorder
from qoil.residual.limits import standstill
from qoil.seeds import derive_seed


@dataclass(frozen=True)
class Station:
    robot: Robot
    operator: Operator
    clock: Clock
    try_again: Callable[[str], bool] = lambda problem: False  # asks the operator to put something right
    watcher: Watcher | None = None


def run_episode(station: Station, policy: Policy, role: Role, seed: int) -> Episode:
    robot, operator, clock = station.robot, station.operator, station.clock
    operator.begin(derive_seed(seed, "operator"), role)
    robot.reset(derive_seed(seed, "robot"))
    policy.reset(derive_seed(seed, "policy"))
    recorder = Recorder()
    taken_over = np.zeros(len(robot.spec.layout.action), bool)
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
        if station.watcher:
            station.watcher.stepped(observation, proposal)
        if proposal is None:
            robot.send(standstill(robot.spec.limits, observation.command))
            continue

        recorder.observe(time, observation, decision, proposal)
        outcome = decision.outcome or ("timeout" if len(recorder) == robot.spec.max_steps else None)
        if outcome and len(recorder):
            robot.stop()
            return recorder.finish(outcome)
        executed = robot.send(np.where(decision.takeover, decision.action, proposal.action))
        recorder.act(decision, proposal, executed)


def save_episode(station: Station, store: EpisodeStore, index: int, episode: Episode) -> None:
    """If the disk is full, keep the episode in memory until there is room, or else put it somewhere else."""
    while True:
        try:
            store.write(index, episode)
            break
        except OSError as error:
            problem = f"Cannot save the episode to {store.folder}: {error}."
            if not station.try_again(f"{problem} Make room on the disk."):
                spare = EpisodeStore(Path(tempfile.mkdtemp(prefix="qoil-")))
                spare.write(index, episode)
                raise UserError(f"{problem} It is at {spare.path(index)}: make room, and move it there.") from None
    if station.watcher:
        station.watcher.saved()
