"""The base of every block in a recipe."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from qoil.errors import suggest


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
        return given
