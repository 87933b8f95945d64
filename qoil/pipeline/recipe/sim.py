"""The robot and operator blocks of a recipe in simulation."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from qoil.common.settings import Settings

type Gate = Literal["pam", "suboptimality", "random"]
type Axis = Literal["x", "y", "z", "roll", "pitch", "yaw"]


class SimulatorSettings(Settings):
    """A robot that runs in lock-step and scores itself."""

    simulated: ClassVar[bool] = True
    uses_demos: ClassVar[bool] = True

    @property
    def identity(self) -> dict[str, Any]:
        """What gives an episode its meaning. Any other setting may change between sittings."""
        return self.model_dump(mode="json", include={"type", "task", "cameras", "image_size", "state_based"})


class SimRobotSettings(SimulatorSettings):
    type: Literal["sim"]
    task: str  # a built-in name, or package.module:Class
    cameras: tuple[str, ...] = ("robot0_eye_in_hand",)
    state_based: bool = False  # the state includes the objects' poses, which no real robot has
    image_size: int = Field(64, ge=16, le=2048)
    max_steps: int = Field(100, ge=1, le=100_000)
    reach: float = Field(1.0, ge=0, le=2)
    grip_reach: float = Field(2.0, ge=0, le=2)
    noise: float = Field(0.08, ge=0, le=1)

    @model_validator(mode="after")
    def _senses_the_scene(self) -> Self:
        if not self.cameras and not self.state_based:
            raise ValueError("Name a camera, or set state_based.")
        return self


class MazeSettings(SimulatorSettings):
    state_based: ClassVar[bool] = True
    uses_demos: ClassVar[bool] = False

    type: Literal["maze"]
    max_steps: int = Field(120, ge=1, le=100_000)
    noise: float = Field(0.2, ge=0, le=1)


class EnvSettings(SimulatorSettings):
    """One of LeRobot's envs. Values that are left out come from the env."""

    type: Literal["env"]
    env: dict[str, Any]  # LeRobot's env config
    max_steps: Annotated[int, Field(ge=1, le=100_000)] | Literal["demos"] | None = None  # `demos`: twice their median
    names: tuple[str, ...] | None = None  # of the action's values, in the env's order
    range: tuple[float, float] | None = None  # of every action value, if the env declares none or a wrong one
    reach: float | None = Field(None, ge=0)  # the largest correction, in the action's units
    noise: float | None = Field(None, ge=0)  # the standard deviation of exploration, likewise
    steer: dict[str, tuple[Axis, float]] | None = None  # by action value: the push that moves it, and how far a step
    grips: dict[str, tuple[float, float]] | None = None  # by action value: open and closed
    # Meta-World alone has these.
    cameras: tuple[str, ...] = ("workspace", "gripperPOV")
    image_size: int = Field(64, ge=16, le=2048)
    state_based: bool = False

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"env": {key: self.env.get(key) for key in ("type", "task")}}

    @property
    def scripted(self) -> bool:
        """Whether the env comes with an expert."""
        return self.env.get("type") == "metaworld"

    @model_validator(mode="after")
    def _fits_the_env(self) -> Self:
        for name in ("cameras", "image_size", "state_based"):
            if not self.scripted and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"`{name}` applies only to Meta-World. Other envs take their options in `env`.")
        if not self.cameras and not self.state_based:
            raise ValueError("Name a camera, or set state_based.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("Give the range's low end first, then its high end.")
        return self


class PamSettings(Settings):
    type: Literal["pam"] = "pam"
    gate: Gate = "pam"  # which signal decides on a takeover
    expert: str | None = None  # a run folder or a LeRobot checkpoint, in place of the task's script
    window: PositiveInt = 20  # k: the steps over which progress is judged
    delta: float = Field(0.0, ge=-1, le=1)  # the alarm is on while the signal is below this
    alpha: float = Field(0.6, ge=0, le=1)  # the chance of a takeover on each step with the alarm on
    beta: float = Field(0.0, ge=0, le=1)  # the same with it off
    takeover_steps: tuple[PositiveInt, PositiveInt] = (20, 60)  # the shortest and the longest takeover
    to_the_end: float = Field(0.0, ge=0, le=1)  # the share of takeovers that last to the episode's end
    speed: float = Field(0.5, gt=0, le=1)  # its top speed, as a share of the expert's
    reaction_steps: NonNegativeInt = 5  # the longest pause at the start of a takeover
    grip_delay: NonNegativeInt = 9  # steps by which it works the gripper later than the expert
    pause_chance: float = Field(0.02, ge=0, lt=1)  # of stopping to think, on each step
    pause_steps: tuple[PositiveInt, PositiveInt] = (3, 9)  # the shortest and the longest such pause
    noise: float = Field(0.15, ge=0, le=2)  # the standard deviation of its drift, as a share of the expert's speed
    demo_noise: float = Field(0.15, ge=0, le=2)  # the same in demos
    noise_memory: float = Field(0.9, ge=0, lt=1)  # how much of the drift carries into the next step

    @field_validator("takeover_steps", "pause_steps")
    @classmethod
    def _shortest_first(cls, steps: tuple[int, int]) -> tuple[int, int]:
        if steps[0] > steps[1]:
            raise ValueError("Give the shortest first, then the longest.")
        return steps

    @model_validator(mode="after")
    def _random_gate_fires(self) -> Self:
        if self.gate == "random" and not self.beta:
            raise ValueError("The random gate takes over with chance `beta` on each step. Set it above 0.")
        return self
