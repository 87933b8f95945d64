"""The base of every block in a recipe."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from qoil.common.errors import suggest


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, given: Any) -> Any:
        slips = []
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                slips.append(f"Unknown key '{key}'. {suggest(key, cls.model_fields)}")
            elif isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                slips.append(f"'{key}' is not a true-or-false setting.")  # it would be read as 1 or 0
        if slips:
            raise ValueError(" ".join(slips))
        return (
            {key: cls._read_exponent(key, value) for key, value in given.items()} if isinstance(given, dict) else given
        )

    @classmethod
    def _read_exponent(cls, key: str, value: Any) -> Any:
        """On the command line 1e4 arrives as text, which pydantic reads as a float but not as a count."""
        is_count = cls.model_fields[key].annotation is int
        return float(value) if is_count and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", str(value)) else value
