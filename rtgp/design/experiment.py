"""An experiment: its task, parameters, goal and schedule, validated as a whole when it is created."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, ValidationInfo, field_validator, model_validator

from rtgp.design.config_files import parse_config, read_config
from rtgp.design.constraints import MAX_CONSTRAINT_LENGTH
from rtgp.design.errors import FieldError
from rtgp.design.experiment_validation import validate_experiment
from rtgp.design.model_traits import MODEL_TRAITS, ModelTraits
from rtgp.design.parameters import Parameter
from rtgp.design.participants import Participants
from rtgp.design.pool_directories import DirectoryLister, list_files, list_pool_items
from rtgp.design.response_types import OPTION_NAMES, Answer, ResponseOptions, ResponseType
from rtgp.design.sections import GOAL_KINDS, MAX_TRIALS, GoalKind, GoalSettings, GPSettings, Schedule, Stop
from rtgp.design.space import Space
from rtgp.design.stimulus_layouts import COMPARISONS, StimulusLayout
from rtgp.design.tasks import TASKS
from rtgp.design.types import Count, FrozenModel, Label, Number, PositiveNumber, Stimulus, restrict_to

MAX_PARAMETERS = 32
MAX_CONSTRAINTS = 50
MAX_POOL_ITEMS = 5000
MAX_ALTERNATIVES = 26
MAX_SCALE_LEVELS = 21
INITIAL_SET_COUNT = 3

TaskKind = Annotated[str, *restrict_to(TASKS)]
ModelName = Annotated[str, *restrict_to(MODEL_TRAITS)]
ParameterName = Annotated[Label, Field(max_length=64)]


class Experiment(FrozenModel):
    name: Label = "experiment"
    task: TaskKind
    model: ModelName = "auto"
    parameters: Annotated[dict[ParameterName, Parameter], Field(max_length=MAX_PARAMETERS)] = Field(
        default_factory=dict
    )
    pool: Annotated[dict[Label, Stimulus], Field(min_length=2, max_length=MAX_POOL_ITEMS)] | None = None
    """The only stimuli that can be shown: each item's name and its value of every parameter. Without parameters, a
    list of names, or a directory of files."""
    constraints: Annotated[
        list[Annotated[str, Field(max_length=MAX_CONSTRAINT_LENGTH)]], Field(max_length=MAX_CONSTRAINTS)
    ] = Field(default_factory=list)
    """Conditions that every setting which is shown satisfies, such as `level <= 85 or frequency < 4000`."""
    chance: Annotated[Number, Field(gt=0, le=0.5)] | None = None
    """Forced choice only: the probability of a correct guess, 0.5 by default."""
    alternatives: Annotated[Count, Field(ge=2, le=MAX_ALTERNATIVES)] | None = None
    """Forced choice only: the number of positions, of which each trial names one as the target. It sets `chance`."""
    allow_ties: StrictBool = False
    """Pairs only: whether the choice may be "tie"."""
    confidence_levels: Annotated[Count, Field(ge=2, le=MAX_SCALE_LEVELS)] | None = None
    """A choice may come with a confidence, from 1 to this."""
    option_count: Annotated[Count, Field(ge=3, le=len(OPTION_NAMES))] | None = None
    """Best-of only: the number of options on a trial."""
    rating_levels: Annotated[Count, Field(ge=2, le=MAX_SCALE_LEVELS)] | None = None
    """Ratings only: they run from 1 to this."""
    timeout_s: PositiveNumber | None = None
    timeout_choice: Literal[0, 1] | None = None
    """The choice that no response stands for: 0 in a task such as "press when you hear it"."""
    max_rt_s: PositiveNumber | None = None
    """A longer live response counts as a choice alone; by default 60, or 600 for pairs."""
    deadline_s: Annotated[PositiveNumber, Field(le=600)] = 2.0
    """How long a participant waits for the model before getting a fallback trial."""
    population_prior: StrictBool = False
    """Start each session from what the finished ones showed."""
    goal: GoalSettings = GoalSettings()
    stop: Stop = Stop()
    schedule: Schedule = Field(default=Schedule(), validate_default=True)
    participants: Participants = Participants()
    gp: GPSettings = GPSettings()

    @classmethod
    def from_file(cls, path: str | PathLike[str], list_directory: DirectoryLister | None = None) -> Self:
        """Read a TOML or JSON file. An error names the line and the key. A pool's directory is relative to the file."""
        return read_config(cls, path, list_directory or (lambda name: list_files(Path(path).parent / name)))

    @classmethod
    def from_text(cls, text: str, source: str = "experiment", list_directory: DirectoryLister | None = None) -> Self:
        """Parse TOML or JSON. Error messages call the text `source`."""
        return parse_config(cls, text, source, list_directory)

    @classmethod
    def coerce(cls, experiment: object) -> Self:
        """An experiment unchanged, or one validated from a dictionary."""
        return experiment if isinstance(experiment, cls) else cls.model_validate(experiment)

    def replace(self, **changes: object) -> Self:
        """A validated copy with some top-level settings changed."""
        return self.model_validate({**self.model_dump(), **changes})

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters, self.pool, self.layout, self.constraints)

    @property
    def layout(self) -> StimulusLayout:
        return COMPARISONS[self.option_count] if self.option_count else TASKS[self.task].layout

    @cached_property
    def response_type(self) -> ResponseType:
        response_type = TASKS[self.task].response_type
        options = {name: getattr(self, name) for name in ResponseOptions._fields}
        for name, value in options.items():
            if value and name not in response_type.option_names:
                tasks = " or ".join(key for key, each in TASKS.items() if name in each.response_type.option_names)
                raise FieldError((name,), f"applies to {tasks} only, and task is {self.task!r}; got {value}")
        return response_type(ResponseOptions(**options))

    @property
    def answer_fields(self) -> list[str]:
        """The answer's field in a response or a table, and then those that this experiment adds to it."""
        return [
            self.response_type.field_name,
            *(["confidence"] if self.confidence_levels else []),
            *(["target", "selected"] if self.alternatives else []),
        ]

    @property
    def model_traits(self) -> ModelTraits:
        return MODEL_TRAITS[self.model]

    @property
    def guess_rate(self) -> float:
        """The lowest probability of choice 1: chance in forced choice, else 0."""
        return self.response_type.guess_rate

    @property
    def goal_kind(self) -> GoalKind:
        has_target = self.goal.level is not None or (self.response_type.is_binary and not self.layout.is_comparison)
        return self.goal.kind or ("threshold" if has_target and self.space.varied else "optimum")

    @property
    def has_threshold(self) -> bool:
        return GOAL_KINDS[self.goal_kind]

    @property
    def target_probability(self) -> float:
        return self.goal.probability or (1 + self.guess_rate) / 2

    @property
    def target_response(self) -> float:
        """The mean response at the threshold: a probability, a rating or a value."""
        return self.target_probability if self.goal.level is None else self.goal.level

    @property
    def rt_limit_s(self) -> float:
        return self.max_rt_s or self.response_type.default_rt_limit_s

    @property
    def infers_threshold_parameter(self) -> bool:
        """Whether each fit selects the parameter that thresholds are read along."""
        return self.has_threshold and self.goal.intensity is None and len(self.space.ranges) > 1

    def get_expected_choice(self, shown: Stimulus) -> Answer | None:
        """The correct answer to a catch trial, or None if `shown` is not listed and the answers differ."""
        catch, answers, layout = self.schedule.catch, self.catch_answers, self.layout
        for listed, answer in zip(catch.stimuli if catch else [], answers, strict=True):
            stimulus = self.space.validate_stimulus(listed, bounded=False)
            for offset in range(layout.slot_count):
                if shown == layout.rotate_slots(stimulus, offset):
                    slot_names = layout.slot_names
                    return slot_names[slot_names.index(answer) - offset] if answer in slot_names else answer
        return answers[0] if not layout.is_comparison and len(set(answers)) == 1 else None

    def is_catch_correct(self, shown: Stimulus, answer: Answer | None) -> bool | None:
        """Whether `answer` is within `catch.tolerance` of the expected one; None if either is missing."""
        catch, expected = self.schedule.catch, self.get_expected_choice(shown)
        if catch is None or answer is None or expected is None:
            return None
        return abs(float(answer) - float(expected)) <= catch.tolerance if catch.tolerance else answer == expected

    @property
    def catch_answers(self) -> Sequence[Answer]:
        """The expected answer for each of `schedule.catch.stimuli`."""
        catch = self.schedule.catch
        if catch is None:
            return []
        default = "a" if self.layout.is_comparison else 1
        expected = default if catch.expected is None else catch.expected
        return expected if isinstance(expected, list) else [expected] * len(catch.stimuli)

    def validate_live(self) -> None:
        """Reject what can be fitted to a table, or read from storage, but cannot start a session."""
        if self.layout.is_comparison and not self.model_traits.has_utility:
            raise FieldError(("model",), f"{self.model} has no utility function, so it fits pairs offline only")
        for name, section in (("catch", self.schedule.catch), ("validation", self.schedule.validation)):
            if section and section.every > MAX_TRIALS:
                raise FieldError(("schedule", name, "every"), f"must be at most {MAX_TRIALS}, got {section.every}")

    @field_validator("pool", mode="before", json_schema_input_type=dict[str, Stimulus] | list[str] | None)
    @classmethod
    def _expand_item_list(cls, pool: object, info: ValidationInfo) -> object:
        if isinstance(pool, Path):
            pool = list_pool_items(str(pool), lambda name: list_files(Path(name)))
        elif isinstance(pool, str):
            pool = list_pool_items(pool, info.context)
        if not isinstance(pool, list | tuple):
            return pool
        items: dict[str, Stimulus] = {}
        for index, item in enumerate(pool):
            if not isinstance(item, str) or item in items:
                raise FieldError((index,), f"must be a name that is not listed earlier, got {item!r:.60}")
            items[item] = {}
        return items

    @field_validator("schedule")
    @classmethod
    def _set_initial_trials(cls, schedule: Schedule, info: ValidationInfo) -> Schedule:
        """Sets cover the space in fewer trials than single stimuli or pairs do."""
        is_default = info.data.get("task") == "best_of" and "initial_trials" not in schedule.model_fields_set
        return schedule.model_copy(update={"initial_trials": INITIAL_SET_COUNT}) if is_default else schedule

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        validate_experiment(self)
        return self
