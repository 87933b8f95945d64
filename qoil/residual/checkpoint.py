"""Saves a residual, loads it strictly, and checks that it fits its base and its robot."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from qoil.common.errors import DamagedFile, UserError
from qoil.common.layout import Layout
from qoil.common.storage import write_json
from qoil.common.weights import read_tensors, write_tensors
from qoil.residual.config import ResidualConfig
from qoil.residual.files import CONFIG, LEROBOT_CONFIG, VERSION, WEIGHTS, read_config
from qoil.residual.limits import Limits
from qoil.residual.network import Residual


def save_residual(residual: Residual, folder: Path, episodes: int, updates: int) -> None:
    """`episodes` and `updates` say how much training went into it."""
    write_json(folder / CONFIG, {"version": VERSION, **asdict(residual.config)})
    write_json(folder / LEROBOT_CONFIG, _lerobot_config(residual.config))
    facts = {"episodes": episodes, "updates": updates, "usual_lag": residual.usual_lag}
    write_tensors(folder / WEIGHTS, residual.state_dict(), VERSION, **facts)


def load_residual(folder: Path) -> Residual:
    """Load strictly: a missing, misshapen or non-finite tensor is an error."""
    residual = Residual(read_config(folder / CONFIG))
    weights, facts = read_tensors(folder / WEIGHTS, VERSION)
    residual.usual_lag = facts.get("usual_lag", 0)  # version 1 lacks it
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise DamagedFile(f"{folder / WEIGHTS} holds NaN or infinity in {', '.join(broken)}.")
    try:
        residual.load_state_dict(weights)
    except RuntimeError as error:
        raise DamagedFile(f"{folder / WEIGHTS} does not fit {CONFIG}. {error}") from None
    return residual.eval()


def require_base(residual: Residual, base: str) -> None:
    if residual.config.base != base:
        raise UserError(
            f"This residual was trained on the VLA with hash {residual.config.base[:12]}, and the VLA here has hash "
            f"{base[:12]}. A residual works only on its own base."
        )


def require_robot(residual: Residual, layout: Layout, limits: Limits, reach: tuple[float, ...]) -> None:
    """A residual from elsewhere must have been trained on this robot, and reach no further than the recipe allows."""
    config = residual.config
    differences = config.layout.differences(layout, "the residual", "the recipe's robot")
    if config.limits != limits:
        differences.append("The residual was trained under other joint limits than the recipe's.")
    if not differences and any(own > allowed for own, allowed in zip(config.reach, reach, strict=True)):
        differences.append(f"The residual's reach is {config.reach}, and the recipe allows only {reach}.")
    if differences:
        raise UserError("\n".join(differences))


def _lerobot_config(config: ResidualConfig) -> dict[str, Any]:
    """What LeRobot's tools read to find the policy type `qoil`."""
    layout = config.layout
    keys = {name: name if name.startswith("observation.") else f"observation.images.{name}" for name in layout.cameras}
    cameras = {keys[name]: {"type": "VISUAL", "shape": [3, *size]} for name, size in layout.cameras.items()}
    return {
        "type": "qoil",
        "action_feature_names": list(layout.action),  # by which they put a robot's joints in our order
        "chunk_size": config.horizon,
        "input_features": {"observation.state": {"type": "STATE", "shape": [len(layout.state)]}, **cameras},
        "output_features": {"action": {"type": "ACTION", "shape": [len(layout.action)]}},
    }
