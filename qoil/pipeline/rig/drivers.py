"""LeRobot's robots and teleoperators, built from the `driver` blocks of a recipe."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import lerobot.cameras
import lerobot.robots
import lerobot.teleoperators
from lerobot.robots import RobotConfig, make_robot_from_config
from lerobot.teleoperators import TeleoperatorConfig, make_teleoperator_from_config
from lerobot.utils.import_utils import register_third_party_plugins

from qoil.common.errors import UserError, explain
from qoil.pipeline.recipe.lerobot_configs import decode_config


def robot_config(fields: dict[str, Any]) -> Any:
    return _decode(RobotConfig, fields, "robot.driver")


def make_robot(fields: dict[str, Any]) -> Any:
    return _make(make_robot_from_config, robot_config(fields), "robot.driver")


def make_leader(fields: dict[str, Any]) -> Any:
    key = "operator.device.driver"
    return _make(make_teleoperator_from_config, _decode(TeleoperatorConfig, fields, key), key)


def arms_of(driver: Any) -> dict[str, Any]:
    """A two-armed driver holds one driver for each arm."""
    sides = {side: getattr(driver, f"{side}_arm", None) for side in ("left", "right")}
    return sides if all(sides.values()) else {"arm": driver}


def parts(config: Any) -> Iterator[Any]:
    """A driver's config, and those of its arms."""
    yield config
    yield from (part for name, part in vars(config).items() if name.endswith("_arm_config"))


def require_units(config: Any, units: str, key: str) -> None:
    for part in parts(config):
        if getattr(part, "use_degrees", units == "degrees") != (units == "degrees"):
            raise UserError(f"robot.units is {units}, but in {key} use_degrees is {part.use_degrees}.")


def speed_cap(config: Any) -> float:
    """Degrees a second. YAM slows faster commands down out of sight, which would record actions that never ran."""
    return min(getattr(part, "max_joint_speed_deg_s", float("inf")) for part in parts(config))


def _decode(kind: Any, fields: dict[str, Any], key: str) -> Any:
    _register_drivers()
    return decode_config(kind, fields, key)


def _make(factory: Callable[[Any], Any], config: Any, key: str) -> Any:
    try:
        return factory(config)
    except (ImportError, ValueError) as error:
        raise UserError(f"{key}: {explain(error)}") from None


@cache
def _register_drivers() -> None:
    """A driver registers its type when it is imported."""
    for package in (lerobot.cameras, lerobot.robots, lerobot.teleoperators):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            with suppress(ImportError):  # its own library is missing, and so it is not on offer
                importlib.import_module(module.name)
    register_third_party_plugins()
