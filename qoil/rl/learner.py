"""One update of the critics and the residual."""

import copy

import torch
from torch import Tensor

from qoil.residual.network import Residual, Situation
from qoil.rl.critics import Critics
from qoil.rl.losses import cloning_loss, optimistic_target, single_critic_target, task_target
from qoil.rl.methods import METHODS
from qoil.rl.replay import Batch, Replay
from qoil.rl.settings import LearnerSettings
from qoil.weights import load_optimizer, optimizer_tensors

type Metrics = dict[str, Tensor]


class Learner:
    def __init__(self, residual: Residual, settings: LearnerSettings, device: torch.device) -> None:
        self.residual = residual.to(device)
        self.settings = settings
        self.device = device
        self.updates = 0
        self.replay = Replay(residual.config.horizon, settings.discount, device)

        # Without an optimistic critic, the same members play both parts.
        self._method = METHODS[settings.method]
        groups = 2 if self._method.bonus == "optimistic critic" else 1
        self.task = slice(0, settings.critics)
        self.optimistic = slice((groups - 1) * settings.critics, groups * settings.critics)
        inputs = residual.input_size + residual.action_size
        self.critics = Critics(groups * settings.critics, inputs, settings.critic_width).to(device)
        # Running averages. The residual's is the one that acts: it does not jitter from update to update.
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.averaged = copy.deepcopy(residual).requires_grad_(False)
        self._trained = [*residual.parameters(), *self.critics.parameters()]
        self._averages = [*self.averaged.parameters(), *self.targets.parameters()]
        self._modules = torch.nn.ModuleDict(
            {
                "residual": residual,
                "averaged": self.averaged,
                "critics": self.critics,
                "targets": self.targets,
            }
        )
        self._optimizer = torch.optim.Adam(self._trained, lr=settings.lr, fused=True)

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
        limited = self.residual.limit(proposed, batch.now)

        loss, metrics = self._critic_loss(batch, encoded, limited.detach())
        if self.updates >= self.settings.critic_warmup:
            policy_loss, policy_metrics = self._policy_loss(batch, encoded, proposed, limited)
            loss, metrics = loss + policy_loss, metrics | policy_metrics

        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._trained, self.settings.target_rate)
        self.updates += 1
        return {name: value.detach() for name, value in metrics.items()}

    def _critic_loss(self, batch: Batch, encoded: Tensor, policy_actions: Tensor) -> tuple[Tensor, Metrics]:
        # Steps past the episode's end never ran. The value assumes the policy's actions there.
        actions = torch.lerp(policy_actions, batch.windows.action, batch.windows.executed)
        values = self.critics(encoded, self.residual.scale(actions, batch.now))
        loss = (values - self._critic_targets(batch)).square().mean(1).sum()
        return loss, {
            "critic_loss": loss / len(values),
            "q_task": values[self.task].mean(),
            "q_optimistic": values[self.optimistic].mean(),
        }

    @torch.no_grad()
    def _critic_targets(self, batch: Batch) -> Tensor:
        _, windows, after = batch
        encoded = self.residual.encode(after)
        actions = self.residual.limit(self.averaged(after, encoded), after)
        next_value = self.targets(encoded, self.residual.scale(actions, after), self.task).amin(0)
        if self._method.bonus is None:
            return task_target(windows, next_value)
        if self._method.bonus == "in the reward":
            return single_critic_target(windows, next_value, self.settings.bonus)
        targets = [
            task_target(windows, next_value),
            optimistic_target(windows, next_value, self.settings.bonus),
        ]
        return torch.stack(targets).repeat_interleave(self.settings.critics, 0)

    def _policy_loss(self, batch: Batch, encoded: Tensor, proposed: Tensor, limited: Tensor) -> tuple[Tensor, Metrics]:
        now, windows, _ = batch
        value = self.critics(encoded, self.residual.scale(limited, now), self.optimistic).mean()
        if not self._method.clones:
            return -value, {"q_policy": value}
        # Cloning reads the action before limits, which would cut its gradient, and aims only within reach.
        reach = self.residual.reach
        error = (proposed - windows.action.clamp(now.base - reach, now.base + reach)) / self.residual.action_scale
        cloning, anchor = cloning_loss(error, windows.taught), cloning_loss(error, windows.anchored)
        loss = -value + self.settings.bc_weight * cloning + self.settings.anchor_weight * anchor
        return loss, {"q_policy": value, "bc_loss": cloning, "anchor_loss": anchor}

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
