"""Paths as users type them."""

from pathlib import Path

from qoil.common.errors import UserError


def expand_home(path: str | Path) -> Path:
    """A shell leaves the ~ in --out=~/runs alone, and so does a recipe file."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise UserError(f"{path} starts with the home of a user who does not exist.") from None
