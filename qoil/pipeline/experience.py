"""Episodes and demos, as the learner reads them."""

from itertools import batched

import numpy as np
import torch
from torch import Tensor

from qoil.pipeline.episode import Episode
from qoil.pipeline.frames import decode
from qoil.pipeline.planner import Base
from qoil.pipeline.policy import slice_of
from qoil.residual.network import Residual, Situation
from qoil.rl.replay import Trajectory
from qoil.seeds import derive_seed
from qoil.vla.demos import Demos

IMAGE_BATCH = 32


def episode_features(episode: Episode, base: Base, stride: int) -> Tensor:
    """Image features for every observation: computed for every `stride`th, and interpolated between."""

    def images(steps: tuple[int, ...]) -> dict[str, Tensor]:
        stacks = {name: np.stack([decode(frames[step]) for step in steps]) for name, frames in episode.frames.items()}
        return {name: torch.from_numpy(stack).permute(0, 3, 1, 2) for name, stack in stacks.items()}

    computed = [*range(0, len(episode), stride), len(episode)]
    features = torch.cat([base.features(images(steps), len(steps)) for steps in batched(computed, IMAGE_BATCH)])
    position = torch.from_numpy(np.interp(range(len(episode) + 1), computed, range(len(computed)))).float()
    return torch.lerp(features[position.floor().long()], features[position.ceil().long()], position.frac()[:, None])


def episode_trajectory(episode: Episode, features: Tensor, stages: int, stage_reward: float) -> Trajectory:
    # The policy saw image features as old as its plan was late, so the learner does too.
    seen = (np.arange(len(episode) + 1) - episode.lag).clip(min=0)
    recorded = (episode.state, episode.base, episode.command, episode.velocity)
    reached = np.maximum.accumulate(episode.stage).clip(max=stages - 1)
    earned = stage_reward * reached / max(stages - 1, 1)
    if episode.succeeded:
        earned[-1] = 1
    return Trajectory(
        situations=Situation(features[seen], *map(torch.from_numpy, recorded)),
        action=torch.from_numpy(episode.action),
        proposal=torch.from_numpy(episode.proposal),
        takeover=torch.from_numpy(episode.takeover),
        reward=torch.from_numpy(np.diff(earned)).float(),
        terminated=episode.outcome in ("success", "failure"),
        succeeded=episode.succeeded,
    )


def plan_along_demos(demos: Demos, base: Base, horizon: int, seed: int) -> tuple[Tensor, Tensor]:
    """For each frame, its image features and the base slice that would have been in force."""
    features, slices = [], []
    for frames in demos.batches(horizon * max(IMAGE_BATCH // horizon, 1)):
        images = demos.images(frames)
        features.append(base.features(images, len(frames)))
        sampled = {name: stack[::horizon] for name, stack in images.items()}
        plans, _ = base.plan(sampled, demos.state[list(frames[::horizon])], derive_seed(seed, "demo", frames.start))
        slices += [slice_of(plans[step // horizon].numpy(), step % horizon, horizon) for step in range(len(frames))]
    return torch.cat(features), torch.from_numpy(np.stack(slices))


def demo_trajectories(demos: Demos, features: Tensor, base: Tensor, residual: Residual) -> list[Trajectory]:
    """Each demo counts as a success on its last step."""
    low, high = (torch.tensor(bound) for bound in (residual.config.limits.low, residual.config.limits.high))
    absolute = torch.tensor(residual.config.limits.absolute)
    trajectories = []
    for episode in demos.episodes:
        # A dataset has no frame after its last action. The value there is never read, so any will do.
        rows = [*episode, episode[-1]]
        action = demos.action[list(episode)].clamp(low, high)
        command = torch.cat([action[:1] * absolute, action])
        velocity = command.diff(dim=0, prepend=command[:1])
        situations = Situation(features[rows], demos.state[rows], base[rows].clamp(low, high), command, velocity)
        reward = (torch.arange(len(episode)) == len(episode) - 1).float()
        takeover = torch.zeros_like(action, dtype=torch.bool)
        trajectories.append(Trajectory(situations, action, action, takeover, reward, True, True, demo=True))
    return trajectories
