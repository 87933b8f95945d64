"""Every field of a recipe. `docs/recipes.md` says what each one means."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from qoil.pipeline.recipe.sim import PamSettings, SimRobotSettings
from qoil.rl.settings import LearnerSettings
from qoil.settings import Settings
from qoil.vla.settings import FinetuneSettings, VlaSettings


class DemoSettings(Settings):
    count: PositiveInt = 25
    path: Path | None = None


class ResidualSettings(Settings):
    horizon: PositiveInt = 8
    width: int = Field(256, ge=1, le=4096)
    components: int = Field(64, ge=1, le=4096)


class OnlineSettings(LearnerSettings):
    steps: PositiveInt = 6000
    updates_per_step: float = Field(1.0, gt=0, le=100)


class EvaluateSettings(Settings):
    trials: PositiveInt = 50


class Recipe(Settings):
    version: Literal[1] = 1
    out: Path
    seed: NonNegativeInt = 0
    instruction: str = Field(min_length=1)
    robot: SimRobotSettings
    operator: PamSettings
    demos: DemoSettings = DemoSettings()
    vla: VlaSettings = VlaSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    residual: ResidualSettings = ResidualSettings()
    online: OnlineSettings = OnlineSettings()
    evaluate: EvaluateSettings = EvaluateSettings()

    @model_validator(mode="after")
    def _plans_cover_windows(self) -> Self:
        if self.vla.chunk_size < 2 * self.residual.horizon:
            raise ValueError(
                f"vla.chunk_size ({self.vla.chunk_size}) must be at least twice "
                f"residual.horizon ({self.residual.horizon})."
            )
        return self
