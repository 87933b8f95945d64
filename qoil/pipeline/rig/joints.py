"""The recipe's table of joints, matched by name to those of a driver."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.rig import JointSettings, RigSettings
from qoil.pipeline.rig.drivers import require_units, speed_cap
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


def rig_spec(settings: RigSettings, driver: Any, expected: Layout | None = None) -> RobotSpec:
    """`expected` gives the order of the joints, where it has the same names."""
    senses = driver.observation_features
    state = tuple(name for name, kind in senses.items() if not isinstance(kind, tuple))
    action = tuple(driver.action_features)
    if expected:
        state = expected.state if set(expected.state) == set(state) else state
        action = expected.action if set(expected.action) == set(action) else action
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
        axes={index: (joint.axis, joint.range[1]) for index, joint in enumerate(joints) if joint.axis},
        grips={index: joint.grip for index, joint in enumerate(joints) if joint.grip},
    )


def _require_driver_agrees(settings: RigSettings, config: Any, names: Sequence[str], joints: Sequence[Any]) -> None:
    require_units(config, settings.units, "robot.driver")
    for name, joint in zip(names, joints, strict=True):
        speed = math.degrees(joint.speed) if settings.units == "radians" else joint.speed
        if not joint.grip and speed > (cap := speed_cap(config)):
            raise UserError(
                f"robot.joints lets {name} move at {speed:g} degrees a second, but the driver caps it at {cap:g}. "
                "Lower its speed, or raise the driver's max_joint_speed_deg_s."
            )
