"""Every field of a recipe. `docs/recipes.md` says what each one means."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.recipe.sim import MazeSettings, PamSettings, SimRobotSettings
from qoil.rl.settings import LearnerSettings, MethodName
from qoil.settings import Settings
from qoil.vla.settings import DemoSettings, FinetuneSettings, VlaSettings


class ResidualSettings(Settings):
    pretrained: str | None = None  # a folder or a Hub id to start from
    horizon: PositiveInt = 8
    width: int = Field(256, ge=1, le=4096)
    depth: int = Field(2, ge=1, le=10)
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


class CompareSettings(Settings):
    methods: tuple[MethodName, ...] = Field(("qoil", "bc-rl", "hil", "hg-dagger"), min_length=1)
    seeds: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=1)
    # By name, changes to the recipe that every method is run under.
    settings: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], dict[str, Any]] = Field({"default": {}}, min_length=1)
    every: PositiveInt = 1000  # training steps between evaluations
    trials: PositiveInt = 30
    target: float = Field(0.8, gt=0, le=1)
    stop_at_target: bool = False
    workers: PositiveInt | None = None  # one for each core by default
    ray: str | None = None  # a cluster's address


class Recipe(Settings):
    version: Literal[1] = 1
    out: Path
    seed: NonNegativeInt = 0
    instruction: str | None = Field(None, min_length=1)
    robot: SimRobotSettings | MazeSettings | RigSettings = Field(discriminator="type")
    operator: PamSettings | PersonSettings = Field(discriminator="type")
    demos: DemoSettings = DemoSettings()
    vla: VlaSettings | None = VlaSettings()  # None learns from scratch, with no base
    finetune: FinetuneSettings = FinetuneSettings()
    residual: ResidualSettings = ResidualSettings()
    online: OnlineSettings = OnlineSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    compare: CompareSettings = CompareSettings()

    @model_validator(mode="before")
    @classmethod
    def _no_decay_without_a_base(cls, given: Any) -> Any:
        """Weight decay draws a residual back to its base, and would draw a policy without one to a standstill."""
        if isinstance(given, dict) and given.get("vla", {}) is None and isinstance(given.get("online", {}), dict):
            return given | {"online": {"weight_decay": 0} | given.get("online", {})}
        return given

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

    @property
    def state_based(self) -> bool:
        return isinstance(self.robot, MazeSettings) or getattr(self.robot, "state_based", False)

    @property
    def uses_demos(self) -> bool:
        return not isinstance(self.robot, MazeSettings)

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
        if isinstance(self.robot, MazeSettings) and self.vla:
            raise ValueError("The maze needs `vla: null`.")
        if (not self.vla or self.vla.state_mlp) and not self.state_based:
            raise ValueError("Without a VLA nothing sees the cameras. It needs a simulated robot that is state_based.")
        if getattr(getattr(self.operator, "stand_in", None), "expert", None):
            raise ValueError("operator.stand_in.expert: a stand-in can use only the task's script.")
        if taken := {"base", "residual"} & set(self.evaluate.others):
            raise ValueError(f"evaluate.others: the name '{taken.pop()}' is taken. Choose another.")
        return self
