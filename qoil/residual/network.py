"""The residual: a small network that corrects a slice of the base policy's plan."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qoil.layout import Layout
from qoil.residual.limits import Envelope, Limits

DAMPING_GAIN = 5  # so that it learns as fast as the layers do
VARIANCE_FLOOR = 0.01  # whitening magnifies no direction more than ten times


@dataclass(frozen=True)
class ResidualConfig:
    layout: Layout
    limits: Limits
    reach: tuple[float, ...]  # the largest correction to each action value, in its own units
    horizon: int
    width: int
    depth: int
    image_features: int  # how many values the base gives for one observation
    components: int  # how many of their principal components are kept
    instruction: str
    base: str  # the content hash of the VLA that this residual corrects


class Situation(NamedTuple):
    """All that the residual sees, batched."""

    features: Tensor  # from Residual.compress
    state: Tensor
    base: Tensor  # horizon x action values
    command: Tensor  # the last command sent
    velocity: Tensor  # how far it was from the one before


class Residual(nn.Module):
    feature_mean: Tensor
    feature_basis: Tensor
    state_mean: Tensor
    state_std: Tensor
    state_basis: Tensor
    reach: Tensor
    action_scale: Tensor

    def __init__(self, config: ResidualConfig) -> None:
        super().__init__()
        self.config = config
        self.envelope = Envelope(config.limits)
        states = len(config.layout.state)
        self.action_size = config.horizon * len(config.layout.action)
        self.input_size = config.components + states + self.action_size

        reach = torch.tensor(config.reach, dtype=torch.float32)
        half_range = (self.envelope.high - self.envelope.low) / 2
        self.register_buffer("reach", reach, persistent=False)
        self.register_buffer("action_scale", reach.minimum(half_range).where(reach > 0, half_range), persistent=False)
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
        _, _, basis = torch.svd_lowrank(centred, q=min(2 * self.config.components, *centred.shape), niter=4)
        basis = basis[:, : self.config.components]
        self.feature_basis.copy_(basis / (centred @ basis).std().clamp(min=1e-6))

    def whiten_state(self, states: Tensor) -> None:
        """Magnify the directions in which `states` hardly vary. Small gaps between large values decide a grasp."""
        scaled = (states - self.state_mean) / self.state_std
        correlations = (scaled.T @ scaled / len(scaled)).fill_diagonal_(1)  # a value that never moved is left alone
        variances, directions = torch.linalg.eigh(correlations)
        self.state_basis.copy_(directions * (variances + VARIANCE_FLOOR).rsqrt() @ directions.T)

    def compress(self, image_features: Tensor) -> Tensor:
        return (image_features - self.feature_mean) @ self.feature_basis

    def scale(self, actions: Tensor, situation: Situation) -> Tensor:
        """Actions as networks and losses read them: position targets count from the last command."""
        origin = situation.command * self.envelope.absolute
        return (actions - origin[:, None]) / self.action_scale

    def encode(self, situation: Situation) -> Tensor:
        state = (situation.state - self.state_mean) / self.state_std @ self.state_basis
        return torch.cat([situation.features, state, self.scale(situation.base, situation).flatten(1)], -1)

    def forward(self, situation: Situation, encoded: Tensor | None = None) -> Tensor:
        """The corrected slice, before limits. `encoded` saves encoding the situation again."""
        correction = self.layers(self.encode(situation) if encoded is None else encoded).view_as(situation.base)
        damping = DAMPING_GAIN * self.damping * self.scale(situation.base, situation)
        return situation.base + self.reach * (correction - damping).tanh()

    def limit(self, actions: Tensor, situation: Situation) -> Tensor:
        return self.envelope(actions, situation.command, situation.velocity)
