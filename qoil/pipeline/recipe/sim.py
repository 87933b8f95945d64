"""The robot and operator blocks of a recipe in simulation."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from qoil.settings import Settings


class SimRobotSettings(Settings):
    type: Literal["sim"]
    task: str
    cameras: tuple[str, ...] = Field(("robot0_eye_in_hand",), min_length=1)
    image_size: int = Field(64, ge=16, le=2048)
    max_steps: int = Field(100, ge=1, le=100_000)
    reach: float = Field(1.0, ge=0, le=2)
    grip_reach: float = Field(2.0, ge=0, le=2)
    noise: float = Field(0.08, ge=0, le=1)


class MazeSettings(Settings):
    type: Literal["maze"]
    max_steps: int = Field(120, ge=1, le=100_000)
    noise: float = Field(0.2, ge=0, le=1)


class PamSettings(Settings):
    type: Literal["pam"] = "pam"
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
