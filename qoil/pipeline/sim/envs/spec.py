"""A robot's description, from what an env declares and what the recipe adds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qoil.common.errors import UserError, suggest
from qoil.common.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.operator.steering import AXES
from qoil.pipeline.recipe.sim import EnvSettings
from qoil.pipeline.sim.simulator import NOISE_MEMORY
from qoil.residual.limits import Limits

STAGES = ("task done",)
POSITION_REACH = 0.1  # of the range
NOISE = 0.08  # of the reach


def env_spec(
    settings: EnvSettings,
    layout: Layout,
    expected: Layout | None,
    bounds: tuple[NDArray, NDArray],
    positions: bool,
    time_limit: int,
    instruction: str | None,
) -> RobotSpec:
    """`positions` says that an action is a target for the first values of the state, and not a velocity."""
    size = len(layout.action)
    names = settings.names or layout.action
    if len(set(names)) != size or len(names) != size:
        raise UserError(f"robot.names: give {size} different names, one for each of {', '.join(layout.action)}.")
    low, high = (np.broadcast_to(bound, size).astype(float) for bound in settings.range or bounds)
    if not np.isfinite([low, high]).all():
        raise UserError("This env does not say what actions it takes. Set robot.range to [low, high].")

    steer, grips = settings.steer or {}, settings.grips or {}
    if settings.steer is None and not positions and size in (4, 7):  # the usual hand: a twist, then a grip
        steer = {name: (axis, top) for name, axis, top in zip(names[:-1], AXES, high, strict=False)}  # type: ignore[misc]
        grips = settings.grips or {names[-1]: (low[-1], high[-1])}
    reach = (POSITION_REACH if positions else 0.5) * (high - low)
    if settings.reach is not None:
        reach[:] = settings.reach
    noise = NOISE * reach if settings.noise is None else np.full(size, settings.noise)
    for index in _by_index(grips, names, "grips"):
        reach[index] = high[index] - low[index]

    # An env's values count by position, and datasets give them names of their own.
    state = (*names, *layout.state[size:]) if positions else layout.state
    if expected and (len(expected.state), len(expected.action)) == (len(state), size):
        layout = replace(layout, state=expected.state, action=expected.action)
    else:
        layout = replace(layout, state=state, action=names)
    return RobotSpec(
        layout=layout,
        limits=Limits(tuple(low.tolist()), tuple(high.tolist()), (positions,) * size),
        reach=tuple(reach.tolist()),
        noise=tuple(noise.tolist()),
        noise_memory=NOISE_MEMORY,
        stages=STAGES,
        max_steps=min(settings.max_steps, time_limit) if isinstance(settings.max_steps, int) else time_limit,
        instruction=instruction,
        axes=_by_index(steer, names, "steer"),
        grips=_by_index(grips, names, "grips"),
    )


def _by_index[T](by_name: Mapping[str, T], names: tuple[str, ...], key: str) -> dict[int, T]:
    if unknown := [name for name in by_name if name not in names]:
        raise UserError(f"robot.{key}: the action has no value '{unknown[0]}'. {suggest(unknown[0], names)}")
    return {names.index(name): value for name, value in by_name.items()}
