"""Whether a rig's units and limits suit the demos."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from qoil.common.errors import UserError
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import RigSettings
from qoil.residual.limiter import BatchLimiter
from qoil.residual.limits import Limits
from qoil.vla.data.demos import Demos

TOLERANCE = 0.01  # of a joint's range: how far the limits may move a demo
FIT = "`qoil-pipeline recipe RECIPE --demos.path=DIR` prints a recipe with limits that fit."


def require_same_units(settings: RigSettings, spec: RobotSpec, actions: NDArray) -> None:
    """Datasets do not state their units, so judge the demos' actions by their size."""
    names, low, high = spec.layout.action, np.array(spec.limits.low), np.array(spec.limits.high)
    require_plausible_units(settings, names, low, high, np.array(spec.limits.absolute), actions)
    margin = 0.1 * (high - low)
    if (outside := (actions.min(0) < low - margin) | (actions.max(0) > high + margin)).any():
        index = outside.argmax()
        raise UserError(
            f"The demos move {names[index]} from {actions[:, index].min():.2f} to {actions[:, index].max():.2f}, "
            f"far outside its range of {low[index]} to {high[index]}. Are the units the same?"
        )


def require_plausible_units(
    settings: RigSettings, names: tuple[str, ...], low: NDArray, high: NDArray, absolute: NDArray, actions: NDArray
) -> None:
    extreme = np.abs(actions).max(0)
    wide = (high - low > 50) & absolute
    if wide.any() and extreme[wide].max() < 2 * np.pi:
        raise UserError(
            f"The demos' joints all stay within {extreme[wide].max():.2f} of zero, as if in radians, "
            f"but the robot works in {settings.units}. Convert the demos, or change the driver's units."
        )
    stops = ((np.abs(actions) == 100).sum(0) > 1) & (extreme == 100) & (low < -100) & (high > 100)
    if settings.units == "degrees" and stops.any():
        raise UserError(
            f"In the demos {names[stops.argmax()]} stops at exactly 100, as if in percent of its travel, but the robot "
            "works in degrees. Set robot.units to `other`, and `use_degrees: false` in both drivers."
        )


def require_limits_fit(spec: RobotSpec, demos: Demos) -> None:
    limits, fps = spec.limits, spec.layout.fps
    if (changed := change_by_limits(limits, demos)).max() > TOLERANCE:
        index = changed.argmax()
        path, speed = demos.action[:, index], steps_of(demos)[:, index].abs().max() * fps
        raise UserError(
            f"The limits would move {spec.layout.action[index]} off its demos by {changed[index]:.0%} of its range. "
            f"The demos take it from {path.min():.0f} to {path.max():.0f}, at up to {speed:.0f} a second. {FIT}"
        )


def require_time_for_demos(spec: RobotSpec, demos: Demos) -> None:
    lengths = np.array([len(episode) for episode in demos.episodes])
    if (late := (lengths > spec.max_steps).sum()) > len(lengths) / 10:
        raise UserError(
            f"{late} of {len(lengths)} demos last longer than robot.max_steps, which is {spec.max_steps}. "
            f"Set it to {round(2 * np.median(lengths))}."
        )


def require_reach_for_grips(spec: RobotSpec) -> None:
    for index, (opened, closed) in spec.grips.items():
        if spec.reach[index] < (travel := abs(opened - closed)):
            raise UserError(
                f"The reach of {spec.layout.action[index]} is {spec.reach[index]:g} and its travel is {travel:g}, so "
                f"the residual could never open or close it. Raise its reach to {travel:g} or more."
            )


def change_by_limits(limits: Limits, demos: Demos) -> NDArray:
    """For each action value, the most that the limiter changes any demo, as a share of the value's range."""
    paths = [demos.action[episode] for episode in demos.episodes]
    wanted, ran = pad_sequence(paths, True), pad_sequence([torch.ones_like(path) for path in paths], True)
    limiter = BatchLimiter(limits)
    start = wanted[:, 0].clamp(limiter.low, limiter.high)
    moving = (wanted[:, 1:2] - wanted[:, :1]).sum(1) * ran[:, 1:2].sum(1)  # a recording may start in mid-move
    change = (limiter(wanted, start - moving, moving) - wanted).abs() * ran
    return (change.amax((0, 1)) / (limiter.high - limiter.low)).numpy()


def steps_of(demos: Demos, order: int = 1, apart: int = 1) -> torch.Tensor:
    """(steps, action): differences within each demo, between actions that are `apart` steps apart."""
    return torch.cat([demos.action[episode][::apart].diff(n=order, dim=0) for episode in demos.episodes])
