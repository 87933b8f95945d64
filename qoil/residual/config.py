"""What a residual is, apart from its weights."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from qoil.common.layout import Layout
from qoil.residual.limits import Limits


@dataclass(frozen=True)
class ResidualConfig:
    layout: Layout
    limits: Limits
    reach: tuple[float, ...]  # the largest correction to each action value, in its own units
    horizon: int
    width: int
    depth: int
    image_features: int  # how many values the base gives for one observation
    components: int  # how many of their principal components are kept
    instruction: str
    base: str  # the content hash of the VLA that this residual corrects
    # The rest came with format 2, and is left out of the repr so that an older checkpoint keeps its hash.
    plan_delay: int | None = field(default=0, repr=False)  # of plans in lock-step, or None if it learned on the clock
    # For each action value: where the state holds that joint's position, or None for a gripper or a velocity.
    # Without it, every position target counts from the last command.
    measured_at: tuple[int | None, ...] | None = field(default=None, repr=False)
    gain: tuple[float, ...] | None = field(default=None, repr=False)  # a usual correction, as a share of the reach


def parse_config(fields: dict[str, Any]) -> ResidualConfig:
    config = TypeAdapter(ResidualConfig).validate_python(fields)
    on_a_rig = config.limits.max_step is not None  # in the first release, a rig always ran on the clock
    return replace(config, plan_delay=None) if on_a_rig and "plan_delay" not in fields else config
