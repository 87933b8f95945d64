"""From a name and `--key=value` arguments to a valid recipe."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from qoil.errors import UserError
from qoil.pipeline.recipe.files import Fields, find_recipe, merge, parse_yaml, read_recipe
from qoil.pipeline.recipe.schema import Recipe

# pydantic names the `type` of a block as if it were a key.
_BLOCK_TYPES = ("sim", "lerobot", "pam", "person", "leader", "spacemouse", "keyboard", "maze")


def load_recipe(name: str, arguments: Sequence[str] = ()) -> Recipe:
    path = find_recipe(name)
    fields = {"out": f"runs/{path.stem}"} | read_recipe(path)
    for key, value in _overrides(arguments):
        for part in reversed(key.split(".")):
            value = {part: value}
        fields = merge(fields, value)
    return validate(fields, name)


def validate(fields: Fields, source: str) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        problems = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
        raise UserError(f"The recipe '{source}' is not valid:\n{problems}") from None


def _overrides(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    remaining, seen = list(arguments), set()
    while remaining:
        key, equals, text = remaining.pop(0).partition("=")
        if not equals and remaining and not remaining[0].startswith("--"):
            text = remaining.pop(0)
        if not key.startswith("--") or not text:
            raise UserError(f"Cannot read '{key}'. Set a field as --key=value, such as --online.steps=2000.")
        if key in seen:
            raise UserError(f"{key} is given twice.")
        seen.add(key)
        yield key.removeprefix("--"), _value(text, key)


def _value(text: str, key: str) -> Any:
    """Text stays text, whatever '#' or ':' it holds. Each field reads its own numbers."""
    if text.startswith(("[", "{")) or text in ("null", "true", "false"):
        return parse_yaml(text, key)
    return text


def _describe(problem: ErrorDetails) -> str:
    where = ".".join(str(part) for part in problem["loc"] if part not in _BLOCK_TYPES)
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("model_type", "model_attributes_type"):
        message = "This should be a block of 'key: value' lines"
    if isinstance(problem["input"], str | int | float | Path | None):
        message = f"{message.rstrip('.')} (got {problem['input']!r})."
    return f"{where}: {message}" if where else message
