"""The learner's settings, as a recipe gives them. Free of torch, so that recipes load fast."""

from typing import Any, Literal

from pydantic import Field, model_validator

from qoil.settings import Settings

type MethodName = Literal["qoil", "qoil-no-bc", "one-critic", "bc-rl", "hil", "hg-dagger", "sirius", "pvp", "rlif"]

WITHOUT_ADDITIONS = {
    "anchor_weight": 0.0,
    "base_prior": 0.0,
    "whiten": False,
    "clone_demos": False,
    "overlap": False,
    "average": False,
    "damping": False,
    "feature_noise": 0.0,
    "weight_decay": 0.0,
    "critic_warmup": 0,
}


class LearnerSettings(Settings):
    method: MethodName = "qoil"
    preset: Literal["default", "published"] = "default"  # `published` turns off every addition, whatever it is set to
    bonus: float = Field(0.1, ge=0)
    discount: float = Field(0.99, gt=0, lt=1)
    stage_reward: float = Field(0.0, ge=0, lt=1)
    bc_weight: float = Field(1.0, ge=0)
    critics: int = Field(2, ge=1, le=50)
    critic_width: int = Field(128, ge=1, le=4096)
    critic_depth: int = Field(2, ge=1, le=10)
    target_rate: float = Field(0.005, gt=0, le=1)
    batch_size: int = Field(128, ge=1, le=65_536)
    lr: float = Field(5e-4, gt=0, le=1)

    # Our additions, which apply to every method.
    anchor_weight: float = Field(1.0, ge=0)
    base_prior: float = Field(0.0, ge=0)  # in steps under takeover
    whiten: bool = False
    clone_demos: bool = True
    overlap: bool = True
    average: bool = True
    damping: bool = True
    feature_noise: float = Field(0.4, ge=0)
    weight_decay: float = Field(2.0, ge=0, le=100)
    critic_warmup: int = Field(500, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        published = isinstance(given, dict) and given.get("preset") == "published"
        return given | WITHOUT_ADDITIONS if published else given
