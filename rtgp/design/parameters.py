"""The kinds of stimulus parameter, each with its map to and from the unit interval that models work on."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, StrictBool, StrictInt, Tag, field_validator, model_validator

from rtgp.design.errors import FieldError
from rtgp.design.types import Count, FrozenModel, Label, Number, PositiveNumber, Value

MAX_CATEGORIES = 32
MAX_VALUES = 1024
Array = NDArray[np.float64]
Bound = Annotated[Number, Field(ge=-1e15, le=1e15)]
_BOUND_TOLERANCE = 1e-6  # fraction of the range by which a client's rounding may overshoot a bound


def validate_number(value: object) -> float:
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) < 1e300:
        raise ValueError(f"must be a finite number, not {number!r:.40}")
    return float(number)


class Range(FrozenModel):
    """A number between two bounds."""

    low: Bound
    high: Bound
    scale: Literal["linear", "log"] = "linear"
    integer: StrictBool = False
    """Only whole numbers can be shown."""
    step: PositiveNumber | None = None
    """Only `low`, `low + step`, ... can be shown."""
    levels: Annotated[Count, Field(ge=2, le=2**32)] | None = None
    """Only this many evenly spaced values, from `low` to `high`, can be shown."""
    values: Annotated[list[StrictInt | Bound], Field(min_length=2, max_length=MAX_VALUES)] | None = None
    """Only these can be shown. `low` and `high` may then be left out."""
    unit: Annotated[Label, Field(max_length=32)] | None = None
    """A label for axes and results."""
    period: PositiveNumber | None = None
    """Values that differ by this much are the same stimulus, as for orientation or hue."""
    start: Bound | None = None
    """The highest value of a first trial; `low` if only `max_increase` is given."""
    max_increase: PositiveNumber | None = None
    """The most by which a trial may exceed the earlier ones in a nearby context; in decades on a log scale."""

    @model_validator(mode="before")
    @classmethod
    def _infer_bounds(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("values") is None:
            return fields
        try:
            numbers = {validate_number(value) for value in fields["values"]}
        except TypeError, ValueError:
            raise FieldError(("values",), "must be a list of numbers; for labels, write categories") from None
        if len(numbers) < 2:
            raise FieldError(("values",), "needs two different numbers; for a constant, write fixed = VALUE")
        return {"low": min(numbers), "high": max(numbers), **fields}

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.values and (self.spacing or (self.low, self.high) != (min(self.values), max(self.values))):
            raise FieldError(
                ("values",),
                f"cannot be combined with step, levels, integer or other bounds; got low={self.low:g}, "
                f"high={self.high:g}, step={self.step}, levels={self.levels}, integer={self.integer}",
            )
        if self.high - self.low <= 1e-9 * abs(self.low):
            raise FieldError(
                ("low",), f"must be below high ({self.high:g}), got {self.low:g}; for a constant, write fixed = VALUE"
            )
        if self.scale == "log" and self.low < 1e-100:
            raise FieldError(("low",), f"must be above 0 on a log scale, got {self.low:g}")
        if self.step and self.levels:
            raise FieldError(
                ("levels",), f"give step or levels, not both; got step={self.step:g}, levels={self.levels}"
            )
        if self.step and not (self.high - self.low) / 2**32 <= self.step <= (self.high - self.low) * (
            1 + _BOUND_TOLERANCE
        ):
            raise FieldError(("step",), f"must leave between 2 and 2^32 values from low to high, got {self.step:g}")
        if self.integer and any(number != round(number) for number in (self.low, self.high, self.spacing)):
            raise FieldError(
                ("integer",),
                f"needs whole numbers for low, high and the step, got {self.low:g}, {self.high:g} and {self.spacing:g}",
            )
        return self

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        if self.period and self.scale == "log":
            raise FieldError(("period",), f"needs a linear scale, got period={self.period:g} on a log scale")
        if self.period and self.high - self.low > self.period * (1 + _BOUND_TOLERANCE):
            problem = f"must be at least high - low, {self.high - self.low:g}; got {self.period:g}"
            raise FieldError(("period",), problem)
        return self

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.start is not None and self.start < self.low:
            raise FieldError(("start",), f"must be at least low, {self.low:g}; got {self.start:g}")
        lowest = np.array(sorted(self.values) if self.values else [self.low, self.low + self.spacing], dtype=float)
        if self.max_increase and (self.add_increase(lowest[:-1]) < lowest[1:] - 1e-9 * (self.high - self.low)).any():
            raise FieldError(
                ("max_increase",), f"{self.max_increase:g} is less than a step, so the value could never rise"
            )
        return self

    @property
    def has_limit(self) -> bool:
        return self.start is not None or self.max_increase is not None

    def add_increase(self, values: Array) -> Array:
        """The highest values that may follow these."""
        if self.max_increase is None:
            return np.full_like(values, np.inf)
        return values * 10 ** min(self.max_increase, 100) if self.scale == "log" else values + self.max_increase

    def round_down(self, limits: Array) -> Array:
        """The highest feasible values that do not exceed `limits`, or the lowest one where there is none."""
        limits = limits.clip(self.low, self.high)
        if self.values:
            values = np.sort(np.array(self.values, dtype=float))
            return values[np.searchsorted(values, limits + 1e-9 * (self.high - self.low), side="right") - 1]
        if self.spacing:
            return self.low + self.spacing * np.floor((limits - self.low) / self.spacing + 1e-9)
        return limits

    @property
    def spacing(self) -> float:
        """Distance between feasible values; 0 unless they come in even steps."""
        if self.levels:
            return (self.high - self.low) / (self.levels - 1)
        return self.step or float(self.integer)

    @property
    def discrete(self) -> bool:
        return bool(self.spacing or self.values)

    @property
    def middle_value(self) -> Value:
        return self.round_to_feasible(np.array([0.5]))[0]

    @property
    def span(self) -> float:
        """The length of the range; in decades on a log scale."""
        return math.log10(self.high / self.low) if self.scale == "log" else self.high - self.low

    def is_within_bounds(self, number: float) -> bool:
        tolerance = _BOUND_TOLERANCE * (self.low if self.scale == "log" else self.high - self.low)
        return self.low - tolerance <= number <= self.high + _BOUND_TOLERANCE * (self.high - self.low)

    def validate_value(self, value: object, bounded: bool = True) -> Value:
        """With a `period`, a number outside the bounds becomes its equivalent within them."""
        number = validate_number(value)
        if self.period and not self.is_within_bounds(number):
            wrapped = number - self.period * round((number - (self.low + self.high) / 2) / self.period)
            number = wrapped if self.is_within_bounds(wrapped) else number
        if bounded and not self.is_within_bounds(number):
            raise ValueError(f"{number:g} is outside the bounds, {self.low:g} to {self.high:g}")
        is_integral = self.integer or (self.values and all(isinstance(each, int) for each in self.values))
        return int(number) if is_integral and number.is_integer() else number

    def validate_step(self, value: float) -> None:
        """Refuse a value that falls between two feasible ones. Beyond the bounds, only `integer` still applies."""
        if self.integer and value != round(value):
            raise ValueError(f"{value:g} cannot be shown; it must be a whole number")
        if self.discrete and self.low <= value <= self.high:
            [nearest] = self.round_to_feasible(self.to_unit([value]))
            if abs(value - float(nearest)) > 1e-4 * (self.high - self.low):
                raise ValueError(f"{value:g} cannot be shown; the nearest value that can is {nearest}")

    def to_unit(self, values: Sequence[Any] | Array) -> Array:
        numbers = np.asarray(values, dtype=np.float64)
        if self.scale == "log":
            return np.log(numbers / self.low) / math.log(self.high / self.low)
        return (numbers - self.low) / (self.high - self.low)

    def from_unit(self, unit: Array) -> Array:
        """Values in the user's units, whether or not they can be shown."""
        if self.scale == "log":
            return np.clip(self.low * (self.high / self.low) ** unit, self.low, self.high)
        return np.clip(self.low + unit * (self.high - self.low), self.low, self.high)

    def round_to_feasible(self, unit: Array) -> list[Value]:
        """The nearest values that can be shown."""
        if self.values:
            return [self.values[row] for row in np.abs(unit[:, None] - self.to_unit(self.values)).argmin(axis=1)]
        values = self.from_unit(unit)
        if not self.spacing:
            return list(values.tolist())
        last_index = math.floor((self.high - self.low) / self.spacing + _BOUND_TOLERANCE)
        values = self.low + self.spacing * np.minimum(np.round((values - self.low) / self.spacing), last_index)
        if self.integer:
            return list(values.astype(np.int64).tolist())
        decimals = 12 - math.floor(math.log10(self.spacing))  # 0.3, not 0.30000000000000004
        return list(np.clip(values.round(decimals), self.low, self.high).tolist())


