"""A LeRobot policy with its processors: built for a set of demos, saved, and loaded strictly."""

import contextlib
import hashlib
import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from safetensors import SafetensorError
from safetensors.torch import load_model

from qoil.errors import UserError
from qoil.storage import atomic
from qoil.vla.backbone import backbone_config, new_smolvla
from qoil.vla.demos import Demos
from qoil.vla.settings import VlaSettings

BACKBONE = "backbone"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    policy: Any
    preprocess: Any
    postprocess: Any


def check_source(settings: VlaSettings) -> None:
    """Raise if what fine-tuning starts from cannot be had."""
    backbone_config(settings.backbone)


def new_checkpoint(settings: VlaSettings, demos: Demos, scratch: Path, device: torch.device) -> Checkpoint:
    """The policy that fine-tuning starts from."""
    layout = demos.layout
    inputs = {
        f"{OBS_IMAGES}.{name}": PolicyFeature(FeatureType.VISUAL, (3, *size)) for name, size in layout.cameras.items()
    }
    with contextlib.redirect_stdout(io.StringIO()):  # LeRobot narrates
        policy = new_smolvla(
            settings.backbone,
            scratch / BACKBONE,
            input_features={OBS_STATE: PolicyFeature(FeatureType.STATE, (len(layout.state),)), **inputs},
            output_features={ACTION: PolicyFeature(FeatureType.ACTION, (len(layout.action),))},
            max_state_dim=max(32, len(layout.state)),
            max_action_dim=max(32, len(layout.action)),
            chunk_size=settings.chunk_size,
            n_action_steps=settings.chunk_size,
            num_steps=settings.denoising_steps,
            resize_imgs_with_padding=(settings.image_size, settings.image_size),
            device=device.type,
            push_to_hub=False,
        )
    return Checkpoint(policy.to(device), *make_pre_post_processors(policy.config, dataset_stats=demos.statistics()))


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """Write a folder that stock LeRobot loads."""
    with atomic(folder) as draft:
        for part in (checkpoint.policy, checkpoint.preprocess, checkpoint.postprocess):
            part.save_pretrained(draft)
        config = json.loads((draft / "config.json").read_bytes())
        shutil.copytree(config["vlm_model_name"], draft / BACKBONE)
        config["vlm_model_name"] = str((folder / BACKBONE).resolve())
        (draft / "config.json").write_text(json.dumps(config, indent=4))


def load_checkpoint(folder: Path, device: torch.device) -> Checkpoint:
    """LeRobot's own loaders let a missing tensor pass, and return a partly untrained model."""
    try:
        config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device.type}"])
        config.vlm_model_name = str(folder / BACKBONE)  # the folder may have moved
        with contextlib.redirect_stdout(io.StringIO()):
            policy = get_policy_class(config.type)(config)
        load_model(policy, folder / WEIGHTS, strict=True)
        on_device = {"device_processor": {"device": device.type}}
        processors = make_pre_post_processors(config, str(folder), preprocessor_overrides=on_device)
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise UserError(f"The VLA in {folder} does not load. {error}") from None
    return Checkpoint(policy.to(device), *processors)


def content_hash(folder: Path) -> str:
    """Identifies a VLA by its weights and its normalisation."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
