from pathlib import Path
from typing import Any, Self

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.pretrained import PreTrainedPolicy
from lerobot.utils.constants import OBS_IMAGES, OBS_STATE
from torch import Tensor

from qoil.lerobot_policy.configuration_qoil import QoilConfig
from qoil.pipeline.deploy import Policy

_ONLY_ACTS = "Train a residual with `qoil-pipeline online`."


class QoilPolicy(PreTrainedPolicy):
    config_class = QoilConfig
    name = "qoil"

    def __init__(self, config: QoilConfig, source: str | Path) -> None:
        super().__init__(config)
        self._policy = Policy(source, config.vla, config.device, config.plan_ahead)
        self._chunks = 0
        # A checkpoint from the first release does not name its joints for LeRobot.
        config.action_feature_names = list(self._policy.layout.action)

    @classmethod
    def from_pretrained(cls, pretrained_name_or_path: str | Path, *, config: Any = None, **unused: Any) -> Self:
        return cls(config or PreTrainedConfig.from_pretrained(pretrained_name_or_path), pretrained_name_or_path)

    def reset(self) -> None:
        self._policy.reset()

    def select_action(self, batch: dict[str, Tensor], **unused: Any) -> Tensor:
        return batch[OBS_STATE].new_tensor([list(self._policy.select_action(self._observation(batch)).values())])

    def predict_action_chunk(self, batch: dict[str, Tensor], **unused: Any) -> Tensor:
        self._chunks += 1
        return batch[OBS_STATE].new_tensor(self._policy.plan(self._observation(batch), seed=self._chunks))[None]

    def _observation(self, batch: dict[str, Tensor]) -> dict[str, Any]:
        layout, state = self._policy.layout, batch[OBS_STATE]
        if len(state) != 1:
            raise ValueError(f"A qoil policy drives one robot, not {len(state)}. Set --eval.batch_size=1.")
        # LeRobot puts the state in the actions' order if the two have the same names.
        names = layout.action if set(layout.action) == set(layout.state) else layout.state
        observation: dict[str, Any] = dict(zip(names, state[0].tolist(), strict=True))
        for name in layout.cameras:
            frame = batch[name if name in batch else f"{OBS_IMAGES}.{name}"][0].permute(1, 2, 0)
            pixels = frame if frame.dtype == torch.uint8 else (frame * 255).round().byte()
            observation[name] = pixels.numpy(force=True)
        return observation

    def forward(self, batch: dict[str, Tensor]) -> Any:
        raise NotImplementedError(_ONLY_ACTS)

    def get_optim_params(self) -> Any:
        raise NotImplementedError(_ONLY_ACTS)
