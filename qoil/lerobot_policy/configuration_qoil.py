from dataclasses import dataclass

from lerobot.configs import PreTrainedConfig


@PreTrainedConfig.register_subclass("qoil")
@dataclass
class QoilConfig(PreTrainedConfig):
    vla: str | None = None  # where the VLA is, if not beside the residual

    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def validate_features(self) -> None:
        pass  # the residual's own file says what it takes

    def get_optimizer_preset(self) -> None:
        raise NotImplementedError("Train a residual with `qoil-pipeline online`.")

    def get_scheduler_preset(self) -> None:
        return None
