"""One update on states, against LeRobot's SAC at the same batch, widths and number of critics.

The two losses differ, so there are no outputs to compare. Both update every critic and the policy once.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.gaussian_actor.configuration_gaussian_actor import GaussianActorConfig
from lerobot.policies.gaussian_actor.modeling_gaussian_actor import GaussianActorPolicy
from lerobot.rl.algorithms.sac.configuration_sac import SACAlgorithmConfig
from lerobot.rl.algorithms.sac.sac_algorithm import SACAlgorithm
from lerobot.rl.buffer import ReplayBuffer
from lerobot.rl.data_sources.data_mixer import OnlineOfflineMixer
from lerobot.rl.trainer import RLTrainer
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common import DEVICE, finish, seconds_each
from qoil.common.layout import Layout
from qoil.residual.config import ResidualConfig
from qoil.residual.limits import Limits
from qoil.residual.network import Residual, ResidualObs
from qoil.rl.learner import Learner
from qoil.rl.replay import Trajectory
from qoil.rl.settings import LearnerSettings

JOINTS, WIDTH, EPISODE, UPDATES = 14, 256, 500, 10
SIZES = {"small": (128, 4), "usual": (256, 4), "large": (256, 20)}  # batch, critics
CAMERAS = {f"observation.images.{name}": (3, 128, 128) for name in ("left", "right")}
CAMERA_BATCH, REPLAY_STEPS = 32, 100_000
FREE = Limits((-1.0,) * JOINTS, (1.0,) * JOINTS, (True,) * JOINTS)
RATE_LIMITED = replace(FREE, max_step=(0.03,) * JOINTS, max_step_change=(0.006,) * JOINTS)
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")


def our_learner(
    batch: int, critics: int, horizon: int = 1, features: int = 0, steps: int = 2000, limits: Limits = FREE
) -> Learner:
    names = tuple(map(str, range(JOINTS)))
    sizes, measured_at = (horizon, WIDTH, 2, features, features), tuple(range(JOINTS))
    config = ResidualConfig(Layout(names, names, {}, 30), limits, limits.high, *sizes, "", "", measured_at=measured_at)
    settings = LearnerSettings(batch_size=batch, critics=critics // 2, critic_width=WIDTH, q_ramp_episodes=1)
    learner = Learner(Residual(config), settings.for_task(EPISODE, config.layout), DEVICE)
    for _ in range(steps // EPISODE):
        shapes = ((features,), (JOINTS,), (horizon, JOINTS), (JOINTS,), (JOINTS,), (JOINTS,))
        obs = ResidualObs(*(torch.rand(EPISODE + 1, *shape) for shape in shapes))
        action = torch.rand(EPISODE, JOINTS)
        learner.add(Trajectory(obs, action, action, action < 0.02, torch.zeros(EPISODE), True, True))
    return learner


def peer_trainer(batch: int, critics: int, compiled: bool, cameras: dict[str, tuple[int, ...]]) -> tuple[Any, Any]:
    shapes = {"observation.state": (JOINTS,), **cameras}
    inputs = {
        key: PolicyFeature(FeatureType.VISUAL if key in cameras else FeatureType.STATE, shape)
        for key, shape in shapes.items()
    }
    policy = GaussianActorConfig(
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (JOINTS,))},
        device=DEVICE.type,
        freeze_vision_encoder=False,
    )
    config = SACAlgorithmConfig.from_policy_config(policy)
    config.num_critics, config.use_torch_compile = critics, compiled
    replay = ReplayBuffer(EPISODE, str(DEVICE), list(shapes), storage_device=str(DEVICE), use_drq=False)
    for _ in range(EPISODE):
        state = {key: torch.rand(1, *shape) for key, shape in shapes.items()}
        replay.add(state, torch.rand(1, JOINTS), 0.0, state, False, False)
    algorithm = SACAlgorithm(GaussianActorPolicy(policy).to(DEVICE), config)
    return RLTrainer(algorithm, OnlineOfflineMixer(replay, None), batch), replay


def bare_products(update: Callable[[], object]) -> Callable[[], object]:
    """The matrix products of one update, on their own."""
    calls = []

    class Listener(TorchDispatchMode):
        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if operator.overloadpacket.__name__ in PRODUCTS:
                calls.append((operator, args))
            return operator(*args, **kwargs or {})

    with Listener():
        update()

    @torch.no_grad()
    def replay() -> None:
        for operator, args in calls:
            operator(*args)

    return replay


def on_states(batch: int, critics: int) -> dict[str, float]:
    learner = our_learner(batch, critics)
    products = bare_products(lambda: learner.train(1, seed=0))
    repeated = {"bare_products": products}
    for name, compiled in (("peer_eager", False), ("peer_compiled", True)):
        repeated[name] = peer_trainer(batch, critics, compiled, {})[0].training_step
    calls = {name: lambda call=call: [call() for _ in range(UPDATES)] for name, call in repeated.items()}
    times = seconds_each({"ours": lambda: learner.train(UPDATES, seed=0), **calls}, rounds=7)
    return {name: seconds / UPDATES for name, seconds in times.items()} | {
        "over_bare": times["ours"] / times["bare_products"]
    }


def on_a_rig() -> dict[str, float]:
    """14 joints, 8-step slices and image features, with rate limits and without."""
    learners = {
        name: our_learner(128, 4, 8, 256, limits=own) for name, own in (("limited", RATE_LIMITED), ("free", FREE))
    }
    times = seconds_each({name: partial(own.train, UPDATES, seed=0) for name, own in learners.items()}, rounds=15)
    return {name: seconds / UPDATES for name, seconds in times.items()} | {"ratio": times["limited"] / times["free"]}


def with_cameras() -> dict[str, float]:
    """The designs differ: we read stored features of 8-step windows, and LeRobot encodes pixels."""
    learner = our_learner(CAMERA_BATCH, 4, horizon=8, features=192, steps=REPLAY_STEPS)
    trainer, replay = peer_trainer(CAMERA_BATCH, 4, False, CAMERAS)
    times = seconds_each({"ours": lambda: learner.train(1, seed=0), "peer": trainer.training_step}, 3)
    ours = [
        column
        for table in (learner.replay._obs, learner.replay._steps, learner.replay._windows)
        for column in table._columns
    ]
    theirs = replay.states.values()  # its `optimize_memory` option keeps these alone
    return times | {
        "our_replay_gb": sum(column.nbytes for column in ours) / 1e9,
        "peer_replay_gb": sum(column.nbytes for column in theirs) * REPLAY_STEPS / EPISODE / 1e9,
    }


if __name__ == "__main__":
    finish({name: on_states(*size) for name, size in SIZES.items()}, rig=on_a_rig(), two_cameras=with_cameras())
