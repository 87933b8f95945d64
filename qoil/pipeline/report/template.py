"""Pages that are one file, with everything inside it."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from qoil.storage import atomic


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda data: b64encode(data).decode()
    with atomic(path) as draft:
        draft.write_text(templates.get_template(template).render(values), encoding="utf-8")
