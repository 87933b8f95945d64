"""The learner's settings, as a recipe gives them. Free of torch, so that recipes load fast."""

from pydantic import Field

from qoil.rl.methods import MethodName
from qoil.settings import Settings


class LearnerSettings(Settings):
    method: MethodName = "qoil"
    bonus: float = Field(0.1, ge=0)
    discount: float = Field(0.99, gt=0, lt=1)
    stage_reward: float = Field(0.0, ge=0, lt=1)
    bc_weight: float = Field(1.0, ge=0)
    anchor_weight: float = Field(1.0, ge=0)
    feature_noise: float = Field(0.4, ge=0)
    critics: int = Field(2, ge=1, le=50)
    critic_width: int = Field(128, ge=1, le=4096)
    critic_warmup: int = Field(500, ge=0)
    target_rate: float = Field(0.005, gt=0, le=1)
    batch_size: int = Field(128, ge=1, le=65_536)
    lr: float = Field(5e-4, gt=0, le=1)
