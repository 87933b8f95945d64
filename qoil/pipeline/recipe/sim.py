"""The robot and operator blocks of a recipe in simulation."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from qoil.settings import Settings

type Gate = Literal["pam", "suboptimality", "random"]


class SimRobotSettings(Settings):
    type: Literal["sim"]
    task: str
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


class MazeSettings(Settings):
    type: Literal["maze"]
    max_steps: int = Field(120, ge=1, le=100_000)
    noise: float = Field(0.2, ge=0, le=1)


class PamSettings(Settings):
    type: Literal["pam"] = "pam"
    gate: Gate = "pam"
    expert: str | None = None  # a run folder whose policy and critic replace the task's script
    window: PositiveInt = 12
    delta: float = Field(0.0, ge=-1, le=1)
    alpha: float = Field(0.6, ge=0, le=1)
    beta: float = Field(0.0, ge=0, le=1)
    takeover_steps: tuple[PositiveInt, PositiveInt] = (10, 40)
    to_the_end: float = Field(0.0, ge=0, le=1)
    noise: float = Field(0.25, ge=0, le=2)
    demo_noise: float = Field(0.25, ge=0, le=2)
    noise_memory: float = Field(0.5, ge=0, lt=1)

    @field_validator("takeover_steps")
    @classmethod
    def _shortest_first(cls, steps: tuple[int, int]) -> tuple[int, int]:
        if steps[0] > steps[1]:
            raise ValueError("Give the shortest takeover first, then the longest.")
        return steps

    @model_validator(mode="after")
    def _random_gate_fires(self) -> Self:
        if self.gate == "random" and not self.beta:
            raise ValueError("The random gate takes over with chance `beta` on each step. Set it above 0.")
        return self
