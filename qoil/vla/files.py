"""A base policy's folder: finding it and identifying it, without the seconds that importing LeRobot takes."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from qoil.common.errors import UserError
from qoil.common.hub import locate
from qoil.common.storage import write_json

BACKBONE = "backbone"
STATE_MLP = "state_mlp.safetensors"
ADAPTER = "adapter_model.safetensors"
# Where the VLA is, seen from a run folder or a repository, lerobot-train's output, and a run's residuals.
_PLACES = ("vla", "pretrained_model", "checkpoints/last/pretrained_model", ".", "../vla", "../../vla")


def find_checkpoint(source: str, key: str, weights: bool = True) -> Path:
    """Without `weights`, one on the Hub is fetched only as far as its config."""
    root = locate(source, key, patterns=("*.json", "*.jinja", "*.txt", "*.model", *["*.safetensors"] * weights))
    for place in _PLACES:
        folder = root / place
        holds_a_policy = any((folder / name).is_file() for name in ("config.json", STATE_MLP))
        if holds_a_policy and not (folder / "residual.json").exists():
            return folder.resolve()
    raise UserError(f"{key}: {source} holds no VLA. Give the folder or Hub id of a LeRobot checkpoint.")


def follow_move(folder: Path) -> None:
    """LeRobot wants the backbone's absolute path in the config, which a move of the folder leaves behind."""
    backbone, path = (folder / BACKBONE).resolve(), folder / "config.json"
    if backbone.is_dir():
        config = _read_json(path)
        if config["vlm_model_name"] != str(backbone):
            with contextlib.suppress(OSError):  # we read it rightly all the same, as from a read-only disk
                write_json(path, config | {"vlm_model_name": str(backbone)})


def content_hash(folder: Path) -> str:
    """Identifies a VLA by its weights and its normalisation."""
    digest = hashlib.sha256(content_hash(adapter_base(folder)).encode() if (folder / ADAPTER).exists() else b"")
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def adapter_base(folder: Path) -> Path:
    return find_checkpoint(
        _read_json(folder / "adapter_config.json")["base_model_name_or_path"], f"The base of {folder}"
    )


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"The VLA in {path.parent} does not load. {path.name}: {error}") from None
