"""Whether the VLA's plans suit a rig: within its limits, and in time."""

import math
import statistics
import time

import torch

from qoil.common.errors import UserError
from qoil.pipeline.control.planner import Base
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.rig.preflight.demos import FIT
from qoil.residual.limiter import BatchLimiter
from qoil.vla.data.demos import Demos

SAMPLES = 16
CLIPPED = 0.05  # of a joint's range


def require_usable_plans(base: Base, spec: RobotSpec, demos: Demos, horizon: int, on_the_clock: bool) -> None:
    """Plans from a few frames of the demos, one at a time as on the robot."""
    frames, plans, seconds = demos.spread(SAMPLES), [], []
    for frame in frames:
        images = demos.images(range(frame, frame + 1))
        start = time.perf_counter()
        plans.append(base.plan(images, demos.state[frame, None], seed=0)[0][0])
        seconds.append(time.perf_counter() - start)
    if on_the_clock:
        _require_in_time(statistics.median(seconds), len(plans[0]), horizon, spec.layout.fps)
    _require_within_limits(torch.stack(plans)[:, : 2 * horizon], demos.action[frames], spec)


def _require_in_time(seconds: float, length: int, horizon: int, fps: int) -> None:
    """A plan must last until the next arrives. That is asked for after `horizon` steps, or once this one is in."""
    delay = math.ceil(seconds * fps)
    if (needed := max(horizon, delay) + delay) > length:
        raise UserError(
            f"A plan takes {seconds * 1000:.0f} ms here, so it must last {needed} steps, and it has {length}. The arms "
            "would stop between plans. Use a faster computer, or a VLA with a longer chunk."
        )


def _require_within_limits(plans: torch.Tensor, commands: torch.Tensor, spec: RobotSpec) -> None:
    """Only where a plan ends counts, since the limiter is meant to smooth its jitter."""
    limiter = BatchLimiter(spec.limits)
    limited = limiter(plans, commands.clamp(limiter.low, limiter.high), torch.zeros_like(commands))
    clipped = (limited - plans)[:, -1].abs() > CLIPPED * (limiter.high - limiter.low)
    clipped[:, list(spec.grips)] = False
    if (count := int(clipped.any(1).sum())) > len(plans) / 4:
        worst = spec.layout.action[int(clipped.sum(0).argmax())]
        raise UserError(f"The limits would hold back {count} of {len(plans)} plans, most of all in {worst}. {FIT}")
