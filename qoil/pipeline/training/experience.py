"""Episodes and demos, as the learner reads them."""

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.pipeline.episode import Episode
from qoil.pipeline.episode.stats import spans
from qoil.pipeline.interfaces import RobotSpec
from qoil.residual.limits import Limits
from qoil.residual.network import ResidualObs
from qoil.rl.replay import Trajectory
from qoil.vla.data.demos import Demos

BRISK = 0.2  # of a gripper's top speed. A slower move is cloned as it was made


def require_fit(episode: Episode, layout: Layout, instruction: str | None, source: object) -> None:
    """Stop if the episode is from another robot or task. The first release recorded only its arrays' sizes."""
    differences = []
    if recorded := episode.setup.get("layout"):
        differences = (
            TypeAdapter(Layout).validate_python(recorded).differences(layout, str(source), "the recipe's robot")
        )
    elif (episode.state.shape[1], episode.action.shape[1]) != (len(layout.state), len(layout.action)):
        differences = [f"{source} has other joints than the recipe's robot."]
    if instruction is not None and (given := episode.setup.get("instruction", instruction)) != instruction:
        differences.append(f"{source} ran under the instruction {given!r}. Set that back, or use --out=DIR.")
    if differences:
        raise UserError("\n".join(differences))


def episode_obs(
    episode: Episode, limits: Limits, features: Tensor, base: Tensor | None = None, delay: int = 0
) -> ResidualObs:
    """`base` replaces the recorded plans with ones that arrive `delay` steps late."""
    state = torch.from_numpy(episode.state)
    age = episode.age if base is None else plan_ages(len(base), base.shape[1], delay).numpy()
    return ResidualObs(
        features=_earlier(features, episode.lag if base is None else delay),
        state=state,
        base=_within_range(torch.from_numpy(episode.base) if base is None else base, limits),
        command=torch.from_numpy(episode.command),
        velocity=torch.from_numpy(episode.velocity),
        planned_from=_earlier(state, age),
    )


def plan_ages(steps: int, horizon: int, delay: int) -> Tensor:
    """As on the robot: a plan is asked for every `horizon` steps, and is in force from `delay` steps later."""
    step = torch.arange(steps)
    return step - (step - delay).clamp(min=0) // horizon * horizon


def episode_trajectory(
    episode: Episode, spec: RobotSpec, stage_reward: float, features: Tensor, base: Tensor | None = None, delay: int = 0
) -> Trajectory:
    return Trajectory(
        obs=episode_obs(episode, spec.limits, features, base, delay),
        action=torch.from_numpy(episode.action),
        proposal=torch.from_numpy(episode.proposal),
        takeover=torch.from_numpy(episode.takeover),
        reward=_rewards(episode.stage, len(spec.stages), stage_reward, episode.succeeded),
        terminated=episode.outcome in ("success", "failure"),
        succeeded=episode.succeeded,
        intent=_intent(episode.action, episode.taken_over, spec),
    )


def demo_trajectory(
    demos: Demos, episode: range, spec: RobotSpec, stage_reward: float, features: Tensor, base: Tensor, delay: int = 0
) -> Trajectory:
    """A demo counts as a success on its last step. A dataset marks no stages, so they are spread evenly over it."""
    # A dataset has no frame after its last action. The value there is never read, so any will do.
    rows, stages = [*range(len(episode)), -1], len(spec.stages)
    action = _within_range(demos.action[episode], spec.limits)
    command = torch.cat([action[:1] * torch.tensor(spec.limits.absolute), action])
    velocity = command.diff(dim=0, prepend=command[:1])
    state, plans = demos.state[episode][rows], _within_range(base[rows], spec.limits)
    planned_from = _earlier(state, plan_ages(len(rows), base.shape[1], delay).numpy())
    obs = ResidualObs(_earlier(features[rows], delay), state, plans, command, velocity, planned_from)
    reward = _rewards(np.arange(len(rows)) * stages // len(episode), stages, stage_reward, succeeded=True)
    takeover = torch.zeros_like(action, dtype=torch.bool)
    intent = _intent(action.numpy(), np.ones(len(action), bool), spec)
    return Trajectory(obs, action, action, takeover, reward, terminated=True, succeeded=True, demo=True, intent=intent)


def _intent(actions: NDArray, by_operator: NDArray, spec: RobotSpec) -> Tensor:
    """While the operator opens or closes a gripper, its target is where that move ends.

    A clone of the ramp itself hedges: it closes slowly, and lifts before it has a hold. The limiter makes the ramp.
    """
    intent, max_step = actions.copy(), spec.limits.max_step
    for index in spec.grips if max_step else ():
        changes = np.diff(actions[:, index], prepend=actions[0, index]) / np.array(max_step)[index]
        for direction in (1, -1):
            for move in spans(by_operator & (direction * changes > BRISK)):
                intent[move, index] = actions[move[-1], index]
    return torch.from_numpy(intent)


def _rewards(stage: NDArray, stages: int, stage_reward: float, succeeded: bool) -> Tensor:
    """Each stage before the last pays once, and success brings the total to 1."""
    earned = stage_reward * np.maximum.accumulate(stage).clip(max=stages - 1) / max(stages - 1, 1)
    if succeeded:
        earned[-1] = 1
    return torch.from_numpy(np.diff(earned)).float()


def _earlier(rows: Tensor, steps: NDArray | int) -> Tensor:
    """What the policy takes from a plan is as old as that plan, so the learner sees it as late."""
    return rows[(np.arange(len(rows)) - steps).clip(min=0)]


def _within_range(actions: Tensor, limits: Limits) -> Tensor:
    return actions.clamp(torch.tensor(limits.low), torch.tensor(limits.high))
