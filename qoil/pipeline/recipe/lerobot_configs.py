"""Blocks of a recipe that are LeRobot's own configs: drivers and envs."""

from typing import Any

import draccus

from qoil.common.errors import UserError, explain, suggest


def decode_config(kind: Any, fields: dict[str, Any], key: str) -> Any:
    """`kind` is the config's base class, and `key` the block's place in the recipe."""
    if (name := fields.get("type")) not in kind.get_known_choices():
        raise UserError(f"{key}.type: LeRobot has no '{name}'. {suggest(name, kind.get_known_choices())}")
    try:
        return draccus.decode(kind, fields)
    except (draccus.utils.DraccusException, TypeError, ValueError) as error:
        raise UserError(f"{key}: {explain(error)}") from None
