"""The input and the result of a study's fit. Every interval is a 95% one, in the user's units."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rtgp.design.errors import FieldError
from rtgp.design.results import Estimate, Interval
from rtgp.design.sections import GoalKind
from rtgp.design.trials import Trial, has_answers
from rtgp.design.types import FrozenModel, ParameterValues

Measure = Literal["threshold", "jnd", "slope", "log_odds", "mean"]
MEASURE_NAMES = {
    "threshold": "Threshold",
    "jnd": "JND",
    "slope": "Slope",
    "log_odds": "Log-odds",
    "mean": "Mean response",
}
Factor = Literal["group", "condition"]


@dataclass(frozen=True)
class StudySession:
    """Sessions with the same `participant` are one person."""

    participant: str
    session: str
    group: str | None
    condition: str | None
    trials: list[Trial]


def validate_study(sessions: Sequence[StudySession]) -> None:
    """Raise a `FieldError` if these sessions cannot be fitted as a study. Sessions without answers do not count."""
    groups: dict[str, set[str | None]] = defaultdict(set)
    for session in sessions:
        if has_answers(session.trials):
            groups[session.participant].add(session.group)
    for participant, names in groups.items():
        if len(names) > 1:
            listed = " and ".join(sorted(repr(name) if name else "no group" for name in names))
            problem = (
                f"participant {participant!r} is in two groups, {listed}; use condition for what varies within people"
            )
            raise FieldError(("group",), problem)
    if len(groups) < 2:
        raise FieldError(("participant",), f"a study needs at least 2 people with answers, got {len(groups)}")
    for name, count in Counter(name for [name] in groups.values()).items():
        if name is not None and count < 2:
            raise FieldError(("group",), f"{name!r} has one person with answers; a group needs at least 2")


class Spread(FrozenModel):
    """How far people differ from the others in their group."""

    threshold_sd: Interval | None
    """The standard deviation of their true thresholds at the headline's context; in decades on a log scale."""
    agreement: Interval
    """The correlation, over settings, between two people's log-odds or utilities. 1 is the same ranking."""


class GroupEstimate(FrozenModel):
    """The typical person of one group in one condition. A label is null where the study has none."""

    group: str | None
    condition: str | None
    participant_count: int
    estimate: Estimate
    spread: Spread


class Contrast(FrozenModel):
    """The `measure` of `second` minus that of `first`. Along a log parameter, distances are in decades."""

    factor: Factor
    first: str
    second: str
    measure: Measure
    context: ParameterValues
    difference: Interval


class ParticipantEstimate(FrozenModel):
    """One person in one condition, over all their sessions in it."""

    participant: str
    group: str | None
    condition: str | None
    sessions: list[str]
    flags: list[str]
    """The labels of those sessions' quality warnings."""
    pooled: Estimate
    own: Estimate
    """From this person's trials alone. Neither estimate has a `curve`."""


class StudyEstimate(FrozenModel):
    kind: GoalKind
    summary: str
    """The result in words."""
    participant_count: int
    session_count: int
    population: Estimate
    """The typical person, with groups weighted by their sizes."""
    spread: Spread
    groups: list[GroupEstimate]
    """Empty if the study has one group and one condition."""
    contrasts: list[Contrast]
    """At the context of the population's headline, or for each category or item."""
    contrast_curve: list[Contrast]
    """The same along the parameters that the headline holds constant."""
    participants: list[ParticipantEstimate]
