"""The settings of the demos and the VLA, as a recipe gives them. Free of torch, so that recipes load fast."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from qoil.common.settings import Settings


class DemoSettings(Settings):
    count: PositiveInt = 25  # how many to collect
    path: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = (
        None  # folders or Hub ids, in place of collecting
    )
    episodes: tuple[NonNegativeInt, ...] | None = Field(None, min_length=1)
    cameras: tuple[str, ...] | None = Field(None, min_length=1)
    state: tuple[str, ...] = Field(("observation.state",), min_length=1)
    action: tuple[str, ...] = Field(("action",), min_length=1)
    names: dict[str, str] | tuple[str, ...] | None = None  # the robot's names for the values: by old name, or in order
    keep_failures: bool = False  # use episodes that the dataset does not mark as successes
    trim_idle: bool = False  # cut a long standstill from the start of each

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()

    @model_validator(mode="after")
    def _episodes_are_of_one_dataset(self) -> Self:
        if self.episodes and len(self.paths) > 1:
            raise ValueError("`episodes` applies to one dataset, and `path` lists several.")
        return self


class BackboneSettings(Settings):
    """A SmolVLA built on a pretrained vision-language model, with a new action expert."""

    name: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    vision_layers: PositiveInt = 3
    language_layers: int = Field(2, ge=2)
    expert_width: float = Field(0.25, gt=0, le=2)
    image_size: int = Field(64, gt=0, le=2048, multiple_of=64)
    chunk_size: int = Field(16, ge=1, le=1000)
    max_action_dim: int = Field(1, ge=1, le=1024)  # shorter actions are padded to this, with noise
    denoising_steps: int = Field(1, ge=1, le=1000)  # one gives the mean plan, which is the best that 25 demos support
    shrink: bool = False  # tiny random weights in place of the pretrained ones, for tests


class VlaSettings(Settings):
    """The first of these that is set decides where the VLA comes from."""

    finetuned: str | None = None
    state_mlp: bool = False  # a cheap stand-in, for state-based recipes
    pretrained: str | None = None
    policy: str | None = None  # a LeRobot policy type, trained from scratch
    backbone: BackboneSettings = BackboneSettings()
    trusted: bool = False  # use it even if its plans on the demos are far from the demos' actions
    options: dict[str, Any] = Field(default_factory=dict)  # fields of LeRobot's config, for `pretrained` and `policy`

    @model_validator(mode="after")
    def _options_have_a_use(self) -> Self:
        if self.options and not (self.pretrained or self.policy):
            raise ValueError("`options` apply only with `pretrained` or `policy`.")
        return self


class FinetuneSettings(Settings):
    train: Literal["expert", "lora", "all"] = "expert"
    lora_rank: int = Field(16, ge=1, le=1024)
    steps: PositiveInt = 1200
    batch_size: int = Field(16, ge=1, le=65_536)
    lr: float | None = Field(None, gt=0, le=1)  # the policy's own by default
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    relative_actions: bool = True  # position targets are predicted as offsets from the present pose
    on_cpu: bool = False  # allow a long fine-tune of a pretrained model with no GPU
    save_every: PositiveInt = 200
