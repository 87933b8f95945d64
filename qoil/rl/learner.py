"""One update of the critics and the residual."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from qoil.common.weights import load_optimizer, optimizer_tensors
from qoil.residual.network import Residual, ResidualObs
from qoil.rl.critics import Critics
from qoil.rl.losses import proxy_value_loss, sirius_weights, weighted_mean
from qoil.rl.methods import METHODS
from qoil.rl.replay import Batch, Kind, Replay, Trajectory, Windows
from qoil.rl.settings import LearnerSettings
from qoil.rl.soft_actor import SoftActor

type Metrics = dict[str, Tensor]
type Loss = tuple[Tensor, Metrics]

NO_LOSS: Loss = torch.zeros(()), {}


class Learner:
    def __init__(self, residual: Residual, settings: LearnerSettings, device: torch.device) -> None:
        self.residual, self.settings, self.device = residual, settings, device
        self.replay = Replay(residual.config.horizon, device)
        self.updates = 0
        self._method = METHODS[settings.method]
        self._generator = torch.Generator(device)

        # Without an optimistic critic, the same members play both parts.
        members = len(self._method.targets) * settings.critics
        self.task, self.optimistic = slice(0, settings.critics), slice(members - settings.critics, members)
        inputs = residual.input_size + residual.action_size
        self.critics = Critics(members, inputs, settings.critic_width, settings.critic_depth)
        # Running averages. The residual's is the one that acts, since it does not jitter from update to update.
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.acting = copy.deepcopy(residual).requires_grad_(False)
        saved = {"residual": residual, "averaged": self.acting, "critics": self.critics, "targets": self.targets}
        self._modules, self._soft_actor = nn.ModuleDict(saved), None
        undecayed = list(self.critics.parameters())
        if self._method.soft_actor:
            self._soft_actor = SoftActor(residual.input_size, residual.action_size, residual.config.horizon)
            self._modules["soft_actor"] = self._soft_actor
            undecayed += self._soft_actor.parameters()
        self._modules.to(device)

        self._trained: list[Tensor] = [*residual.parameters(), *self.critics.parameters()]
        self._averages: list[Tensor] = [*self.acting.parameters(), *self.targets.parameters()]
        # Decay keeps the residual from learning the operator's drift by heart, and draws it back to the base.
        groups: list[dict[str, Any]] = [
            {"params": residual.parameters(), "weight_decay": settings.weight_decay},
            {"params": undecayed, "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, lr=settings.lr, fused=True)

    def add(self, trajectory: Trajectory) -> None:
        assert self.settings.discount, "LearnerSettings.for_task sets it"
        self.replay.add(trajectory, self.settings.discount)

    def train(self, updates: int, seed: int) -> dict[str, float]:
        """Run `updates` updates and return their mean metrics."""
        self._generator.manual_seed(seed)
        history = [self._update(self._sample()) for _ in range(updates)]
        names = history[0] if history else ()
        return {name: torch.stack([step[name] for step in history]).mean().item() for name in names}

    def _update(self, batch: Batch) -> Metrics:
        encoded = self.residual.encode(batch.obs)
        logits = self.residual.logits(batch.obs, encoded)
        critic_loss, critic_metrics = self.critic_loss(batch, encoded, logits.detach())
        actor_loss, actor_metrics = self.actor_loss(batch, encoded, logits)

        self._optimizer.zero_grad()
        (critic_loss + actor_loss).backward()
        self._optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._trained, self.settings.target_rate)
        self.updates += 1
        return {name: value.detach() for name, value in (critic_metrics | actor_metrics).items()}

    def critic_loss(self, batch: Batch, encoded: Tensor, logits: Tensor) -> Loss:
        """(Q(s, a) - y)^2, summed over the critics, each with the target y that its method gives it."""
        obs, windows, next_obs = batch
        if not self._method.targets:
            return NO_LOSS
        policy_actions = self.residual.squash(logits, obs).clamp(self.residual.limiter.low, self.residual.limiter.high)

        def q(actions: Tensor) -> Tensor:
            # Steps past the episode's end never ran. The value assumes the policy's actions there.
            return self.critics(encoded, self.residual.scale(torch.lerp(policy_actions, actions, windows.valid), obs))

        values, next_value = q(windows.action), self.value(next_obs)
        targets = torch.stack([target(windows, next_value, self.settings.bonus) for target in self._method.targets])
        loss = (values - targets.repeat_interleave(self.settings.critics, 0)).square().mean(1).sum()
        if self._method.proxy_values:
            loss = loss + proxy_value_loss(windows, values, q(self.residual.limit(windows.proposal, obs)))
        q_task, q_optimistic = values[self.task].mean(), values[self.optimistic].mean()
        return loss, {"critic_loss": loss / len(values), "q_task": q_task, "q_optimistic": q_optimistic}

    def actor_loss(self, batch: Batch, encoded: Tensor, logits: Tensor) -> Loss:
        """cloning - w * Q_opt(s, policy(s)). The weight w starts at 0, since demos alone teach a critic nothing."""
        obs, settings = batch.obs, self.settings
        loss, metrics = self.cloning_loss(batch, self.residual.squash(logits, obs))
        weight = (settings.q_weight or 0) * min(self.replay.online_episodes / settings.q_ramp_episodes, 1)
        if not self._method.targets or not weight:
            return loss, metrics
        if self._soft_actor:
            logits, log_probability = self._soft_actor.sample(encoded, logits, self._generator)
            loss = loss + weight * self._soft_actor.entropy_loss(log_probability)
        actions = self.residual.limit(self.residual.squash(logits, obs), obs)
        q = self.critics(encoded, self.residual.scale(actions, obs), self.optimistic).mean()
        return loss - weight * q, {"q_policy": q, **metrics}

    def cloning_loss(self, batch: Batch, proposed: Tensor) -> Loss:
        """Squared errors, in scaled actions, to the operator and to the robot's own successes."""
        obs, windows, _ = batch
        settings, reach, scale = self.settings, self.residual.reach, self.residual.action_scale
        error = ((proposed - windows.intent.clamp(obs.base - reach, obs.base + reach)) / scale).square()
        bc_loss, anchor_loss = weighted_mean(error, self._bc_mask(windows)), weighted_mean(error, windows.anchor_mask)
        correction = ((proposed.detach() - obs.base) / scale).square().mean()
        loss = settings.bc_weight * bc_loss + settings.anchor_weight * anchor_loss
        return loss, {"bc_loss": bc_loss, "anchor_loss": anchor_loss, "correction": correction}

    def _bc_mask(self, windows: Windows) -> Tensor:
        method = self._method
        if method.reweights:
            return sirius_weights(self.replay.counts)[windows.kind] * windows.valid
        clones_demos = self.settings.clone_demos or method.always_clones_demos or not self.replay.online_episodes
        return windows.takeover * method.clones_takeovers + windows.valid * (windows.kind == Kind.DEMO) * clones_demos

    @torch.no_grad()
    def value(self, obs: ResidualObs) -> Tensor:
        """Q_task(s, policy(s)), by the lowest of the target critics."""
        encoded = self.residual.encode(obs)
        actions = self.residual.limit(self.acting(obs, encoded), obs)
        return self.targets(encoded, self.residual.scale(actions, obs), self.task).amin(0)

    def _sample(self) -> Batch:
        settings, generator = self.settings, self._generator
        if self._method.even_sampling:
            batch = self.replay.sample_evenly(settings.batch_size, generator)
        else:
            batch = self.replay.sample(settings.batch_size, generator, settings.demo_share)
        return batch._replace(obs=self._add_feature_noise(batch.obs))

    def _add_feature_noise(self, obs: ResidualObs) -> ResidualObs:
        noise = torch.randn(obs.features.shape, generator=self._generator, device=self.device)
        return obs._replace(features=obs.features + self.settings.feature_noise * noise)

    def is_finite(self) -> bool:
        return all(weight.isfinite().all() for weight in (*self._trained, *self._averages))

    def state_dict(self) -> dict[str, Tensor]:
        """All but the replay, which is rebuilt from the episodes."""
        weights = self._modules.state_dict() | optimizer_tensors(self._optimizer)
        return weights | {"updates": torch.tensor(self.updates)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        weights = load_optimizer(self._optimizer, state)
        self.updates = int(weights.pop("updates"))
        self._modules.load_state_dict(weights)
