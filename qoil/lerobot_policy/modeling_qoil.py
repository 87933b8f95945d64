from pathlib import Path
from typing import Any, Self

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.pretrained import PreTrainedPolicy
from lerobot.utils.constants import OBS_IMAGES, OBS_STATE
from torch import Tensor

from qoil.lerobot_policy.configuration_qoil import QoilConfig
from qoil.pipeline.deploy import Policy

_ONLY_ACTS = "A qoil policy acts one step at a time, through select_action."


class QoilPolicy(PreTrainedPolicy):
    config_class = QoilConfig
    name = "qoil"

    def __init__(self, config: QoilConfig, source: str | Path) -> None:
        super().__init__(config)
        self._policy = Policy(source, config.vla, config.device)

    @classmethod
    def from_pretrained(cls, pretrained_name_or_path: str | Path, *, config: Any = None, **unused: Any) -> Self:
        return cls(config or PreTrainedConfig.from_pretrained(pretrained_name_or_path), pretrained_name_or_path)

    def reset(self) -> None:
        self._policy.reset()

    def select_action(self, batch: dict[str, Tensor], **unused: Any) -> Tensor:
        layout, state = self._policy.layout, batch[OBS_STATE]
        if len(state) != 1:
            raise ValueError(f"A qoil policy drives one robot, and this batch has {len(state)}.")
        observation: dict[str, Any] = dict(zip(layout.state, state[0].tolist(), strict=True))
        for name in layout.cameras:
            frame = batch[f"{OBS_IMAGES}.{name}"][0].permute(1, 2, 0)
            observation[name] = (frame if frame.dtype == torch.uint8 else (frame * 255).round().byte()).numpy(
                force=True
            )
        return state.new_tensor([list(self._policy.select_action(observation).values())])

    def predict_action_chunk(self, batch: dict[str, Tensor], **unused: Any) -> Tensor:
        raise NotImplementedError(_ONLY_ACTS)

    def forward(self, batch: dict[str, Tensor]) -> Any:
        raise NotImplementedError(_ONLY_ACTS)

    def get_optim_params(self) -> Any:
        raise NotImplementedError(_ONLY_ACTS)
