"""Recipe files: finding them, parsing YAML, and following `extends`."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

import qoil
from qoil.common.errors import UserError, suggest
from qoil.common.paths import expand_home
from qoil.rl.settings import PUBLISHED

BUILT_IN = Path(qoil.__file__).parent / "recipes"
MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_ALIASES = 20

type Fields = dict[str, Any]


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def find_recipe(name: str, beside: Path = Path()) -> Path:
    if name in built_in_recipes():
        return built_in_recipes()[name]
    path = beside / expand_home(name)
    if path.is_file():
        return path
    if path.suffix or "/" in name:
        raise UserError(f"There is no recipe file at {path}.")
    raise UserError(f"There is no built-in recipe '{name}'. {suggest(name, built_in_recipes())}")


def read_recipe(path: Path, children: tuple[Path, ...] = ()) -> Fields:
    """The file's fields, laid over those of the recipe that it extends."""
    if path.resolve() in children:
        raise UserError(f"{path} extends itself, by way of {children[-1]}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, which no recipe is.")
    # Text copied from a web page has no-break spaces, which look the same and mean something else.
    fields = parse_yaml(path.read_bytes().replace("\N{NO-BREAK SPACE}".encode(), b" "), str(path))
    if not isinstance(fields, dict):
        raise UserError(f"{path} is not a recipe: it should hold 'key: value' lines. See `qoil-pipeline recipe lift`.")
    if (parent := fields.pop("extends", None)) is None:
        return fields
    inherited = read_recipe(find_recipe(str(parent), path.parent), (*children, path.resolve()))
    inherited.pop("out", None)  # a new recipe never writes into its parent's run
    return merge(inherited, fields)


def merge(base: Fields, changes: Fields) -> Fields:
    """Blocks merge key by key. One of another `type` starts afresh, as does a robot with another driver or env."""
    merged = dict(base)
    for key, new in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if new.get("preset", old.get("preset")) != old.get("preset"):  # a later preset wins over earlier values
                old = {name: value for name, value in old.items() if name not in PUBLISHED}
            new = merge(old, new) if _same_type(old, new) else _afresh(old, new)
        merged[key] = new
    return merged


def _afresh(old: Fields, new: Fields) -> Fields:
    """A robot that only changes its driver or env is still of the same type."""
    return {"type": old["type"], **new} if "type" in old else new


def _same_type(old: Fields, new: Fields) -> bool:
    for key in ("driver", "env"):  # one robot's limits must never carry over to another
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            old, new = old[key], new[key]
    return "type" not in new or "type" not in old or new["type"] == old["type"]


def parse_yaml(text: bytes | str, source: str) -> Any:
    try:
        _refuse_bombs(text, source)
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        problem = error.problem.split(" with value")[0] if isinstance(error, DuplicateKeyError) else error.problem
        opened = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise UserError(f"{source}, line {error.problem_mark.line + 1}: {problem}{opened}.") from None
    except (KeyError, YAMLError, ValueError) as error:  # a KeyError is a tag that its value does not fit
        raise UserError(f"{source} is not YAML in UTF-8: {error}") from None


def dump_yaml(fields: Fields) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.dump(fields, text)
    return text.getvalue()


def _refuse_bombs(text: bytes | str, source: str) -> None:
    anchors, aliases = list[str | None](), 0  # the anchor of each block that is open
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, CollectionStartEvent):
            anchors.append(event.anchor)
        elif isinstance(event, CollectionEndEvent):
            anchors.pop()
        elif isinstance(event, AliasEvent):
            aliases += 1
            if event.anchor in anchors:
                raise UserError(f"{source}: the block &{event.anchor} holds itself.")
        if len(anchors) > MAX_DEPTH or aliases > MAX_ALIASES:
            raise UserError(
                f"{source} goes past the limits of {MAX_DEPTH} levels of nesting and {MAX_ALIASES} aliases."
            )
