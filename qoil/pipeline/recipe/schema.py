"""Every field of a recipe. `docs/recipes.md` says what each one means."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.recipe.sim import MazeSettings, PamSettings, SimRobotSettings
from qoil.rl.settings import LearnerSettings
from qoil.settings import Settings
from qoil.vla.settings import DemoSettings, FinetuneSettings, VlaSettings


class ResidualSettings(Settings):
    pretrained: str | None = None  # a folder or a Hub id to start from
    horizon: PositiveInt = 8
    width: int = Field(256, ge=1, le=4096)
    components: int = Field(64, ge=1, le=4096)


class OnlineSettings(LearnerSettings):
    steps: PositiveInt = 6000
    updates_per_step: float = Field(1.0, gt=0, le=100)
    feature_stride: PositiveInt = 2
    keep_every: PositiveInt = 20
    push_to: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")


class EvaluateSettings(Settings):
    trials: PositiveInt = 50
    others: dict[str, str] = Field(default_factory=dict)  # more residuals on the same base, by name


class Recipe(Settings):
    version: Literal[1] = 1
    out: Path
    seed: NonNegativeInt = 0
    instruction: str | None = Field(None, min_length=1)
    robot: SimRobotSettings | MazeSettings | RigSettings = Field(discriminator="type")
    operator: PamSettings | PersonSettings = Field(discriminator="type")
    demos: DemoSettings = DemoSettings()
    vla: VlaSettings | None = VlaSettings()  # None learns from scratch, with no base and no demos
    finetune: FinetuneSettings = FinetuneSettings()
    residual: ResidualSettings = ResidualSettings()
    online: OnlineSettings = OnlineSettings()
    evaluate: EvaluateSettings = EvaluateSettings()

    @field_validator("out")
    @classmethod
    def _expand_home(cls, out: Path) -> Path:
        return out.expanduser()  # a shell leaves the ~ in --out=~/runs alone

    @property
    def on_the_clock(self) -> bool:
        return not isinstance(self.operator, PamSettings)

    @property
    def simulated(self) -> bool:
        return not isinstance(self.robot, RigSettings) or self.robot.driver.get("type") == "rehearsal"

    @property
    def scripted(self) -> bool:
        return isinstance(self.operator, PamSettings) or bool(getattr(self.operator, "stand_in", None))

    def for_evaluation(self) -> Self:
        """A simulated task scores itself, so nobody need sit through its trials."""
        return self if isinstance(self.robot, RigSettings) else self.model_copy(update={"operator": PamSettings()})

    @model_validator(mode="after")
    def _operator_suits_robot(self) -> Self:
        if self.scripted and not self.simulated:
            raise ValueError("A scripted operator works only in simulation and on the rehearsal rig.")
        on_rig, device = isinstance(self.robot, RigSettings), getattr(self.operator, "device", None)
        if on_rig and not device:
            raise ValueError(
                "On the rehearsal rig, the scripted operator is `stand_in`, in an operator of type person."
            )
        if not on_rig and (isinstance(device, LeaderSettings) or getattr(self.operator, "stand_in", None)):
            raise ValueError("A leader or a stand-in needs a robot of type lerobot.")
        if isinstance(self.robot, MazeSettings) != (self.vla is None):
            raise ValueError("The maze needs `vla: null`, and every other robot needs a VLA.")
        if taken := {"base", "residual"} & set(self.evaluate.others):
            raise ValueError(f"evaluate.others: the name '{taken.pop()}' is taken. Choose another.")
        return self
