"""LeRobot's robots and teleoperators, built from the `driver` blocks of a recipe."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import draccus
import lerobot.cameras
import lerobot.robots
import lerobot.teleoperators
from lerobot.robots import RobotConfig, make_robot_from_config
from lerobot.teleoperators import TeleoperatorConfig, make_teleoperator_from_config
from lerobot.utils.import_utils import register_third_party_plugins

from qoil.errors import UserError, suggest


def robot_config(fields: dict[str, Any]) -> Any:
    return _decode(RobotConfig, fields, "robot.driver")


def make_robot(fields: dict[str, Any]) -> Any:
    return _make(make_robot_from_config, robot_config(fields), "robot.driver")


def make_leader(fields: dict[str, Any]) -> Any:
    key = "operator.device.driver"
    return _make(make_teleoperator_from_config, _decode(TeleoperatorConfig, fields, key), key)


@contextmanager
def connected(driver: Any) -> Iterator[None]:
    """Connect without calibrating, which would prompt and switch the motors off."""
    try:
        driver.connect(calibrate=False)
    except Exception as error:
        raise UserError(f"Cannot connect to {driver}: {explain(error)}") from error
    try:
        if not driver.is_calibrated:
            raise UserError(f"{driver} is not calibrated. Run `lerobot-calibrate` with the same id first.")
        yield
    finally:
        with suppress(Exception):  # a device that has failed would hide the message that says so
            driver.disconnect()


def parts(config: Any) -> Iterator[Any]:
    """A driver's config, and those of its arms."""
    yield config
    yield from (part for name, part in vars(config).items() if name.endswith("_arm_config"))


def explain(error: BaseException) -> str:
    """LeRobot wraps the error that names the cause."""
    causes = [str(error).strip() or type(error).__name__]
    while error.__cause__:
        error = error.__cause__
        causes.append(str(error).strip())
    return ": ".join(dict.fromkeys(causes))


def _decode(kind: Any, fields: dict[str, Any], key: str) -> Any:
    _register_drivers()
    if (name := fields.get("type")) not in kind.get_known_choices():
        raise UserError(f"{key}.type: LeRobot has no '{name}'. {suggest(name, kind.get_known_choices())}")
    try:
        return draccus.decode(kind, fields)
    except (draccus.utils.DraccusException, TypeError, ValueError) as error:
        raise UserError(f"{key}: {explain(error)}") from None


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
