"""A residual on disk: `residual.json` says what it is, and a safetensors file holds its weights."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from qoil.errors import UserError
from qoil.hub import locate
from qoil.layout import Layout
from qoil.residual.limits import Limits
from qoil.residual.network import Residual, ResidualConfig
from qoil.storage import read_json, write_json
from qoil.weights import read_tensors, write_tensors

VERSION = 1
CONFIG = "residual.json"
WEIGHTS = "residual.safetensors"
LEROBOT_CONFIG = "config.json"


def find_residual(source: str, key: str) -> Path:
    """`source` is a residual's folder, a run folder or a Hub id."""
    root = locate(source, key, patterns=(CONFIG, WEIGHTS, LEROBOT_CONFIG))
    return root / "residual" if (root / "residual").is_dir() else root


def save_residual(residual: Residual, folder: Path, episodes: int, updates: int) -> None:
    """`episodes` and `updates` say how much training went into it."""
    write_json(folder / CONFIG, {"version": VERSION, **asdict(residual.config)})
    write_json(folder / LEROBOT_CONFIG, _lerobot_config(residual.config.layout))
    write_tensors(folder / WEIGHTS, residual.state_dict(), VERSION, episodes=episodes, updates=updates)


def load_residual(folder: Path) -> Residual:
    """Load strictly: a missing, misshapen or non-finite tensor is an error."""
    residual = Residual(_read_config(folder / CONFIG))
    weights, _ = read_tensors(folder / WEIGHTS, VERSION)
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{folder / WEIGHTS} holds NaN or infinity in {', '.join(broken)}.")
    try:
        residual.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"{folder / WEIGHTS} does not fit {CONFIG}. {error}") from None
    return residual.eval()


def training_behind(folder: Path) -> dict[str, int]:
    return read_tensors(folder / WEIGHTS, VERSION)[1]


def residual_hash(folder: Path) -> str:
    """Identifies a residual by all that decides how it acts."""
    weights, _ = read_tensors(folder / WEIGHTS, VERSION)
    digest = hashlib.sha256(repr(_read_config(folder / CONFIG)).encode())
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return digest.hexdigest()


def require_base(residual: Residual, base: str) -> None:
    if residual.config.base != base:
        raise UserError(
            f"This residual was trained on the VLA with hash {residual.config.base[:12]}, and the VLA here has hash "
            f"{base[:12]}. A residual works only on its own base."
        )


def require_robot(residual: Residual, layout: Layout, limits: Limits, horizon: int) -> None:
    config = residual.config
    differences = config.layout.differences(layout, "the residual", "the recipe's robot")
    if config.limits != limits:
        differences.append("The residual was trained under other joint limits than the recipe's.")
    if config.horizon != horizon:
        differences.append(f"The residual's horizon is {config.horizon}, and residual.horizon is {horizon}.")
    if differences:
        raise UserError("\n".join(differences))


def _read_config(path: Path) -> ResidualConfig:
    try:
        return TypeAdapter(ResidualConfig).validate_python(read_json(path, VERSION))
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {error}") from None


def _lerobot_config(layout: Layout) -> dict[str, Any]:
    """What LeRobot's tools read to find the policy type `qoil`."""
    cameras = {
        f"observation.images.{name}": {"type": "VISUAL", "shape": [3, *size]} for name, size in layout.cameras.items()
    }
    return {
        "type": "qoil",
        "input_features": {"observation.state": {"type": "STATE", "shape": [len(layout.state)]}, **cameras},
        "output_features": {"action": {"type": "ACTION", "shape": [len(layout.action)]}},
    }
