"""The VLA's settings, as a recipe gives them. Free of torch, so that recipes load fast."""

from pydantic import Field, PositiveInt

from qoil.settings import Settings


class BackboneSettings(Settings):
    """A SmolVLA built on a pretrained vision-language model, with a new action expert."""

    name: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    vision_layers: PositiveInt = 3
    language_layers: int = Field(2, ge=2)
    expert_width: float = Field(0.25, gt=0, le=2)
    shrink: bool = False  # tiny random weights in place of the pretrained ones, for tests


class VlaSettings(Settings):
    backbone: BackboneSettings = BackboneSettings()
    image_size: int = Field(64, gt=0, le=2048, multiple_of=64)
    chunk_size: int = Field(32, ge=1, le=1000)
    denoising_steps: int = Field(4, ge=1, le=1000)


class FinetuneSettings(Settings):
    steps: PositiveInt = 1200
    batch_size: int = Field(16, ge=1, le=65_536)
    lr: float = Field(1e-3, gt=0, le=1)
    save_every: PositiveInt = 200
