"""The methods, as choices over the one learner. Its warm-up, windows, regularisation and exploration serve them all."""

from dataclasses import dataclass

from qoil.rl import losses
from qoil.rl.settings import MethodName


@dataclass(frozen=True)
class Method:
    # One for each ensemble of critics. All bootstrap from the first, and the policy maximises the last.
    targets: tuple[losses.Target, ...] = ()
    clones_takeovers: bool = False
    always_clones_demos: bool = False
    reweights: bool = False  # SIRIUS: it clones every step, weighted by its kind
    proxy_values: bool = False  # PVP: takeovers label the values directly
    soft_actor: bool = False  # SAC's stochastic actor, with its entropy term
    even_sampling: bool = False  # half of each batch is demos and takeovers


METHODS: dict[MethodName, Method] = {
    "qoil": Method((losses.task_target, losses.optimistic_target), clones_takeovers=True),
    "qoil-no-bc": Method((losses.task_target, losses.optimistic_target)),
    "one-critic": Method((losses.single_critic_target,), clones_takeovers=True),
    "bc-rl": Method((losses.task_target,), clones_takeovers=True),
    "hil": Method((losses.task_target,), soft_actor=True, even_sampling=True),
    "hg-dagger": Method(clones_takeovers=True, always_clones_demos=True),
    "sirius": Method(reweights=True),
    "pvp": Method((losses.reward_free_target,), proxy_values=True),
    "rlif": Method((losses.takeover_penalty_target,)),
}
