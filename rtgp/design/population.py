"""A prior from other participants, as it is stored."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from rtgp.design.errors import FieldError
from rtgp.design.parameters import Parameter
from rtgp.design.space import Space
from rtgp.design.types import FrozenModel, Number, PositiveNumber

MIN_PARTICIPANT_COUNT = 5
"""A population prior holds at least this many people, so that it is an aggregate."""


class PooledHyperparameters(FrozenModel):
    log_gain_sd: PositiveNumber
    """How far a person's whole latent may be scaled: along an intensity, the SD of the log slope."""
    individuality: PositiveNumber
    """The typical factor on the usual kernel, which is added for what the components leave out."""
    kernel: dict[str, Number]
    """The unconstrained values of that kernel's hyperparameters."""
    likelihoods: dict[str, dict[str, Number]]
    """For each member, the typical z-score of each hyperparameter under its default hyperprior."""
    asymptotes: tuple[Number, Number] | None = None
    """The same for the false-alarm and the miss rate of a binary choice."""
    value_scale: tuple[Number, PositiveNumber] | None = None
    """The centre and the scale that standardise a continuous response."""


class PopulationPrior(FrozenModel):
    """The mean and spread of several people's latent functions, on fixed points of the unit cube."""

    version: Literal[1, 2] = 1
    people: int
    parameters: dict[str, Parameter]
    """The ones that vary, which say what the unit cube stands for."""
    points: list[list[float]]
    mean: list[float]
    components: list[list[float]]
    """Principal components, scaled so that their outer products sum to the covariance between people."""
    pooled: PooledHyperparameters | None = Field(default=None, exclude_if=lambda value: value is None)
    """From version 2."""

    def validate_space(self, space: Space) -> None:
        if _get_encoding(self.parameters) != _get_encoding(space.varied):
            expected = f"{list(self.parameters)} with the same order, bounds and scales"
            raise FieldError(("population",), f"was built for other parameters, and needs {expected}")


def _get_encoding(parameters: Mapping[str, Parameter]) -> list[object]:
    return [
        (name, parameter.model_dump(exclude={"unit", "start", "max_increase"}))
        for name, parameter in parameters.items()
    ]
