"""Lets LeRobot read its configs on Python 3.14. Delete this once a draccus later than 0.11.6 does so by itself.

draccus gives argparse each field's type. From 3.14 a union is not callable, so argparse refuses it.
"""

from typing import Any

from draccus.wrappers.field_wrapper import FieldWrapper

_own_options = FieldWrapper.get_arg_options


def _options(field: FieldWrapper) -> dict[str, Any]:
    """The type is only for show: draccus reads every argument as text, and decodes it later."""
    options = _own_options(field)
    return options if callable(options.get("type", str)) else options | {"type": str}


def accept_unions() -> None:
    FieldWrapper.get_arg_options = _options  # type: ignore[method-assign,assignment]
