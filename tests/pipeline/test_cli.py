from pathlib import Path

import pytest

from qoil.pipeline.cli import parse

FIELD = "--instruction=Lift the cube"


@pytest.mark.parametrize("place", [1, 2, 4])
def test_a_field_with_spaces_may_stand_anywhere(place):
    words = ["retrain", "lift", "--from", "my run"]
    arguments, overrides = parse([*words[:place], FIELD, *words[place:]])
    assert (arguments.recipe, arguments.sources, overrides) == ("lift", ["my run"], [FIELD])


def test_a_path_with_spaces_is_not_taken_for_a_field():
    assert parse(["export", "lift", "--to=my data"])[0].to == Path("my data")
    assert parse(["retrain", "lift", "--from=my run"])[0].sources == ["my run"]