class Categorical(FrozenModel):
    """One of a few unordered labels."""

    categories: Annotated[list[Label], Field(min_length=2, max_length=MAX_CATEGORIES)]

    @field_validator("categories", mode="before")
    @classmethod
    def _reject_numbers(cls, labels: object) -> object:
        if isinstance(labels, list) and any(type(label) in (int, float) for label in labels):
            raise ValueError("must be labels in quotes; for numbers, write values = [...]")
        return labels

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if len(set(self.categories)) < len(self.categories):
            raise FieldError(("categories",), f"lists a label twice: {self.categories}")
        return self

    @property
    def middle_value(self) -> Value:
        return self.categories[len(self.categories) // 2]

    def validate_value(self, value: object, bounded: bool = True) -> Value:
        if not isinstance(value, str) or value not in self.categories:
            raise ValueError(f"{value!r:.40} is not one of {self.categories}")
        return value

    def to_unit(self, values: Sequence[Any] | Array) -> Array:
        """Each label maps to the midpoint of an equal part of the unit interval."""
        return np.array([(self.categories.index(str(value)) + 0.5) / len(self.categories) for value in values])

    def round_to_feasible(self, unit: Array) -> list[Value]:
        count = len(self.categories)
        return [self.categories[index] for index in np.minimum((unit * count).astype(int), count - 1)]


class Fixed(FrozenModel):
    """A constant that is sent with every stimulus."""

    fixed: StrictInt | Number | Label

    @field_validator("fixed", mode="before")
    @classmethod
    def _validate_type(cls, value: object) -> object:
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            raise ValueError(f"must be a number or text, not {value!r:.40}")
        return value

    def validate_value(self, value: object, bounded: bool = True) -> Value:
        if isinstance(self.fixed, float) and isinstance(value, float):  # a client or a file may have rounded it
            is_equal = math.isclose(value, self.fixed, rel_tol=_BOUND_TOLERANCE)
        else:
            is_equal = value == self.fixed
        if not is_equal:
            raise ValueError(f"is fixed at {self.fixed!r}, not {value!r:.40}")
        return self.fixed


def _get_union_tag(parameter: Any) -> str | None:
    keys = parameter if isinstance(parameter, dict) else getattr(parameter, "__dict__", None)
    if keys is None:
        return None
    return "<categorical>" if "categories" in keys else "<fixed>" if "fixed" in keys else "<range>"


Parameter = Annotated[
    Annotated[Range, Tag("<range>")] | Annotated[Categorical, Tag("<categorical>")] | Annotated[Fixed, Tag("<fixed>")],
    Discriminator(
        _get_union_tag,
        custom_error_type="parameter",
        custom_error_message="Input should be a table with low and high, values, categories, or fixed",
    ),
]
