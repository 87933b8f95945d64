"""The base of every block in a recipe."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from qoil.errors import suggest


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            raise ValueError(" ".join(f"Unknown key '{key}'. {suggest(key, cls.model_fields)}" for key in unknown))
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, given: Any, field: ValidationInfo) -> Any:
        if isinstance(given, bool) and cls.model_fields[str(field.field_name)].annotation is not bool:
            raise ValueError("This is not a true-or-false setting.")
        return given
