"""What the manual tells a user to type or to click must exist."""

import re
import shlex
from pathlib import Path

import pytest

from qoil.pipeline.cli import parse
from qoil.pipeline.recipe.files import built_in_recipes
from qoil.pipeline.recipe.load import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "qoil/recipes/README.md"]
PLACEHOLDERS = {"N": "3", "SEED": "1", "PORT": "8000"}


def commands():
    for page in PAGES:
        for line in re.findall(r"(?:^|`)qoil-pipeline ([a-z][^`\n]*)", page.read_text().replace("\\\n", " "), re.M):
            line = re.sub(r"\b[A-Z]+\b", lambda word: PLACEHOLDERS.get(word[0], word[0]), line)
            yield pytest.param(shlex.split(line.partition(" > ")[0], comments=True), id=f"{page.name}: {line[:50]}")


@pytest.mark.parametrize("words", list(commands()))
def test_a_documented_command_parses(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    arguments, overrides = parse(words)
    name = getattr(arguments, "recipe", None) or getattr(arguments, "name", None) or ""
    load_recipe(name if name in built_in_recipes() or Path(name).is_file() else "bag-so101", overrides)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
