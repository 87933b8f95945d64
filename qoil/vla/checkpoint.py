"""A LeRobot policy with its processors, saved so that stock LeRobot loads it, and loaded strictly."""

import contextlib
import io
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import draccus
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.constants import OBS_IMAGES, OBS_STATE
from peft import PeftModel, get_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from qoil.common.errors import UserError
from qoil.common.hub import locate
from qoil.common.storage import atomic
from qoil.vla.data.dataset import Images
from qoil.vla.draccus_unions import accept_unions
from qoil.vla.files import ADAPTER, BACKBONE, adapter_base, follow_move

accept_unions()

# Before LeRobot 0.4, these were among the weights.
_OLD_STATISTICS = (
    "normalize_inputs.",
    "normalize_targets.",
    "unnormalize_outputs.",
)


@dataclass(frozen=True)
class Checkpoint:
    policy: Any
    preprocess: Any
    postprocess: Any

    def batch(self, images: Images, state: Tensor, instructions: list[str], **more: Tensor) -> dict[str, Any]:
        pixels = {self.camera_key(name): frames / 255 for name, frames in images.items()}
        return self.preprocess({**pixels, OBS_STATE: state, "task": instructions, **more})

    @cached_property
    def cameras(self) -> set[str]:
        """The keys that it was trained on, before any renaming. Its config may list more, from its parent."""
        renames, measured = dict[str, str](), set[str]()
        for step in self.preprocess.steps:
            renames |= getattr(step, "rename_map", {})
            measured |= set(getattr(step, "stats", None) or ())
        known = {key for key in self.policy.config.image_features if "empty_camera" not in key}
        originals = {new: old for old, new in renames.items()}
        return {originals.get(key, key) for key in known & measured or known & originals.keys() or known}

    def camera_key(self, name: str) -> str:
        return name if name in self.cameras else f"{OBS_IMAGES}.{name}"


def read_config(folder: Path, device: torch.device) -> Any:
    with _loading(folder):
        config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device}"])
    if (folder / BACKBONE).is_dir():
        config.vlm_model_name = str((folder / BACKBONE).resolve())  # the folder may have moved
    if hasattr(config, "load_vlm_weights"):
        config.load_vlm_weights = False  # they are in the checkpoint
    return config


def require_tokenizer(config: Any) -> None:
    """pi0.5's is gated, which is better found out before its weights are downloaded."""
    if name := getattr(config, "text_tokenizer_name", None):
        locate(name, f"The tokenizer of {config.type}", patterns=("*token*",))


def require_chunks(config: Any) -> None:
    if config.n_obs_steps != 1 or not config.action_delta_indices:
        raise UserError(f"The base must plan a chunk of actions from one observation, and this {config.type} does not.")


def build_policy(config: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # LeRobot narrates
        policy = get_policy_class(config.type)(config)
    # SmolVLA has no setting for it, and comes in bf16, which most processors are slow at.
    return policy.float() if config.device == "cpu" and getattr(config, "dtype", None) is None else policy


def load_policy(folder: Path, config: Any) -> Any:
    """LeRobot's own loaders let a missing tensor pass, and return a partly untrained model."""
    with _loading(folder):
        if (folder / ADAPTER).exists():
            return _merge_adapter(folder, config)
        if hasattr(config, "pretrained_backbone_weights"):
            config.pretrained_backbone_weights = None  # or it would download weights only to replace them
        policy = build_policy(config)
        state = {name: tensor for path in _weight_files(folder) for name, tensor in load_file(path).items()}
        state = {name: tensor for name, tensor in state.items() if not name.startswith(_OLD_STATISTICS)}
        if config.type == "pi05":
            state = policy._convert_openpi_state_dict(state)
        missing, unexpected = policy.load_state_dict(state, strict=False)
    own = policy.state_dict()
    loaded = {own[name].data_ptr() for name in own.keys() & state.keys()}  # tied weights are saved once
    _require_all(folder, [name for name in missing if own[name].data_ptr() not in loaded], unexpected)
    return policy


def load_checkpoint(folder: Path, device: torch.device) -> Checkpoint:
    config = read_config(folder, device)
    if not (folder / "policy_preprocessor.json").exists():
        raise UserError(
            f"The VLA in {folder} has no processor files, so it is from before LeRobot 0.4. Convert it with `python -m "
            f"lerobot.processor.migrate_policy_normalization --pretrained-path {shlex.quote(str(folder))} "
            "--output-dir DIR`, or fine-tune from it with vla.pretrained."
        )
    require_tokenizer(config)
    policy = load_policy(folder, config).to(device)
    with _loading(folder):
        on_device = {"device_processor": {"device": str(device)}}
        return Checkpoint(policy, *make_pre_post_processors(config, str(folder), preprocessor_overrides=on_device))


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    with atomic(folder) as draft:
        try:
            for part in (checkpoint.policy, checkpoint.preprocess, checkpoint.postprocess):
                part.save_pretrained(draft)
        except SafetensorError as error:  # which is how it reports a full disk
            raise OSError(f"Cannot save the VLA to {folder}: {error}") from error
        if (backbone := Path(getattr(checkpoint.policy.config, "vlm_model_name", ""))).name == BACKBONE:
            shutil.copytree(backbone, draft / BACKBONE)
    follow_move(folder)


def _weight_files(folder: Path) -> list[Path]:
    if files := sorted(folder.glob("model*.safetensors")):
        return files
    raise UserError(f"{folder} has no model.safetensors. Pickled weights are never opened.")


def _merge_adapter(folder: Path, config: Any) -> Any:
    base = adapter_base(folder)
    config.use_peft = False
    if (base / BACKBONE).is_dir():
        config.vlm_model_name = str((base / BACKBONE).resolve())
    adapted = PeftModel.from_pretrained(load_policy(base, config), str(folder))
    with safe_open(folder / ADAPTER, "pt") as file:
        saved, needed = set(file.keys()), set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
    _require_all(folder, sorted(needed - saved), sorted(saved - needed))
    return adapted.merge_and_unload()


def _require_all(folder: Path, missing: list[str], unexpected: list[str]) -> None:
    kinds = {"missing": missing, "unknown": unexpected}
    faults = [f"{len(names)} {kind}, such as {names[0]}" for kind, names in kinds.items() if names]
    if faults:
        raise UserError(f"The tensors in {folder} do not fit its config: {'; '.join(faults)}.")


@contextlib.contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, SafetensorError, ValueError, draccus.utils.DraccusException) as error:
        raise UserError(f"The VLA in {folder} does not load. {str(error)[:600]}") from None
