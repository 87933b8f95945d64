"""A new SmolVLA on a trimmed SmolVLM2 backbone."""

from pathlib import Path
from typing import Any

import torch
from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from qoil.common.errors import UserError
from qoil.vla.settings import BackboneSettings


def backbone_config(settings: BackboneSettings) -> Any:
    try:
        config = AutoConfig.from_pretrained(settings.name)
    except (OSError, ValueError) as error:
        raise UserError(f"vla.backbone.name: cannot load '{settings.name}'. {error}") from None
    if config.model_type != "smolvlm":
        raise UserError(f"vla.backbone.name: '{settings.name}' is a {config.model_type} model, not SmolVLM2.")
    for key, part in (("vision_layers", config.vision_config), ("language_layers", config.text_config)):
        if getattr(settings, key) > part.num_hidden_layers:
            raise UserError(f"vla.backbone.{key}: '{settings.name}' has only {part.num_hidden_layers} layers.")
        part.num_hidden_layers = getattr(settings, key)
        part.dtype = torch.float32
    if settings.shrink:
        small = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        config.vision_config.update(small)
        config.text_config.update({**small, "num_key_value_heads": 1, "head_dim": 16})
    return config


def smolvla_config(settings: BackboneSettings, folder: Path, device: torch.device) -> SmolVLAConfig:
    """LeRobot has no option to trim the vision tower, so it is pointed at a trimmed config in `folder`."""
    backbone_config(settings).save_pretrained(folder)
    AutoProcessor.from_pretrained(settings.name).save_pretrained(folder)
    return SmolVLAConfig(
        vlm_model_name=str(folder.resolve()),
        num_vlm_layers=settings.language_layers,
        expert_width_multiplier=settings.expert_width,
        resize_imgs_with_padding=(settings.image_size, settings.image_size),
        chunk_size=settings.chunk_size,
        n_action_steps=settings.chunk_size,
        max_action_dim=settings.max_action_dim,
        num_steps=settings.denoising_steps,
        optimizer_lr=1e-3,  # SmolVLA's own rate is for an expert that is already trained
        device=str(device),
    )


def load_backbone_weights(policy: Any, settings: BackboneSettings) -> None:
    if not settings.shrink:
        config = backbone_config(settings)
        pretrained = AutoModelForImageTextToText.from_pretrained(settings.name, config=config, dtype=torch.float32)
        policy.model.vlm_with_expert.vlm.load_state_dict(pretrained.state_dict())
