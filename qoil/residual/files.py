"""A residual on disk: `residual.json` says what it is, and a safetensors file holds its weights. Free of torch."""

import hashlib
from dataclasses import asdict
from pathlib import Path

from pydantic import ValidationError

from qoil.common.errors import DamagedFile
from qoil.common.hub import locate
from qoil.common.storage import read_arrays, read_json
from qoil.residual.config import ResidualConfig, parse_config

VERSION = 2  # it added plan_delay, measured_at, gain and usual_lag
CONFIG = "residual.json"
WEIGHTS = "residual.safetensors"
LEROBOT_CONFIG = "config.json"
FILES = (CONFIG, LEROBOT_CONFIG, WEIGHTS)


def find_residual(source: str, key: str) -> Path:
    """`source` is a residual's folder, a run folder or a Hub id."""
    root = locate(source, key, patterns=FILES)
    return root / "residual" if (root / "residual").is_dir() else root


def training_behind(folder: Path) -> dict[str, int]:
    return read_arrays(folder / WEIGHTS, VERSION, skip="")[1]


def residual_hash(folder: Path) -> str:
    """Identifies a residual by all that decides how it acts."""
    weights, _ = read_arrays(folder / WEIGHTS, VERSION)
    config = read_config(folder / CONFIG)
    digest = hashlib.sha256(repr(asdict(config) if config.gain else config).encode())
    for name in sorted(weights):
        digest.update(weights[name].tobytes())
    return digest.hexdigest()


def read_config(path: Path) -> ResidualConfig:
    try:
        return parse_config(read_json(path, VERSION))
    except ValidationError as error:
        raise DamagedFile(f"{path} is damaged: {error}") from None
