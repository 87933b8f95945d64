"""The policy that fine-tuning starts from, fitted to the demos' cameras and joints."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import draccus
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.policies.factory import make_pre_post_processors
from lerobot.utils.constants import ACTION, IMAGENET_STATS, OBS_IMAGES, OBS_STATE

from qoil.common.errors import UserError, suggest
from qoil.common.layout import Layout
from qoil.vla.backbone import backbone_config, load_backbone_weights, smolvla_config
from qoil.vla.checkpoint import (
    Checkpoint,
    build_policy,
    load_checkpoint,
    load_policy,
    read_config,
    require_chunks,
    require_tokenizer,
)
from qoil.vla.data.demos import Demos, statistics_of
from qoil.vla.files import BACKBONE, find_checkpoint
from qoil.vla.relative import EXCLUDED, add_relative_steps, relative_actions, targets_follow_the_state
from qoil.vla.settings import FinetuneSettings, VlaSettings


def starting_checkpoint(
    settings: VlaSettings, finetune: FinetuneSettings, demos: Demos, scratch: Path, device: torch.device
) -> Checkpoint:
    if settings.finetuned:  # it already fits the robot, and keeps its statistics
        return load_checkpoint(find_checkpoint(settings.finetuned, "vla.finetuned"), device)
    config = _config(settings, device) or smolvla_config(settings.backbone, scratch / BACKBONE, device)
    require_chunks(config)
    _fit_to_demos(config, demos.layout, new=not settings.pretrained)
    relative = finetune.relative_actions and targets_follow_the_state(demos)
    if hasattr(config, "use_relative_actions"):
        relative = config.use_relative_actions = settings.options.get("use_relative_actions", relative)
    if hasattr(config, "train_expert_only"):
        config.train_expert_only = config.freeze_vision_encoder = finetune.train != "all"
    if settings.pretrained:
        policy = load_policy(find_checkpoint(settings.pretrained, "vla.pretrained"), config)
    else:
        policy = build_policy(config)
        if not settings.policy:
            load_backbone_weights(policy, settings.backbone)
    return Checkpoint(policy.to(device), *_processors(config, demos, relative))


def _processors(config: Any, demos: Demos, relative: bool) -> tuple[Any, Any]:
    pixels = {name: torch.tensor(values) for name, values in IMAGENET_STATS.items()}
    statistics = demos.statistics() | dict.fromkeys(config.image_features, pixels)
    if relative:
        excluded = getattr(config, "relative_exclude_joints", EXCLUDED)
        statistics[ACTION] = statistics_of(relative_actions(demos, len(config.action_delta_indices), excluded))
    preprocess, postprocess = make_pre_post_processors(config, dataset_stats=statistics)
    if relative and not hasattr(config, "use_relative_actions"):
        add_relative_steps(preprocess, postprocess, demos.layout.action)
    return preprocess, postprocess


def chunk_size(settings: VlaSettings) -> int:
    if config := _config(settings, torch.device("cpu")):
        return len(config.action_delta_indices or ())
    backbone_config(settings.backbone)
    return settings.backbone.chunk_size


def _config(settings: VlaSettings, device: torch.device) -> Any:
    if settings.pretrained:
        config = read_config(find_checkpoint(settings.pretrained, "vla.pretrained", weights=False), device)
        kind, given = type(config), draccus.encode(config)
    elif settings.policy:
        if settings.policy not in (kinds := PreTrainedConfig.get_known_choices()):
            raise UserError(f"vla.policy: LeRobot has no policy '{settings.policy}'. {suggest(settings.policy, kinds)}")
        kind, given = kinds[settings.policy], {"device": str(device)}
    else:
        return None
    names = [field.name for field in fields(kind)]
    if unknown := settings.options.keys() - set(names):
        name = min(unknown)
        raise UserError(f"vla.options: {kind.__name__} has no field '{name}'. {suggest(name, names)}")
    try:
        config = draccus.decode(kind, given | settings.options)
    except (draccus.utils.DraccusException, TypeError, ValueError) as error:
        raise UserError(f"vla.options: {error} {error.__cause__ or ''}") from None
    require_tokenizer(config)
    return config


def _fit_to_demos(config: Any, layout: Layout, new: bool) -> None:
    """SmolVLA and pi0.5 have no weights for a particular camera or joint, so those of the demos replace theirs."""
    if not layout.cameras:
        raise UserError("The demos have no camera, and a VLA needs one.")
    config.input_features = {OBS_STATE: PolicyFeature(FeatureType.STATE, (len(layout.state),))} | {
        f"{OBS_IMAGES}.{name}": PolicyFeature(FeatureType.VISUAL, (3, *size)) for name, size in layout.cameras.items()
    }
    config.output_features = {ACTION: PolicyFeature(FeatureType.ACTION, (len(layout.action),))}
    config.push_to_hub = False
    for name, value in (("empty_cameras", 0), ("action_feature_names", list(layout.action))):
        if hasattr(config, name):
            setattr(config, name, value)
    for limit, names in (("max_state_dim", layout.state), ("max_action_dim", layout.action)):
        if len(names) > getattr(config, limit, len(names)):
            if not new:
                raise UserError(
                    f"The demos have {len(names)} values where the pretrained model takes {getattr(config, limit)} "
                    f"({limit}). Choose fewer columns with demos.state and demos.action."
                )
            setattr(config, limit, len(names))
