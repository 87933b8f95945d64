"""The robot and operator blocks of a recipe on a rig."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from qoil.common.settings import Settings
from qoil.pipeline.recipe.sim import Axis, PamSettings

# Drivers of our own, and the modules that register them with LeRobot.
SIMULATED_DRIVERS = {"rehearsal": "qoil.pipeline.sim.rehearsal.robot"}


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
    urdf: Path  # or the name of a built-in one, such as `panda`
    tip: str
    joints: tuple[str, ...] | None = None  # the URDF's names for the arm's joints, if they differ from the driver's
    base: tuple[float, float, float] = (0, 0, 0)  # metres, with the table top at z = 0
    yaw: float = 0  # degrees


class RigSettings(Settings):
    state_based: ClassVar[bool] = False
    uses_demos: ClassVar[bool] = True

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
    plan_delay: int = Field(0, ge=0, le=1000)  # in lock-step, the control steps that a plan takes to arrive

    @model_validator(mode="after")
    def _driver_is_a_rig(self) -> Self:
        if self.driver.get("type") == "sim":
            raise ValueError(
                "A LeRobot env needs its own resets and success. Give it as `robot: {type: env, env: ...}`."
            )
        if self.plan_delay and not self.lock_step:
            raise ValueError("plan_delay needs a simulated driver with `lock_step: true`.")
        return self

    @property
    def identity(self) -> dict[str, Any]:
        """What gives an episode its meaning, with its joints and cameras. Ports and limits may change."""
        driver = {key: self.driver.get(key) for key in ("type", "task")}
        return {"type": self.type, "driver": driver, "fps": self.fps, "units": self.units}

    @property
    def lock_step(self) -> bool:
        return self.simulated and self.driver.get("lock_step") is True

    @property
    def simulated(self) -> bool:
        return self.driver.get("type") in SIMULATED_DRIVERS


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
