"""A LeRobot policy with its processors, saved so that stock LeRobot loads it, and loaded strictly."""

import contextlib
import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import draccus
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.constants import OBS_IMAGES, OBS_STATE
from peft import PeftConfig, PeftModel, get_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from qoil.errors import UserError
from qoil.hub import locate
from qoil.storage import atomic
from qoil.vla.demos import Images

BACKBONE = "backbone"
STATE_MLP = "state_mlp.safetensors"
ADAPTER = "adapter_model.safetensors"
# Where the VLA is, seen from a run folder or a pushed repository, lerobot-train's output, and a run's residual.
_PLACES = ("vla", "pretrained_model", "checkpoints/last/pretrained_model", ".", "../vla")


@dataclass(frozen=True)
class Checkpoint:
    policy: Any
    preprocess: Any
    postprocess: Any

    def batch(self, images: Images, state: Tensor, instructions: list[str], **more: Tensor) -> dict[str, Any]:
        pixels = {f"{OBS_IMAGES}.{name}": frames / 255 for name, frames in images.items()}
        return self.preprocess({**pixels, OBS_STATE: state, "task": instructions, **more})


def find_checkpoint(source: str, key: str) -> Path:
    root = locate(source, key, patterns=("*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"))
    for place in _PLACES:
        folder = root / place
        if (
            any((folder / name).is_file() for name in ("config.json", STATE_MLP))
            and not (folder / "residual.json").exists()
        ):
            return folder.resolve()
    raise UserError(f"{key}: {source} holds no VLA. Give the folder or Hub id of a LeRobot checkpoint.")


def read_config(folder: Path, device: torch.device) -> Any:
    with _loading(folder):
        config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device.type}"])
    if (folder / BACKBONE).is_dir():
        config.vlm_model_name = str((folder / BACKBONE).resolve())  # the folder may have moved
    if hasattr(config, "load_vlm_weights"):
        config.load_vlm_weights = False  # they are in the checkpoint
    return config


def build_policy(config: Any) -> Any:
    if config.n_obs_steps != 1 or not config.action_delta_indices:
        raise UserError(f"The base must plan a chunk of actions from one observation, and this {config.type} does not.")
    with contextlib.redirect_stdout(io.StringIO()):  # LeRobot narrates
        return get_policy_class(config.type)(config).float()


def load_policy(folder: Path, config: Any) -> Any:
    """LeRobot's own loaders let a missing tensor pass, and return a partly untrained model."""
    with _loading(folder):
        if (folder / ADAPTER).exists():
            return _merge_adapter(folder, config)
        if hasattr(config, "pretrained_backbone_weights"):
            config.pretrained_backbone_weights = None  # or it would download weights only to replace them
        policy = build_policy(config)
        state = {name: tensor for path in _weight_files(folder) for name, tensor in load_file(path).items()}
        if config.type == "pi05":
            state = policy._convert_openpi_state_dict(state)
        missing, unexpected = policy.load_state_dict(state, strict=False)
    own = policy.state_dict()
    loaded = {own[name].data_ptr() for name in own.keys() & state.keys()}  # tied weights are saved once
    _require_all(folder, [name for name in missing if own[name].data_ptr() not in loaded], unexpected)
    return policy


def load_checkpoint(folder: Path, device: torch.device) -> Checkpoint:
    config = read_config(folder, device)
    policy = load_policy(folder, config).to(device)
    with _loading(folder):
        on_device = {"device_processor": {"device": device.type}}
        return Checkpoint(policy, *make_pre_post_processors(config, str(folder), preprocessor_overrides=on_device))


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    with atomic(folder) as draft:
        for part in (checkpoint.policy, checkpoint.preprocess, checkpoint.postprocess):
            part.save_pretrained(draft)
        config = json.loads((draft / "config.json").read_bytes())
        if (backbone := Path(config.get("vlm_model_name", ""))).name == BACKBONE:
            shutil.copytree(backbone, draft / BACKBONE)
            config["vlm_model_name"] = str((folder / BACKBONE).resolve())
            (draft / "config.json").write_text(json.dumps(config, indent=4))


def content_hash(folder: Path) -> str:
    """Identifies a VLA by its weights and its normalisation."""
    digest = hashlib.sha256(content_hash(_adapter_base(folder)).encode() if (folder / ADAPTER).exists() else b"")
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _weight_files(folder: Path) -> list[Path]:
    if files := sorted(folder.glob("model*.safetensors")):
        return files
    raise UserError(f"{folder} has no model.safetensors. Pickled weights are never opened.")


def _adapter_base(folder: Path) -> Path:
    return find_checkpoint(PeftConfig.from_pretrained(str(folder)).base_model_name_or_path, f"The base of {folder}")


def _merge_adapter(folder: Path, config: Any) -> Any:
    base = _adapter_base(folder)
    config.use_peft = False
    if (base / BACKBONE).is_dir():
        config.vlm_model_name = str((base / BACKBONE).resolve())
    adapted = PeftModel.from_pretrained(load_policy(base, config), str(folder))
    with safe_open(folder / ADAPTER, "pt") as file:
        saved, needed = set(file.keys()), set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
    _require_all(folder, sorted(needed - saved), sorted(saved - needed))
    return adapted.merge_and_unload()


def _require_all(folder: Path, missing: list[str], unexpected: list[str]) -> None:
    faults = [
        f"{len(names)} {what}, such as {names[0]}"
        for what, names in (("missing", missing), ("unknown", unexpected))
        if names
    ]
    if faults:
        raise UserError(f"The tensors in {folder} do not fit its config: {'; '.join(faults)}.")


@contextlib.contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, SafetensorError, ValueError, draccus.utils.DraccusException) as error:
        raise UserError(f"The VLA in {folder} does not load. {str(error)[:600]}") from None
