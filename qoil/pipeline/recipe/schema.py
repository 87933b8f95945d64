"""Every field of a recipe. `docs/recipes.md` says what each one means."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from qoil.common.paths import expand_home
from qoil.common.settings import Settings
from qoil.pipeline.recipe.rig import LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.recipe.sim import EnvSettings, MazeSettings, PamSettings, SimRobotSettings
from qoil.rl.settings import LearnerSettings, MethodName
from qoil.vla.settings import DemoSettings, FinetuneSettings, VlaSettings


class ResidualSettings(Settings):
    pretrained: str | None = None  # a folder or a Hub id to start from
    horizon: int = Field(8, ge=1, le=500)  # control steps in one corrected slice
    width: int = Field(256, ge=1, le=4096)  # units in each hidden layer
    depth: int = Field(2, ge=1, le=10)  # hidden layers
    components: int = Field(256, ge=1, le=4096)  # principal components kept of the image features


class OnlineSettings(LearnerSettings):
    # These change nothing in what is learned from the episodes.
    BESIDE_LEARNING: ClassVar = {"steps", "keep_every", "hands_off_every", "detector", "push_to"}

    steps: PositiveInt = 6000  # control steps to train for
    feature_stride: PositiveInt = 2  # the learner encodes one frame in this many
    keep_every: PositiveInt = 20  # episodes between kept checkpoints
    hands_off_every: NonNegativeInt | None = None  # one episode in this many is left to the robot. 0 is none
    detector: Literal["off", "shadow", "judge"] | None = None  # of success: it runs beside the operator, or decides
    push_to: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")


class EvaluateSettings(Settings):
    trials: PositiveInt = 50
    demos_only: bool = True  # also try the residual as the demos alone leave it
    checkpoints: tuple[NonNegativeInt, ...] = ()  # earlier residuals of this run, by their episodes
    others: dict[str, str] = Field(default_factory=dict)  # more residuals on the same base, by name
    workers: PositiveInt | None = None  # processes that share a simulation's trials. Up to four by default


class DistillSettings(Settings):
    steps: PositiveInt | None = None  # by default, as many passes over the data as fine-tuning made
    rollouts: NonNegativeInt = 100  # fresh episodes of the finished policy, in lock-step simulation alone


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
    version: Literal[2] = 2
    out: Path
    seed: NonNegativeInt = 0
    instruction: str | None = Field(None, min_length=1)
    server: str | None = Field(None, pattern=r"^([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}$")  # of `serve`, as HOST:PORT
    tracker: Literal["trackio", "wandb"] | None = None  # where metrics go, besides TensorBoard
    robot: SimRobotSettings | MazeSettings | EnvSettings | RigSettings = Field(discriminator="type")
    operator: PamSettings | PersonSettings = Field(discriminator="type")
    demos: DemoSettings = DemoSettings()
    vla: VlaSettings | None = VlaSettings()  # None learns from scratch, with no base
    finetune: FinetuneSettings = FinetuneSettings()
    residual: ResidualSettings = ResidualSettings()
    online: OnlineSettings = OnlineSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    distill: DistillSettings = DistillSettings()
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
        return expand_home(out)

    @property
    def on_the_clock(self) -> bool:
        lock_step = isinstance(self.robot, RigSettings) and self.robot.lock_step
        return not lock_step and not isinstance(self.operator, PamSettings)

    @property
    def plan_delay(self) -> int:
        return self.robot.plan_delay if isinstance(self.robot, RigSettings) else 0

    @property
    def scripted(self) -> bool:
        return isinstance(self.operator, PamSettings) or bool(getattr(self.operator, "stand_in", None))

    @property
    def hands_off_every(self) -> int:
        """They tell a person how well it is going. A script has no use for that."""
        given = self.online.hands_off_every
        return given if given is not None else 0 if self.scripted else 5

    @property
    def detector(self) -> str:
        return self.online.detector or ("off" if self.robot.simulated else "shadow")

    def for_evaluation(self) -> Self:
        """A simulated task scores itself, so nobody need sit through its trials."""
        if isinstance(self.robot, RigSettings):
            return self
        online = self.online.model_copy(update={"detector": "off"})
        return self.model_copy(update={"operator": PamSettings(), "online": online})

    @model_validator(mode="after")
    def _operator_suits_robot(self) -> Self:
        if self.scripted and not self.robot.simulated:
            raise ValueError("A scripted operator works only in simulation and on the rehearsal rig.")
        on_rig, device = isinstance(self.robot, RigSettings), getattr(self.operator, "device", None)
        if on_rig and not device:
            raise ValueError(
                "On the rehearsal rig, the scripted operator is `stand_in`, in an operator of type person."
            )
        if getattr(self.robot, "lock_step", False) and not self.scripted:
            raise ValueError("Lock-step does not wait for a person. It needs operator.stand_in.")
        if isinstance(self.robot, EnvSettings) and not (self.robot.scripted or device or self.operator.expert):  # type: ignore[union-attr]
            raise ValueError(
                "This env has no script to operate it. Set operator.expert to a trained policy, or operate it "
                "yourself with `operator: {type: person, device: {type: keyboard}}` and --console."
            )
        if not on_rig and (isinstance(device, LeaderSettings) or getattr(self.operator, "stand_in", None)):
            raise ValueError("A leader or a stand-in needs a robot of type lerobot.")
        if self.vla and not self.robot.uses_demos:
            raise ValueError(f"The {self.robot.type} needs `vla: null`.")
        if (not self.vla or self.vla.state_mlp) and not self.robot.state_based:
            raise ValueError("Without a VLA nothing sees the cameras. It needs a simulated robot that is state_based.")
        if getattr(getattr(self.operator, "stand_in", None), "expert", None):
            raise ValueError("operator.stand_in.expert: a stand-in can use only the task's script.")
        if taken := {"base", "demos_only", "residual", "distilled"} & set(self.evaluate.others):
            raise ValueError(f"evaluate.others: the name '{taken.pop()}' is taken. Choose another.")
        return self
