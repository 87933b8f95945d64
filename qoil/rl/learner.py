"""One update of the critics and the residual."""

import copy
from typing import Any

import torch
from torch import Tensor

from qoil.residual.network import Residual, Situation
from qoil.rl.critics import Critics
from qoil.rl.losses import proxy_value_loss, sirius_weights, weighted_mean
from qoil.rl.methods import METHODS
from qoil.rl.replay import Batch, Kind, Replay
from qoil.rl.settings import LearnerSettings
from qoil.weights import load_optimizer, optimizer_tensors

type Metrics = dict[str, Tensor]


class Learner:
    def __init__(self, residual: Residual, settings: LearnerSettings, device: torch.device) -> None:
        self.residual = residual.to(device)
        self.settings = settings
        self.device = device
        self.updates = 0
        self._method = METHODS[settings.method]
        teach_demos = settings.clone_demos or self._method.clones == "takeovers and demos"
        self.replay = Replay(residual.config.horizon, settings.discount, device, settings.overlap, teach_demos)
        residual.damping.requires_grad_(settings.damping)

        # Without an optimistic critic, the same members play both parts.
        members = len(self._method.targets) * settings.critics
        self.task, self.optimistic = slice(0, settings.critics), slice(members - settings.critics, members)
        inputs = residual.input_size + residual.action_size
        self.critics = Critics(members, inputs, settings.critic_width, settings.critic_depth).to(device)
        # Running averages. The residual's does not jitter from update to update.
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.averaged = copy.deepcopy(residual).requires_grad_(False)
        self.acting = self.averaged if settings.average else residual
        self._trained: list[Tensor] = [*residual.parameters(), *self.critics.parameters()]
        self._averages: list[Tensor] = [*self.averaged.parameters(), *self.targets.parameters()]
        self._modules = torch.nn.ModuleDict(
            {
                "residual": residual,
                "averaged": self.averaged,
                "critics": self.critics,
                "targets": self.targets,
            }
        )
        # Decay keeps the residual from learning the operator's tremor by heart, and draws it back to the base.
        groups: list[dict[str, Any]] = [
            {"params": residual.parameters(), "weight_decay": settings.weight_decay},
            {"params": self.critics.parameters(), "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, lr=settings.lr, fused=True)

    def train(self, updates: int, seed: int) -> dict[str, float]:
        """Run `updates` updates and return their mean metrics."""
        generator = torch.Generator(self.device).manual_seed(seed)
        history = [
            self._update(self.replay.sample(self.settings.batch_size, generator), generator) for _ in range(updates)
        ]
        names = history[-1] if history else ()
        return {name: torch.stack([step[name] for step in history if name in step]).mean().item() for name in names}

    def _update(self, batch: Batch, generator: torch.Generator) -> Metrics:
        batch = batch._replace(now=self._blur(batch.now, generator))
        encoded = self.residual.encode(batch.now)
        proposed = self.residual(batch.now, encoded)
        if not self._method.targets:
            parts = self._imitation_losses(batch, proposed)
        else:
            limited = self.residual.limit(proposed, batch.now)
            parts = [self._critic_loss(batch, encoded, limited.detach())]
            if self.updates >= self.settings.critic_warmup:
                parts += [self._value_loss(batch.now, encoded, limited), *self._imitation_losses(batch, proposed)]

        self._optimizer.zero_grad()
        torch.stack([loss for loss, _ in parts]).sum().backward()
        self._optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._trained, self.settings.target_rate)
        self.updates += 1
        return {name: value.detach() for _, metrics in parts for name, value in metrics.items()}

    def _critic_loss(self, batch: Batch, encoded: Tensor, policy_actions: Tensor) -> tuple[Tensor, Metrics]:
        def value_of(actions: Tensor) -> Tensor:
            # Steps past the episode's end never ran. The value assumes the policy's actions there.
            completed = torch.lerp(policy_actions, actions, batch.windows.executed)
            return self.critics(encoded, self.residual.scale(completed, batch.now))

        values = value_of(batch.windows.action)
        loss = (values - self._critic_targets(batch)).square().mean(1).sum()
        if self._method.proxy_values:
            overridden = self.residual.limit(batch.windows.proposal, batch.now)
            loss = loss + proxy_value_loss(batch.windows, values, value_of(overridden))
        means = values.detach().mean(1)
        return loss, {
            "critic_loss": loss / len(values),
            "q_task": means[self.task].mean(),
            "q_optimistic": means[self.optimistic].mean(),
        }

    @torch.no_grad()
    def _critic_targets(self, batch: Batch) -> Tensor:
        next_value = self.value(batch.after)
        targets = [target(batch.windows, next_value, self.settings.bonus) for target in self._method.targets]
        return torch.stack(targets).repeat_interleave(self.settings.critics, 0)

    @torch.no_grad()
    def value(self, situation: Situation) -> Tensor:
        """What the task critic expects of the acting policy."""
        encoded = self.residual.encode(situation)
        actions = self.residual.limit(self.acting(situation, encoded), situation)
        return self.targets(encoded, self.residual.scale(actions, situation), self.task).amin(0)

    def _value_loss(self, now: Situation, encoded: Tensor, limited: Tensor) -> tuple[Tensor, Metrics]:
        value = self.critics(encoded, self.residual.scale(limited, now), self.optimistic).mean()
        return -value, {"q_policy": value}

    def _imitation_losses(self, batch: Batch, proposed: Tensor) -> list[tuple[Tensor, Metrics]]:
        return [self._cloning_loss(batch, proposed), self._prior_loss(batch.now, proposed)]

    def _cloning_loss(self, batch: Batch, proposed: Tensor) -> tuple[Tensor, Metrics]:
        # It reads the action before limits, which would cut its gradient, and aims only within reach.
        now, windows, _ = batch
        target = windows.action.clamp(now.base - self.residual.reach, now.base + self.residual.reach)
        error = ((proposed - target) / self.residual.action_scale).square()
        weights = windows.taught
        if self._method.clones == "everything, reweighted":
            weights = sirius_weights(self.replay.counts)[windows.kind] * windows.executed
        cloning, anchor = weighted_mean(error, weights), weighted_mean(error, windows.anchored)
        bc_weight = self.settings.bc_weight if self._method.clones else 0
        return bc_weight * cloning + self.settings.anchor_weight * anchor, {"bc_loss": cloning, "anchor_loss": anchor}

    def _prior_loss(self, now: Situation, proposed: Tensor) -> tuple[Tensor, Metrics]:
        """As if the operator had agreed with the base on `base_prior` steps. Real takeovers come to outweigh them."""
        correction = ((proposed - now.base) / self.residual.action_scale).square().mean()
        weight = self.settings.bc_weight * self.settings.base_prior / self.replay.counts[Kind.TAKEOVER].clamp(min=1)
        return weight * correction, {"correction": correction}

    def _blur(self, situation: Situation, generator: torch.Generator) -> Situation:
        noise = torch.randn(situation.features.shape, generator=generator, device=self.device)
        return situation._replace(features=situation.features + self.settings.feature_noise * noise)

    def state_dict(self) -> dict[str, Tensor]:
        """All but the replay, which is rebuilt from the episodes."""
        return {
            **self._modules.state_dict(),
            **optimizer_tensors(self._optimizer),
            "updates": torch.tensor(self.updates),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        weights = load_optimizer(self._optimizer, state)
        self.updates = int(weights.pop("updates"))
        self._modules.load_state_dict(weights)
