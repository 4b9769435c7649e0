"""What a participant can answer, and the number that a likelihood sees for each answer."""

import json
from typing import ClassVar, Literal, NamedTuple

from rtgp.design.errors import FieldError
from rtgp.design.model_traits import MODEL_TRAITS

Choice = int | str
Answer = Choice | float
"""A choice, a rating or a value."""

OPTION_NAMES = tuple("abcdefghi")
TIE = "tie"
MAX_ABSOLUTE_VALUE = 1e15


class ResponseOptions(NamedTuple):
    """The keys of an experiment that configure its response type."""

    chance: float | None = None
    alternatives: int | None = None
    allow_ties: bool = False
    confidence_levels: int | None = None
    option_count: int | None = None
    rating_levels: int | None = None


class ResponseType:
    """A response that is one of `choices`, encoded as its index there."""

    field_name: ClassVar[Literal["choice", "rating", "value"]] = "choice"
    """The answer's name in a response and in a table."""
    option_names: ClassVar[tuple[str, ...]] = ("confidence_levels",)
    """The `ResponseOptions` that apply."""
    default_rt_limit_s: ClassVar[float] = 60.0
    choices: tuple[Choice, ...]
    choice_labels: tuple[str, ...]
    """The name of each choice in figures."""
    quantity_label: str
    """The name of the mean response, which for two choices is the probability of the second."""
    model_names: tuple[str, ...] | None = None
    """The values of `model` that can describe it; None for all."""
    guess_rate = 0.0
    """The lower limit that the design puts on the mean response."""

    def __init__(self, options: ResponseOptions) -> None:
        self.confidence_levels = options.confidence_levels

    @property
    def is_binary(self) -> bool:
        return self.field_name == "choice" and len(self.choices) == 2

    def list_model_names(self) -> tuple[str, ...]:
        return self.model_names or tuple(MODEL_TRAITS)

    def describe_choices(self) -> str:
        *others, last = map(json.dumps, self.choices[::-1] if self.is_binary else sorted(self.choices))
        return f"{', '.join(others)} or {last}"

    def is_valid(self, choice: Answer) -> bool:
        return choice in self.choices

    def validate_choice(self, choice: Answer) -> None:
        if not self.is_valid(choice):
            raise FieldError((), f"must be {self.describe_choices()}, got {choice!r:.40}")

    def encode_choice(self, choice: Answer) -> float:
        return self.choices.index(choice)

    def decode_choice(self, code: float) -> Answer:
        return self.choices[int(code)]


class YesNo(ResponseType):
    choices = (0, 1)
    choice_labels = ("No", "Yes")
    quantity_label = "Probability of “yes”"


class ForcedChoice(ResponseType):
    """Whether the answer was correct, which a guess is with probability `chance`."""

    option_names = ("chance", "alternatives", "confidence_levels")
    choices = (0, 1)
    choice_labels = ("Wrong", "Correct")
    quantity_label = "Probability correct"

    def __init__(self, options: ResponseOptions) -> None:
        super().__init__(options)
        self.guess_rate = 1 / options.alternatives if options.alternatives else options.chance or 0.5
        if options.chance and abs(options.chance - self.guess_rate) > 0.005:
            problem = f"alternatives = {options.alternatives} sets it to {self.guess_rate:.3g}; got {options.chance}"
            raise FieldError(("chance",), problem)


class Preference(ResponseType):
    """The preferred slot of a pair, or with `allow_ties` neither."""

    option_names = ("allow_ties", "confidence_levels")
    choices: tuple[Choice, ...] = ("b", "a")
    choice_labels: tuple[str, ...] = ("Rejected", "Preferred")
    quantity_label = "Probability of choosing a"
    default_rt_limit_s = 600.0

    def __init__(self, options: ResponseOptions) -> None:
        super().__init__(options)
        if options.allow_ties:
            self.choices, self.choice_labels = (*self.choices, TIE), (*self.choice_labels, "Tie")
            self.model_names = ("auto", "choice", "chronometric")


class BestOf(ResponseType):
    """The preferred slot of `option_count`."""

    option_names = ("option_count", "confidence_levels")
    quantity_label = "Probability of choosing a"
    model_names = ("auto", "choice", "chronometric")
    default_rt_limit_s = 600.0

    def __init__(self, options: ResponseOptions) -> None:
        super().__init__(options)
        if options.option_count is None:
            raise FieldError(("option_count",), f"missing; best_of needs it, from 3 to {len(OPTION_NAMES)}")
        self.choices = self.choice_labels = OPTION_NAMES[: options.option_count]


class Rating(ResponseType):
    """An ordered category, from 1 to `rating_levels`."""

    field_name = "rating"
    option_names = ("rating_levels",)
    quantity_label = "Mean rating"
    model_names = ("auto",)
    default_rt_limit_s = 600.0

    def __init__(self, options: ResponseOptions) -> None:
        super().__init__(options)
        if options.rating_levels is None:
            raise FieldError(("rating_levels",), "missing; a rating task needs the number of levels")
        self.choices = tuple(range(1, options.rating_levels + 1))
        self.choice_labels = tuple(map(str, self.choices))

    def describe_choices(self) -> str:
        return f"a whole number from 1 to {len(self.choices)}"


class Continuous(ResponseType):
    """Any number, which is its own code."""

    field_name = "value"
    option_names = ()
    choices = choice_labels = ()
    quantity_label = "Mean response"
    model_names = ("auto",)
    default_rt_limit_s = 600.0

    def describe_choices(self) -> str:
        return f"a number from {-MAX_ABSOLUTE_VALUE:g} to {MAX_ABSOLUTE_VALUE:g}"

    def is_valid(self, choice: Answer) -> bool:
        return not isinstance(choice, str) and abs(choice) <= MAX_ABSOLUTE_VALUE

    def encode_choice(self, choice: Answer) -> float:
        return float(choice)

    def decode_choice(self, code: float) -> Answer:
        return float(code)
