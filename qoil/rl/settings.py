"""The learner's settings, as a recipe gives them. Free of torch, so that recipes load fast."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qoil.common.layout import Layout
from qoil.common.settings import Settings

type MethodName = Literal["qoil", "qoil-no-bc", "one-critic", "bc-rl", "hil", "hg-dagger", "sirius", "pvp", "rlif"]

# Where the paper differs from our defaults. A recipe may still set any of these.
PUBLISHED = {"anchor_weight": 0.0, "clone_demos": False, "demo_share": 1.0, "updates_per_step": 2.0}
DISCOUNT_RATE = 4  # a reward at the time limit is worth exp(-4) at the start
Q_TRUST = 500  # the critics' weight, times the time limit and the action's size
MOST_Q_WEIGHT_WITH_CAMERAS = 0.15


class LearnerSettings(Settings):
    method: MethodName = "qoil"  # a row of methods.METHODS
    preset: Literal["default", "published"] = "default"

    # The critics.
    bonus: float = Field(0.1, ge=0)  # b: what a window under takeover adds to the optimistic target
    discount: float | None = Field(None, gt=0, lt=1)  # gamma, for each control step. From the time limit by default
    stage_reward: float = Field(0.0, ge=0, lt=1)  # the share of an episode's reward that earlier stages pay
    critics: int = Field(2, ge=1, le=50)  # in each ensemble
    critic_width: int = Field(128, ge=1, le=4096)  # units in each hidden layer
    critic_depth: int = Field(2, ge=1, le=10)  # hidden layers

    # The actor's loss.
    q_weight: float | None = Field(None, ge=0)  # the weight of the critics' value. From the task by default
    q_ramp_episodes: int = Field(50, ge=1)  # that weight rises from 0 over this many online episodes
    bc_weight: float = Field(1.0, ge=0)  # lambda: the weight of cloning the operator
    anchor_weight: float = Field(1.0, ge=0)  # the weight of cloning the robot's own successes
    clone_demos: bool = True  # go on cloning the demos once there are online episodes

    # Updates.
    demo_updates: int = Field(2000, ge=0)  # on the demos alone, before the first episode
    updates_per_step: float = Field(0.5, gt=0, le=100)  # for each online control step
    batch_size: int = Field(128, ge=1, le=65_536)  # windows in each update
    demo_share: float = Field(1 / 3, ge=0, le=1)  # the most of a batch that is demos, once there are episodes
    lr: float = Field(5e-4, gt=0, le=1)  # AdamW's, for the actor and the critics
    weight_decay: float = Field(2.0, ge=0, le=100)  # AdamW's, for the actor alone
    feature_noise: float = Field(0.4, ge=0)  # the standard deviation of noise on the image features
    target_rate: float = Field(0.005, gt=0, le=1)  # tau: how far the running averages move in each update

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        published = isinstance(given, dict) and given.get("preset") == "published"
        return PUBLISHED | given if published else given

    def for_task(self, time_limit: int, layout: Layout) -> Self:
        """With what must vary derived.

        In a long task one slice changes the value little, and with many action values a critic's slope is mostly
        noise. With cameras, a critic can tell episodes apart and learn their returns by heart. In each case the critics
        deserve less weight.
        """
        trust = min(Q_TRUST / time_limit / len(layout.action), MOST_Q_WEIGHT_WITH_CAMERAS if layout.cameras else 1)
        q_weight = trust if self.q_weight is None else self.q_weight
        discount = self.discount or time_limit / (time_limit + DISCOUNT_RATE)
        return self.model_copy(update={"discount": discount, "q_weight": q_weight})
