"""A rig's numbers, fitted to its demos. Each comes with its reason."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.recipe.rig import RigSettings
from qoil.pipeline.rig.drivers import robot_config, speed_cap
from qoil.pipeline.rig.joints import joint_table
from qoil.pipeline.rig.preflight.demos import TOLERANCE, change_by_limits, require_plausible_units, steps_of
from qoil.residual.limits import Limits
from qoil.vla.data.demos import Demos

ROOM = 0.1  # of the template's range, on each side of the demos
HEADROOM = 1.5  # over the demos' 99th percentile, so that the policy can become faster than its operator
FLOOR = 1 / 3  # of the template's value, so that a joint that the demos left still can be taken over
GROWTH, ROUNDS = 1.2, 30


@dataclass(frozen=True)
class Fitted:
    value: Any
    reason: str
    notable: bool = False  # it goes past the template, or the driver holds it back


def fit_time_limit(demos: Demos) -> Fitted:
    lengths = [len(episode) for episode in demos.episodes]
    median = round(float(np.median(lengths)))
    return Fitted(max(2 * median, *lengths), f"the median demo has {median} steps, and the longest {max(lengths)}")


def fit_joints(settings: RigSettings, demos: Demos, horizon: int) -> dict[str, dict[str, Fitted]]:
    """By joint, and then by field. `settings` is the template."""
    names, fps, actions = demos.layout.action, demos.layout.fps, demos.action.numpy()
    joints = joint_table(settings, names)
    absolute = np.array([not joint.axis for joint in joints])
    low, high = np.array([joint.range for joint in joints]).T
    require_plausible_units(settings, names, low, high, absolute, actions)

    ranges = [_range(joint, actions[:, index]) for index, joint in enumerate(joints)]
    cap = speed_cap(robot_config(settings.driver)) / (math.degrees(1) if settings.units == "radians" else 1)
    caps = np.array([math.inf if joint.grip else cap for joint in joints])
    speeds, accelerations = _rates(demos, joints, np.array([each.value for each in ranges]).T, absolute, caps)
    strides = _percentile_99(steps_of(demos, apart=2 * horizon))
    paces = steps_of(demos).square().mean(0).sqrt().numpy() * fps
    starts = np.median(actions[[episode.start for episode in demos.episodes]], axis=0)

    fitted = {}
    for index, (name, joint) in enumerate(zip(names, joints, strict=True)):
        own = {"range": ranges[index], "speed": speeds[index], "acceleration": accelerations[index]}
        if joint.grip:
            own |= _grip(joint, actions[:, index], ranges[index].value)
        elif not joint.axis:
            reach = _bounded(HEADROOM * strides[index], joint.reach)
            own["reach"] = Fitted(reach, f"in two slices the demos move it by up to {strides[index]:.3g}")
            noise = _bounded(paces[index] / 50, joint.noise)
            own["noise"] = Fitted(noise, f"small beside its usual speed, {paces[index]:.3g} a second")
        if not joint.axis:
            home = float(np.clip(round(float(starts[index]), 2), *ranges[index].value)) + 0.0  # never -0.0
            own["home"] = Fitted(home, "where the demos start")
        fitted[name] = own
    return fitted


def _range(joint: Any, path: NDArray) -> Fitted:
    (low, high), least, most = joint.range, math.floor(path.min() * 100) / 100, math.ceil(path.max() * 100) / 100
    reason = f"the demos go from {least:g} to {most:g}"
    if least < low or most > high:
        return Fitted(
            [min(least, low), max(most, high)], f"WIDER than the template's {low:g} to {high:g}: {reason}", True
        )
    room = (high - low) * (1 if joint.grip or joint.axis else ROOM)
    return Fitted([round(max(least - room, low), 2), round(min(most + room, high), 2)], reason)


def _rates(
    demos: Demos, joints: list[Any], ranges: NDArray, absolute: NDArray, caps: NDArray
) -> tuple[list[Fitted], list[Fitted]]:
    """Speeds and accelerations. They start from the demos' usual ones, and grow until the demos pass the limiter."""
    fps = demos.layout.fps
    per_step = np.array([[fps], [fps**2]])
    templates = np.array([[joint.speed, joint.acceleration] for joint in joints], float).T
    seen = np.array([_percentile_99(steps_of(demos, order)) for order in (1, 2)]) * per_step
    peaks = np.array([steps_of(demos, order).abs().amax(0).numpy() for order in (1, 2)]) * per_step
    ceilings = np.array([np.minimum(1.01 * peaks[0], caps), 1.01 * np.maximum(peaks[1], peaks[0] * fps)])
    rates = np.clip(HEADROOM * seen, FLOOR * templates, templates)
    for _ in range(ROUNDS):
        limits = Limits(*map(tuple, (*ranges, absolute, *(rates / per_step))))
        failing = change_by_limits(limits, demos) > 0.8 * TOLERANCE
        grown = np.where(failing, np.maximum(np.minimum(GROWTH * rates, ceilings), rates), rates)
        # Neither goes past the template until both have used all that it allows.
        exhausted = (rates >= np.minimum(templates, ceilings)).all(0)
        grown = np.where(exhausted, grown, np.minimum(grown, templates))
        if np.array_equal(grown, rates):
            break
        rates = grown

    def explained(order: int, index: int) -> Fitted:
        value, template = _round_up(rates[order, index]), templates[order, index]
        reason = f"enough to follow the demos, whose peak is {peaks[order, index]:.4g}"
        if order == 0 and value >= caps[index] and failing[index]:
            return Fitted(float(caps[index]), f"the DRIVER'S CAP, which is not {reason}", True)
        if rates[order, index] > template:
            return Fitted(value, f"RAISED from the template's {template:g}: {reason}", True)
        return Fitted(min(value, float(template)), reason)

    return [explained(0, index) for index in range(len(joints))], [explained(1, index) for index in range(len(joints))]


def _grip(joint: Any, path: NDArray, ends: list[float]) -> dict[str, Fitted]:
    grip = Fitted(list(joint.grip), "the template's, since the demos hardly work it")
    least, most = (round(float(value), 2) for value in np.quantile(path, [0.01, 0.99]))
    if most - least > abs(joint.grip[0] - joint.grip[1]) / 4:
        grip = Fitted([most, least] if joint.grip[0] > joint.grip[1] else [least, most], "open and closed in the demos")
    reach, reason = round(ends[1] - ends[0], 2), "its whole range, so that the residual can open and close it"
    raised = reach > joint.reach
    return {"grip": grip, "reach": Fitted(reach, f"RAISED to {reason}" if raised else reason, raised)}


def _percentile_99(steps: Any) -> NDArray:
    return np.quantile(steps.abs().numpy(), 0.99, axis=0) if len(steps) else np.zeros(steps.shape[1])


def _bounded(value: float, template: float) -> float:
    return min(_round_up(max(value, FLOOR * template)), template)


def _round_up(value: float) -> float:
    """To two significant figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1) if value else 1.0
    return float(f"{math.ceil(value / unit - 1e-9) * unit:.2g}")
