"""The residual: a small network that corrects a slice of the base policy's plan."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qoil.residual.config import ResidualConfig
from qoil.residual.limiter import BatchLimiter

DAMPING_GAIN = 5  # so that it learns as fast as the layers do
VARIANCE_FLOOR = 0.01  # whitening magnifies no direction more than ten times


class ResidualObs(NamedTuple):
    """All that the residual sees, batched."""

    features: Tensor  # (batch, components): image features, from Residual.compress
    state: Tensor  # (batch, state), in the robot's units as are the rest
    base: Tensor  # (batch, horizon, action): the slice of the base's plan to correct
    command: Tensor  # (batch, action): the last command sent
    velocity: Tensor  # (batch, action): its change from the one before
    planned_from: Tensor  # (batch, state): the state from which the base made that plan


class Residual(nn.Module):
    INPUT_SCALING = ("feature_mean", "feature_basis", "state_mean", "state_std", "state_basis")

    feature_mean: Tensor
    feature_basis: Tensor
    state_mean: Tensor
    state_std: Tensor
    state_basis: Tensor
    reach: Tensor
    gain: Tensor
    relative: Tensor
    measured_at: Tensor
    middle: Tensor
    action_scale: Tensor

    def __init__(self, config: ResidualConfig) -> None:
        super().__init__()
        self.config = config
        self.usual_lag = 0  # steps by which plans were late in the episodes that it learned from
        self.limiter = BatchLimiter(config.limits)
        states = len(config.layout.state)
        self.action_size = config.horizon * len(config.layout.action)
        self.input_size = config.components + states + self.action_size

        reach = torch.tensor(config.reach, dtype=torch.float32)
        low, high, absolute = self.limiter.low, self.limiter.high, config.limits.absolute
        gain, half_range = torch.tensor(config.gain or (1.0,) * len(reach)), (high - low) / 2
        measured_at = config.measured_at or ()
        for name, values in {
            "reach": reach,
            "gain": gain,
            "relative": torch.tensor([index is not None for index in measured_at] or absolute),
            "measured_at": torch.tensor([index or 0 for index in measured_at], dtype=torch.long),
            "middle": (low + high) / 2 * torch.tensor(absolute),
            "action_scale": (gain * reach).minimum(half_range).where(reach > 0, half_range),
        }.items():
            self.register_buffer(name, values, persistent=False)
        self.register_buffer("feature_mean", torch.zeros(config.image_features))
        self.register_buffer("feature_basis", torch.zeros(config.image_features, config.components))
        self.register_buffer("state_mean", torch.zeros(states))
        self.register_buffer("state_std", torch.ones(states))
        self.register_buffer("state_basis", torch.eye(states))

        output = nn.Linear(config.width, self.action_size)
        # All zeros, so that an untrained residual is exactly its base.
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        # A direct path for shrinking the base's plan, whose sampling noise the layers would struggle to cancel.
        self.damping = nn.Parameter(torch.zeros(len(config.layout.action)))
        self.layers = nn.Sequential()
        for fan_in, fan_out in pairwise([self.input_size, *[config.width] * config.depth]):
            self.layers.extend([nn.Linear(fan_in, fan_out), nn.LayerNorm(fan_out), nn.ReLU(inplace=True)])
        self.layers.append(output)

    def fit_inputs(self, features: Tensor, state_mean: Tensor, state_std: Tensor) -> None:
        """Fix the input scaling for good, from the demos."""
        self.state_mean.copy_(state_mean)
        self.state_std.copy_(state_std)
        if not self.config.components:
            return
        self.feature_mean.copy_(features.mean(0))
        centred = features - features.mean(0)
        torch.manual_seed(0)  # the decomposition is randomised
        _, _, basis = torch.svd_lowrank(centred, q=min(2 * self.config.components, *centred.shape), niter=4)
        basis = basis[:, : self.config.components]
        self.feature_basis.copy_(basis / (centred @ basis).std().clamp(min=1e-6))

    def whiten_state(self, states: Tensor) -> None:
        """Magnify the directions in which `states` hardly vary. Small gaps between large values decide a grasp."""
        scaled = self.standardise(states)
        correlations = (scaled.T @ scaled / len(scaled)).fill_diagonal_(1)  # a value that never moved is left alone
        variances, directions = torch.linalg.eigh(correlations)
        self.state_basis.copy_(directions * (variances + VARIANCE_FLOOR).rsqrt() @ directions.T)

    def standardise(self, states: Tensor) -> Tensor:
        return (states - self.state_mean) / self.state_std

    def compress(self, image_features: Tensor) -> Tensor:
        return (image_features - self.feature_mean) @ self.feature_basis

    def scale(self, actions: Tensor, obs: ResidualObs) -> Tensor:
        """Actions as networks and losses read them: a joint's target counts from where the joint is."""
        return self._offsets(actions, obs.state, obs.command)

    def encode(self, obs: ResidualObs) -> Tensor:
        """A joint's plan counts from where the joint was when the plan was made, and the last command is left out.

        The gap between either and the present pose gives away how the operator is moving the joint. A residual that
        sees that gap learns to carry on with its own motion, and ignores the cameras.
        """
        state = self.standardise(obs.state) @ self.state_basis
        plan = self._offsets(obs.base, obs.planned_from, obs.command)
        return torch.cat([obs.features, state, plan.flatten(1)], -1)

    def forward(self, obs: ResidualObs, encoded: Tensor | None = None) -> Tensor:
        """The corrected slice, before limits. `encoded` saves encoding `obs` again."""
        return self.squash(self.logits(obs, self.encode(obs) if encoded is None else encoded), obs)

    def logits(self, obs: ResidualObs, encoded: Tensor) -> Tensor:
        """The correction (batch, horizon, action), before it is squashed into the reach."""
        damping = DAMPING_GAIN * self.damping * self.scale(obs.base, obs)
        return self.gain * (self.layers(encoded).view_as(obs.base) - damping)

    def squash(self, logits: Tensor, obs: ResidualObs) -> Tensor:
        return obs.base + self.reach * logits.tanh()

    def limit(self, actions: Tensor, obs: ResidualObs) -> Tensor:
        return self.limiter(actions, obs.command, obs.velocity)

    def _offsets(self, actions: Tensor, state: Tensor, command: Tensor) -> Tensor:
        pose = state[:, self.measured_at] if self.config.measured_at else command
        return (actions - pose.where(self.relative, self.middle)[:, None]) / self.action_scale
