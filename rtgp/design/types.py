"""Field types, and the base class of every validated model."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

SINGLE_LINE_PATTERN = r"^[^\x00-\x1f\x7f]+$"


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a whole number, got {value}")
    return value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
PositiveNumber = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, ge=0)]
WholeNumber = Annotated[int, Field(ge=-(2**31), lt=2**31), BeforeValidator(_reject_boolean)]
"""Also 3.0, which is what a table column with empty cells holds."""
Label = Annotated[str, Field(min_length=1, max_length=200, pattern=SINGLE_LINE_PATTERN)]

Value = float | int | str
ParameterValues = dict[str, Value]
"""A setting: one value for each parameter, in the user's units."""
Stimulus = dict[str, Any]
"""A setting, or for a pair `{"a": setting, "b": setting}`."""


class FrozenModel(BaseModel):
    """Immutable input in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def restrict_to(registry: Collection[str]) -> tuple[AfterValidator, WithJsonSchema]:
    """Annotations that limit a string to the names in `registry`, including those that are registered later."""

    def validate_name(name: str) -> str:
        if name not in registry:
            raise ValueError(f"must be one of {list(registry)}, not {name!r:.60}")
        return name

    return AfterValidator(validate_name), WithJsonSchema({"type": "string", "enum": list(registry)})
