"""The recipe's table of joints, matched by name to those of a driver."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.errors import UserError
from qoil.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import JointSettings, RigSettings
from qoil.pipeline.rig.drivers import parts
from qoil.residual.limits import Limits

REQUIRED = ("range", "speed", "acceleration", "reach", "noise")


def joint_table(settings: RigSettings, names: Sequence[str]) -> list[Any]:
    """One `JointSettings` for each name, with all of `REQUIRED` set."""
    table: dict[str, dict[str, Any]] = {name: {} for name in names}
    for pattern, joint in settings.joints.items():
        matches = [name for name in names if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")]
        if not matches:
            raise UserError(f"robot.joints: '{pattern}' matches none of this robot's joints: {', '.join(names)}.")
        for name in matches:
            table[name] |= joint.model_dump(exclude_none=True)
    for name, fields in table.items():
        if missing := [key for key in REQUIRED if key not in fields]:
            raise UserError(f"robot.joints gives no {', '.join(missing)} for {name}. Nothing moves without limits.")
        low, high = fields["range"]
        if not low <= fields.get("home", low) <= high:
            raise UserError(f"robot.joints: the home of {name}, {fields['home']}, is outside its range.")
    return [JointSettings(**fields) for fields in table.values()]


def rig_spec(settings: RigSettings, driver: Any, like: Layout | None = None) -> RobotSpec:
    """`like` gives the order of the joints, where it has the same names."""
    senses = driver.observation_features
    state = tuple(name for name, kind in senses.items() if not isinstance(kind, tuple))
    action = tuple(driver.action_features)
    if like:
        state = like.state if set(like.state) == set(state) else state
        action = like.action if set(like.action) == set(action) else action
    cameras = {name: kind[:2] for name, kind in senses.items() if isinstance(kind, tuple) and kind[2] == 3}
    joints = joint_table(settings, action)
    for name, joint in zip(action, joints, strict=True):
        if not joint.axis and name not in state:
            raise UserError(
                f"The robot does not report {name}. If it is a velocity, give it an `axis` in robot.joints."
            )
    _require_driver_agrees(settings, driver.config, action, joints)
    return RobotSpec(
        layout=Layout(state, action, cameras, settings.fps),
        limits=Limits(
            low=tuple(joint.range[0] for joint in joints),
            high=tuple(joint.range[1] for joint in joints),
            absolute=tuple(not joint.axis for joint in joints),
            max_step=tuple(joint.speed / settings.fps for joint in joints),
            max_step_change=tuple(joint.acceleration / settings.fps**2 for joint in joints),
        ),
        reach=tuple(joint.reach for joint in joints),
        noise=tuple(joint.noise for joint in joints),
        noise_memory=math.exp(-1 / (settings.noise_seconds * settings.fps)),
        stages=settings.stages,
        max_steps=settings.max_steps,
        axes={index: joint.axis for index, joint in enumerate(joints) if joint.axis},
        grips={index: joint.grip for index, joint in enumerate(joints) if joint.grip},
    )


def require_same_units(settings: RigSettings, spec: RobotSpec, actions: NDArray) -> None:
    """Datasets do not state their units, so judge the demos' actions by their size."""
    names, low, high = spec.layout.action, np.array(spec.limits.low), np.array(spec.limits.high)
    margin = 0.1 * (high - low)
    wide = (high - low > 50) & spec.limits.absolute
    if wide.any() and np.abs(actions[:, wide]).max() < 2 * np.pi:
        raise UserError(
            f"The demos' joints all stay within {np.abs(actions[:, wide]).max():.2f} of zero, as if in radians, "
            f"but the robot works in {settings.units}. Convert the demos, or change the driver's units."
        )
    for index in np.flatnonzero((actions.min(0) < low - margin) | (actions.max(0) > high + margin)):
        raise UserError(
            f"The demos move {names[index]} from {actions[:, index].min():.2f} to {actions[:, index].max():.2f}, "
            f"far outside its range of {low[index]} to {high[index]}. Are the units the same?"
        )


def _require_driver_agrees(settings: RigSettings, config: Any, names: Sequence[str], joints: Sequence[Any]) -> None:
    for part in parts(config):
        if getattr(part, "use_degrees", settings.units == "degrees") != (settings.units == "degrees"):
            raise UserError(f"robot.units is {settings.units}, but the driver's use_degrees is {part.use_degrees}.")
        # YAM slows commands down out of sight, which would record actions that never ran.
        cap = getattr(part, "max_joint_speed_deg_s", math.inf)
        for name, joint in zip(names, joints, strict=True):
            speed = math.degrees(joint.speed) if settings.units == "radians" else joint.speed
            if not joint.grip and speed > cap:
                raise UserError(
                    f"robot.joints lets {name} move at {speed:g} degrees a second, but the driver caps it at {cap:g}. "
                    "Lower its speed, or raise the driver's max_joint_speed_deg_s."
                )
