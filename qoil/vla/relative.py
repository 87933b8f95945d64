"""Position targets as offsets from the present pose, through LeRobot's own processor steps.

A small error in an absolute target is many steps' worth of motion. An offset is far easier to predict.
"""

from typing import Any

import torch
from lerobot.processor import NormalizerProcessorStep, UnnormalizerProcessorStep
from lerobot.processor.relative_action_processor import AbsoluteActionsProcessorStep, RelativeActionsProcessorStep
from torch import Tensor

from qoil.vla.data.demos import Demos

EXCLUDED = ["gripper"]  # as in LeRobot: a gripper's target is open or shut, wherever its fingers are
SAMPLED_FRAMES = 20_000


def targets_follow_the_state(demos: Demos) -> bool:
    """Whether the actions are targets for the first values of the state. Names alone do not settle it."""
    names = demos.layout.action
    joints = _mask(names, EXCLUDED)
    if names != demos.layout.state[: len(names)] or not joints.any():
        return False
    offsets = (demos.action - demos.state[:, : len(names)])[:, joints]
    return bool(offsets.square().mean() < demos.action[:, joints].var(0).mean() / 4)


def relative_actions(demos: Demos, chunk_size: int, excluded: list[str]) -> Tensor:
    """(targets, action): what the policy is trained to give, for its statistics."""
    frames = torch.arange(0, len(demos), max(len(demos) // SAMPLED_FRAMES, 1))
    chunks, padding = demos.chunks(frames, chunk_size)
    names = demos.layout.action
    return (chunks - (demos.state[frames, : len(names)] * _mask(names, excluded))[:, None])[~padding]


def add_relative_steps(preprocess: Any, postprocess: Any, names: tuple[str, ...]) -> None:
    """For a policy such as SmolVLA, whose config has no option for them."""
    relative = RelativeActionsProcessorStep(enabled=True, exclude_joints=EXCLUDED, action_names=list(names))
    absolute = AbsoluteActionsProcessorStep(enabled=True, relative_step=relative)
    preprocess.steps.insert(_index(preprocess, NormalizerProcessorStep), relative)
    postprocess.steps.insert(_index(postprocess, UnnormalizerProcessorStep) + 1, absolute)


def _index(pipeline: Any, kind: type) -> int:
    return next(index for index, step in enumerate(pipeline.steps) if isinstance(step, kind))


def _mask(names: tuple[str, ...], excluded: list[str]) -> Tensor:
    return torch.tensor([not any(word.lower() in name.lower() for word in excluded) for name in names])
