from dataclasses import dataclass, field

from lerobot.configs import NormalizationMode, PreTrainedConfig


@PreTrainedConfig.register_subclass("qoil")
@dataclass
class QoilConfig(PreTrainedConfig):
    vla: str | None = None  # where the VLA is, if not beside the residual
    plan_ahead: bool | None = None  # as in Policy
    action_feature_names: list[str] | None = None
    chunk_size: int | None = None
    normalization_mapping: dict[str, NormalizationMode] = field(default_factory=dict)

    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def validate_features(self) -> None:
        pass  # the residual's own file says what it takes

    def get_optimizer_preset(self) -> None:
        raise NotImplementedError("Train a residual with `qoil-pipeline online`.")

    def get_scheduler_preset(self) -> None:
        return None
