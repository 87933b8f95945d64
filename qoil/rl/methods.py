"""The methods, as choices over the one learner."""

from dataclasses import dataclass
from typing import Literal

from qoil.rl import losses
from qoil.rl.settings import MethodName


@dataclass(frozen=True)
class Method:
    # One for each ensemble of critics. All bootstrap from the first, and the policy maximises the last.
    targets: tuple[losses.Target, ...] = ()
    clones: Literal["takeovers", "takeovers and demos", "everything, reweighted"] | None = None
    proxy_values: bool = False


METHODS: dict[MethodName, Method] = {
    "qoil": Method((losses.task_target, losses.optimistic_target), clones="takeovers"),
    "qoil-no-bc": Method((losses.task_target, losses.optimistic_target)),
    "one-critic": Method((losses.single_critic_target,), clones="takeovers"),
    "bc-rl": Method((losses.task_target,), clones="takeovers"),
    "hil": Method((losses.task_target,)),
    "hg-dagger": Method(clones="takeovers and demos"),
    "sirius": Method(clones="everything, reweighted"),
    "pvp": Method((losses.reward_free_target,), proxy_values=True),
    "rlif": Method((losses.takeover_penalty_target,)),
}
