"""A trial as input (`Response`) and as a validated record (`Trial`)."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.response_types import Answer, Choice
from rtgp.design.types import FrozenModel, Number, Stimulus, WholeNumber

Outcome = Literal["answered", "timeout", "skipped"]
Source = Literal["model", "initial", "opening", "practice", "catch", "validation", "fallback", "imported"]
TimingFlag = Literal["too_long", "seen_twice", "tab_hidden", "early_press", "held_key"]
"""A reason not to trust a trial's timing. A flagged answer counts as a choice alone."""

ANSWER_FIELDS = ("choice", "rating", "value")
UNBOUNDED_SOURCES = ("practice", "catch")
UNFITTED_SOURCES = (*UNBOUNDED_SOURCES, "validation")
Duration = Annotated[Number, Field(ge=0, le=1e12)]


@dataclass(frozen=True)
class Trial:
    stimulus: Stimulus
    """What was shown."""
    choice: Answer | None
    """The answer: a choice, a rating or a value."""
    rt_s: float | None = None
    """The response time; for a timeout, the time allowed, if that is not the experiment's."""
    outcome: Outcome = "answered"
    source: Source = "imported"
    flags: tuple[TimingFlag, ...] = ()
    excluded: bool = False
    proposed: Stimulus | None = field(default=None, compare=False, repr=False)
    """What this session proposed; None for a trial from elsewhere. Only this raises the limits on increases."""
    confidence: int | None = None
    target: int | None = None
    """With `alternatives`: the position that held the target, counted from 0."""
    selected: int | None = None
    """With `alternatives`: the position that the participant selected."""

    @property
    def fitted(self) -> bool:
        return not self.excluded and self.outcome != "skipped" and self.source not in UNFITTED_SOURCES


def has_answers(trials: Iterable[Trial]) -> bool:
    return any(trial.fitted and trial.outcome == "answered" for trial in trials)


def has_one_sided_timeouts(trials: Iterable[Trial]) -> bool:
    """Whether every answer is the same and many trials timed out, as when the other answer is to do nothing."""
    choices = Counter(trial.choice for trial in trials if trial.fitted)
    return len(choices) == 2 and choices[None] >= max(5, 0.15 * choices.total())


def _normalize_choice(choice: object) -> object:
    """True, 1.0 and NumPy's scalars are all 1. The experiment's response type says which choices exist."""
    choice = choice.item() if isinstance(choice, np.generic) else choice
    if isinstance(choice, bool) or (isinstance(choice, float) and choice.is_integer()):
        return int(choice)
    if not isinstance(choice, Choice | None):
        raise ValueError(f'must be a whole number such as 1 or 0, or a label such as "a"; got {choice!r:.40}')
    return choice


class Response(FrozenModel):
    choice: Annotated[
        Choice | None, BeforeValidator(_normalize_choice, json_schema_input_type=Choice | bool | None)
    ] = None
    """1 or 0 (or true or false) for yes or correct; the option's letter for a comparison, or `"tie"`."""
    rating: WholeNumber | None = None
    value: Number | None = None
    confidence: WholeNumber | None = None
    selected: WholeNumber | None = None
    """With `alternatives`: the position selected, counted from 0. It may replace `choice`."""
    rt_s: Duration | None = None
    rt_ms: Duration | None = None
    outcome: Outcome = "answered"
    shown: Stimulus | None = None
    """The stimulus on the screen, if it differed from the proposal."""
    flags: Annotated[list[TimingFlag], Field(max_length=5)] = Field(default_factory=list)
    onset_s: Number | None = None
    """When the stimulus appeared, on the client's clock."""
    metadata: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.rt_s is not None and self.rt_ms is not None:
            raise FieldError(("rt_ms",), "give rt_s or rt_ms, not both")
        answers = [name for name in (*ANSWER_FIELDS, "selected", "confidence") if getattr(self, name) is not None]
        if self.outcome != "answered" and answers:
            raise FieldError((answers[0],), f"a trial with the outcome {self.outcome} has no {answers[0]}")
        return self

    @property
    def seconds(self) -> float | None:
        return self.rt_s if self.rt_ms is None else self.rt_ms / 1000

    def create_trial(self, experiment: Experiment, shown: Stimulus, source: Source, target: int | None = None) -> Trial:
        """The trial as this experiment counts it, or a `FieldError` if the response does not suit its task."""
        _validate_range("confidence", self.confidence, 1, experiment.confidence_levels, "confidence_levels")
        for name, position in (("target", target), ("selected", self.selected)):
            _validate_range(name, position, 0, experiment.alternatives, "alternatives")
        answer, rt_s, outcome = self._validate_answer(experiment, target), self.seconds, self.outcome
        if outcome == "timeout" and experiment.timeout_choice is not None:
            answer, rt_s, outcome = experiment.timeout_choice, None, "answered"
        trial = Trial(shown, answer, rt_s, outcome, source, tuple(self.flags))
        return replace(trial, confidence=self.confidence, target=target, selected=self.selected)

    def to_trial(self, experiment: Experiment, proposed: Stimulus, source: Source, target: int | None = None) -> Trial:
        """Validate this response against the experiment, and join it to the proposal that it answers."""
        with prefix_field_errors("shown"):
            bounded = source not in UNBOUNDED_SOURCES
            shown = proposed if self.shown is None else experiment.space.validate_stimulus(self.shown, bounded)
        trial, flags = self.create_trial(experiment, shown, source, target), set(self.flags)
        if source != "imported" and trial.rt_s is not None and trial.rt_s > experiment.rt_limit_s:
            flags.add("too_long")
        return replace(trial, flags=tuple(sorted(flags)), proposed=proposed)

    def _validate_answer(self, experiment: Experiment, target: int | None) -> Answer | None:
        response_type = experiment.response_type
        name = response_type.field_name
        for other in ANSWER_FIELDS:
            if other != name and getattr(self, other) is not None:
                problem = f"task {experiment.task!r} takes {name}, which must be {response_type.describe_choices()}"
                raise FieldError((other,), problem)
        answer: Answer | None = getattr(self, name)
        if answer is not None:
            with prefix_field_errors(name):
                response_type.validate_choice(answer)
        if self.selected is not None and target is not None:
            if answer not in (None, self.selected == target):
                raise FieldError((name,), f"is {answer}, but selected is {self.selected} and target is {target}")
            return int(self.selected == target)
        if answer is None and self.outcome == "answered":
            problem = f"missing; it must be {response_type.describe_choices()}"
            raise FieldError((name,), f'{problem}. A trial with no answer has the outcome "timeout" or "skipped"')
        return answer


def _validate_range(name: str, number: int | None, lowest: int, count: int | None, setting_name: str) -> None:
    """`number` must be one of `count` whole numbers from `lowest`, where `count` is the experiment's `setting_name`."""
    if number is not None and count is None:
        raise FieldError((name,), f"needs {setting_name} in the experiment; got {number}")
    if number is not None and count is not None and number not in range(lowest, lowest + count):
        raise FieldError((name,), f"must be a whole number from {lowest} to {lowest + count - 1}, got {number!r:.40}")
