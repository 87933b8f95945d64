"""The one episode loop, for demos, training and evaluation, in simulation and on a rig."""

from dataclasses import dataclass

import numpy as np

from qoil.pipeline.episode import Episode
from qoil.pipeline.interfaces import Clock, Operator, Policy, Robot, Role
from qoil.pipeline.recorder import Recorder
from qoil.residual.limits import standstill
from qoil.seeds import derive_seed


@dataclass(frozen=True)
class Station:
    robot: Robot
    operator: Operator
    clock: Clock


def run_episode(station: Station, policy: Policy, role: Role, seed: int) -> Episode:
    robot, operator, clock = station.robot, station.operator, station.clock
    robot.reset(derive_seed(seed, "robot"))
    operator.begin(derive_seed(seed, "operator"), role)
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
        if decision.paused:
            robot.send(standstill(robot.spec.limits, observation.command))
            continue

        # The policy plans under takeover and at the end too: the critics need its view of every state.
        proposal = policy.propose(observation)
        recorder.observe(time, observation, decision, proposal)
        outcome = decision.outcome or ("timeout" if len(recorder) == robot.spec.max_steps else None)
        if outcome and len(recorder):
            return recorder.finish(outcome)
        executed = robot.send(np.where(decision.takeover, decision.action, proposal.action))
        recorder.act(decision, proposal, executed)


class StepClock:
    """Simulated time, which waits for everyone."""

    def __init__(self, fps: int) -> None:
        self._fps = fps

    def start(self) -> None:
        self._step = -1

    def tick(self) -> float:
        self._step += 1
        return self._step / self._fps
