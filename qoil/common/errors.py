"""The exceptions that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class DeviceFault(UserError):
    """A robot, camera or input device has stopped working."""


class DamagedFile(UserError):
    """A file of ours is missing or cannot be read. One from a later release is not damaged."""


class Caution(UserError):
    """For `check`: something that may go wrong, or could not be tried. It does not fail the check."""


class OperatorQuit(Exception):
    """The operator has asked to stop. Every finished episode is saved."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    valid = sorted(choices)
    if nearest := get_close_matches(str(name), valid, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(valid)}."


def explain(error: BaseException) -> str:
    """LeRobot wraps the error that names the cause."""
    causes = [str(error).strip() or type(error).__name__]
    while error.__cause__:
        error = error.__cause__
        causes.append(str(error).strip())
    return ": ".join(dict.fromkeys(causes))
