"""The options for reading a trial file, and the log of which rows were used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from rtgp.design.experiment import TaskKind
from rtgp.design.tasks import TASKS
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.text import format_list, normalize_cell, to_label

Labels = str | float | Sequence[str | float | None] | None
MergeLevel = Literal["participants", "sessions", "all"]
_ANSWER_OPTIONS = ("choice", "rating", "value", "selected")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_trials`, which documents them. The defaults read rtgp's own table format."""

    choice: str | None = None
    rating: str | None = None
    value: str | None = None
    selected: str | None = None
    target: str | None = None
    confidence: str | None = None
    labels: Labels = None
    rt: str | Literal[False] | None = None
    rt_unit: str | None = None
    positive: Labels = None
    negative: Labels = None
    timeout: Labels = None
    where: Mapping[str, Labels] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    task: TaskKind | None = None
    press: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    total: str | None = None
    merge: MergeLevel | None = None
    allows_ties: bool = True
    """False if the experiment has no ties, so that such rows are dropped."""

    def __post_init__(self) -> None:
        allowed_values = {
            OptionName.RT_UNIT: ("s", "ms"),
            OptionName.TASK: list(TASKS),
            OptionName.PRESS: ("first", "last"),
            OptionName.DECIMAL: (".", ","),
            OptionName.MERGE: get_args(MergeLevel),
        }
        for option, values in allowed_values.items():
            if (value := getattr(self, option.value)) not in (None, *values):
                raise TrialFileError(t"{option} must be {' or '.join(map(repr, values))}, not {repr(value)}")
        if self.total and (self.has_labels or self.rt or self.timeout is not None):
            raise TrialFileError(t"{OptionName.TOTAL} reads counts, which have no response labels or response times")
        self._validate_answer_options()

    def _validate_answer_options(self) -> None:
        named = [OptionName(field) for field in _ANSWER_OPTIONS if getattr(self, field)]
        if len(named) > 1:
            raise TrialFileError(t"{named[0]} and {named[1]} both name the column of responses; give one")
        if named and self.task and named[0].value not in ("choice", *_list_task_fields(self.task)):
            raise TrialFileError(t"{named[0]} does not apply to the task {self.task}")
        is_binary = self.list_answer_fields()[0] == "choice" and self.task != "best_of" and self.labels is None
        if (self.has_labels or self.total) and not is_binary:
            raise TrialFileError(
                t"{OptionName.POSITIVE}, {OptionName.NEGATIVE} and {OptionName.TOTAL} apply to two choices only; "
                t"for other responses give {OptionName.LABELS} alone"
            )

    @property
    def answer_column(self) -> str | None:
        """The column of responses, if an option names it."""
        return self.choice or self.rating or self.value or self.selected

    def list_answer_fields(self) -> tuple[str, ...]:
        """What the column of responses may hold, in order of precedence."""
        if named := tuple(field for field in _ANSWER_OPTIONS[1:] if getattr(self, field)):
            return named
        if self.task:
            return _list_task_fields(self.task)
        return ("choice",) if self.choice or self.has_labels or self.total else _ANSWER_OPTIONS

    @property
    def column_by_new_name(self) -> dict[str, str]:
        """The file's column for each new name."""
        named = {"target": self.target, "confidence": self.confidence}
        return {**self.columns, **{new: old for new, old in named.items() if old}}

    @property
    def has_labels(self) -> bool:
        return self.positive is not None or self.negative is not None

    @property
    def merges_participants(self) -> bool:
        return self.merge in ("participants", "all")

    @property
    def merges_sessions(self) -> bool:
        return self.merge in ("sessions", "all")


def _list_task_fields(task: TaskKind) -> tuple[str, ...]:
    response_type = TASKS[task].response_type
    return (response_type.field_name, *["selected"] * ("alternatives" in response_type.option_names))


def parse_labels(labels: Labels) -> list[str]:
    """Convert an option's label, or sequence of labels, to a list of strings."""
    if labels is None:
        return []
    values = [labels] if isinstance(labels, str) or not hasattr(labels, "__iter__") else labels
    return [to_label(normalize_cell(to_label(label))) for label in values]


@dataclass
class ReadLog:
    """How many of a file's rows were used, why the others were dropped, and what was assumed."""

    row_count: int
    dropped_counts: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows for each reason."""
    notes: list[Message] = field(default_factory=list)
    answer_field: str = "choice"
    """What the column of responses held: "choice", "rating", "value" or "selected"."""
    parameters: list[str] = field(default_factory=list)
    """The stimulus parameters, if the file declares them."""

    @property
    def used_count(self) -> int:
        return self.row_count - sum(self.dropped_counts.values())

    def record_dropped(self, reason: str, row_count: int) -> None:
        if row_count:
            self.dropped_counts[reason] = self.dropped_counts.get(reason, 0) + int(row_count)

    def format_summary(self) -> Message:
        summary: Message = f"used all {self.row_count:,} rows."
        if self.dropped_counts:
            reasons = format_list(f"{count:,} {reason}" for reason, count in self.dropped_counts.items())
            summary = f"used {self.used_count:,} of {self.row_count:,} rows. Left out: {reasons}."
        for note in self.notes:
            summary = t"{summary} {note}"
        return summary
