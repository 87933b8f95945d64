"""The settings of the demos and the VLA, as a recipe gives them. Free of torch, so that recipes load fast."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from qoil.settings import Settings

STATE_MLP_CHUNK = 32


class DemoSettings(Settings):
    count: PositiveInt = 25  # how many to collect
    path: str | None = None  # a folder or a Hub id, in place of collecting
    episodes: tuple[NonNegativeInt, ...] | None = Field(None, min_length=1)
    cameras: tuple[str, ...] | None = Field(None, min_length=1)
    state: tuple[str, ...] = Field(("observation.state",), min_length=1)
    action: tuple[str, ...] = Field(("action",), min_length=1)


class BackboneSettings(Settings):
    """A SmolVLA built on a pretrained vision-language model, with a new action expert."""

    name: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    vision_layers: PositiveInt = 3
    language_layers: int = Field(2, ge=2)
    expert_width: float = Field(0.25, gt=0, le=2)
    image_size: int = Field(64, gt=0, le=2048, multiple_of=64)
    chunk_size: int = Field(32, ge=1, le=1000)
    max_action_dim: int = Field(32, ge=1, le=1024)  # shorter actions are padded to this with noise
    denoising_steps: int = Field(4, ge=1, le=1000)
    shrink: bool = False  # tiny random weights in place of the pretrained ones, for tests


class VlaSettings(Settings):
    """The first of these that is set decides where the VLA comes from."""

    finetuned: str | None = None
    state_mlp: bool = False  # a cheap stand-in, for state-based recipes
    pretrained: str | None = None
    policy: str | None = None  # a LeRobot policy type, trained from scratch
    backbone: BackboneSettings = BackboneSettings()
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
    save_every: PositiveInt = 200
