"""From a name and `--key=value` arguments to a valid recipe."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from qoil.common.errors import UserError
from qoil.pipeline.recipe.files import Fields, find_recipe, merge, parse_yaml, read_recipe
from qoil.pipeline.recipe.migration import migrated
from qoil.pipeline.recipe.schema import Recipe

STORED = "recipe.yaml"
# pydantic names the `type` of each of these as if it were a key.
_TYPED_BLOCKS = ("robot", "operator", "device")


def load_recipe(name: str, arguments: Sequence[str] = ()) -> Recipe:
    path = find_recipe(name)
    fields = read_recipe(path)
    if is_stored_recipe(path, fields):
        fields["out"] = path.parent  # the folder may have been copied or moved since
    fields = {"out": f"runs/{path.stem}"} | migrated(fields, str(path))
    return validate(overridden(fields, arguments), name)


def overridden(fields: Fields, arguments: Sequence[str]) -> Fields:
    # A preset goes first, so that the arguments beside it win over it.
    for key, value in sorted(_overrides(arguments), key=lambda override: override[0] != "online.preset"):
        for part in reversed(key.split(".")):
            value = {part: value}
        fields = merge(fields, value)
    return fields


def is_stored_recipe(path: Path, fields: Fields) -> bool:
    """Whether this is a run folder's own copy, which has every field, and not a user's file of the same name."""
    return path.name == STORED and fields.keys() >= {"version", "seed", "finetune", "evaluate", "compare"}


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
    keys = [key for before, key in pairwise(("", *problem["loc"])) if before not in _TYPED_BLOCKS]
    where = ".".join(map(str, keys))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("model_type", "model_attributes_type"):
        message = "This should be a block of 'key: value' lines"
    if isinstance(problem["input"], str | int | float | Path | None):
        message = f"{message.rstrip('.')} (got {problem['input']!r})."
    return f"{where}: {message}" if where else message
