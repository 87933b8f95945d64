"""Pages that are one file, with everything inside it."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from qoil.common.storage import atomic
from qoil.pipeline.recipe.schema import Recipe


def write_page(path: Path, template: str, kind: str, recipe: Recipe, verdict: str, **values: Any) -> None:
    """Every page opens with its `verdict`."""
    values |= {
        "kind": kind,
        "recipe": recipe,
        "verdict": verdict,
        "name": recipe.instruction or recipe.out.resolve().name,
    }
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda data: b64encode(data).decode()
    with atomic(path) as draft:
        draft.write_text(templates.get_template(template).render(values), encoding="utf-8")
