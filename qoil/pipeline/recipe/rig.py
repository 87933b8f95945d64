"""The robot and operator blocks of a recipe on a rig."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from qoil.pipeline.recipe.sim import PamSettings
from qoil.settings import Settings

type Axis = Literal["x", "y", "z", "roll", "pitch", "yaw"]


class JointSettings(Settings):
    """All in the joint's own units, and per second. Every joint needs the first five, from one pattern or another."""

    range: tuple[float, float] | None = None
    speed: PositiveFloat | None = None
    acceleration: PositiveFloat | None = None
    reach: float | None = Field(None, ge=0)
    noise: float | None = Field(None, ge=0)
    home: float | None = None
    grip: tuple[float, float] | None = None  # makes it a gripper: its open and its closed value
    axis: Axis | None = None  # makes it a velocity of the hand, not a position

    @model_validator(mode="after")
    def _low_before_high(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("Give the range's low end first, then its high end.")
        return self


class ArmModelSettings(Settings):
    urdf: Path  # or `panda`, for the rehearsal rig's arm
    tip: str
    joints: tuple[str, ...] | None = None  # the URDF's names for the arm's joints, if they differ from the driver's
    base: tuple[float, float, float] = (0, 0, 0)  # metres, with the table top at z = 0
    yaw: float = 0  # degrees


class RigSettings(Settings):
    type: Literal["lerobot"]
    driver: dict[str, Any]
    units: Literal["degrees", "radians", "other"] = "degrees"
    fps: int = Field(30, ge=1, le=500)
    max_steps: int = Field(1800, ge=1, le=100_000)
    stages: tuple[str, ...] = Field(("done",), min_length=1, max_length=9)
    joints: dict[str, JointSettings]  # by name or pattern; later entries refine earlier ones
    homing_speed: float = Field(0.3, gt=0, le=1)  # as a share of each joint's speed
    noise_seconds: float = Field(1.0, ge=0.1)
    models: dict[str, ArmModelSettings] = Field(default_factory=dict)  # by arm
    table_clearance: float = Field(0.005, ge=-0.1, le=1)
    arm_clearance: float = Field(0.08, ge=0, le=1)


class LeaderSettings(Settings):
    type: Literal["leader"]
    driver: dict[str, Any]


class SteeringSettings(Settings):
    speed: float = Field(0.15, gt=0, le=1)  # metres a second at full tilt
    turn_speed: float = Field(45, ge=0, le=360)  # degrees a second
    dead_zone: float = Field(0.05, ge=0, lt=1)


class SpaceMouseSettings(SteeringSettings):
    type: Literal["spacemouse"]
    paths: dict[str, Path] = Field(default_factory=dict)  # by arm; a lone mouse is found by itself


class KeyboardSettings(SteeringSettings):
    """The console's keyboard, or a gamepad on the same computer."""

    type: Literal["keyboard"]


class PedalSettings(Settings):
    path: Path
    keys: tuple[str, str, str] = ("KEY_A", "KEY_B", "KEY_C")  # left, middle, right


class PersonSettings(Settings):
    type: Literal["person"]
    device: LeaderSettings | SpaceMouseSettings | KeyboardSettings = Field(discriminator="type")
    pedals: PedalSettings | None = None
    stand_in: PamSettings | None = None  # on the rehearsal rig, a script works the keys and the device
