"""The exceptions that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class DeviceFault(UserError):
    """A robot, camera or input device has stopped working."""


class OperatorQuit(Exception):
    """The operator has asked to stop. Every finished episode is saved."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    valid = sorted(choices)
    if nearest := get_close_matches(str(name), valid, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(valid)}."
