"""A session's log: everything that happened in it, and all that is needed to replay it."""

import platform
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.design.response_types import Answer, Choice
from rtgp.design.trials import Outcome, Source, TimingFlag, Trial
from rtgp.design.types import Count, FrozenModel, ParameterValues, Stimulus
from rtgp.session.history import Mode

EndReason = Literal["max_trials", "max_minutes", "precision", "no_threshold", "stopped"]


class Exclusion(FrozenModel):
    """A decision to exclude a trial from the fit or, with `reason=None`, to include it again."""

    reason: str | None
    from_index: int
    """The first proposal that this applied to."""


class Amendment(FrozenModel):
    """A change of the definition after sessions could start: a parameter's bounds, or one session's stopping rule."""

    changed_at: datetime
    parameter: str | None
    """The parameter whose table changed; None for the table `stop`."""
    old: dict[str, Any]
    new: dict[str, Any]
    from_index: Count = 0
    """In a session's log, the first proposal that this applied to."""

    def revert_experiment(self, experiment: Experiment) -> Experiment:
        if self.parameter is None:
            return experiment.replace(stop=self.old)
        return experiment.replace(parameters={**experiment.parameters, self.parameter: self.old})


class LoggedTrial(FrozenModel):
    index: int
    stimulus: Stimulus
    """What was proposed or imported."""
    source: Source
    fixed: ParameterValues = Field(default_factory=dict)
    """The values that the client held for this proposal."""
    shown: Stimulus | None = None
    """What was on the screen, if it differed."""
    target: int | None = None
    """With `alternatives`: the position of the target, counted from 0."""
    choice: Choice | None = None
    rating: int | None = None
    value: float | None = None
    confidence: int | None = None
    selected: int | None = None
    rt_s: float | None = None
    outcome: Outcome | None = None
    """Null while the trial is pending."""
    flags: list[TimingFlag] = Field(default_factory=list)
    onset_s: float | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    excluded: bool = False
    exclusions: list[Exclusion] = Field(default_factory=list)
    """Oldest first; the last one is in effect."""
    proposed_at: datetime | None = None
    answered_at: datetime | None = None
    seed: int | None = None
    trials_seen: int | None = None
    """The responses that the proposal's model had seen."""
    probability: float | None = None
    """That model's mean response: the probability of choice 1 or "a", or a rating or a value."""
    mode: Mode = "full"
    """The CPU time that the proposal was allowed."""
    compute_s: float | None = None
    """From the request for this trial to its proposal, with any wait for a worker."""
    version: str | None = None
    """The release of rtgp that proposed it, its numerical libraries and the processor."""
    original_index: int | None = None
    """For a response whose proposal was lost by restoring a backup: the index under which the client received it."""

    @property
    def answer(self) -> Answer | None:
        """Whichever of `choice`, `rating` and `value` the task has."""
        return next((each for each in (self.choice, self.rating, self.value) if each is not None), None)

    def get_trial_at(self, index: int) -> Trial | None:
        """Return this trial with the exclusion status that it had for proposal `index`; None if it is pending."""
        if self.outcome is None:
            return None
        reasons = [None] + [each.reason for each in self.exclusions if each.from_index <= index]
        shown, excluded = self.shown or self.stimulus, reasons[-1] is not None
        return Trial(
            shown,
            self.answer,
            self.rt_s,
            self.outcome,
            self.source,
            tuple(self.flags),
            excluded,
            self.stimulus if self.version else None,
            confidence=self.confidence,
            target=self.target,
            selected=self.selected,
        )


class SessionLog(FrozenModel):
    version: Literal[1] = 1
    session_id: str
    participant: str
    metadata: dict[str, Any] = Field(default_factory=dict)
    experiment: Experiment
    """With all `amendments` applied."""
    amendments: list[Amendment] = Field(default_factory=list)
    """Oldest first."""
    seed: Count
    population: PopulationPrior | None = None
    prior_erased_at_index: Count | None = None
    """Proposals before this index used a population prior that was erased when one of its participants was deleted."""
    end_reason: EndReason | None = None
    trials: list[LoggedTrial]

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        return cls.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))

    def get_experiment_at(self, index: int) -> Experiment:
        """Return the definition that applied to proposal `index`."""
        experiment = self.experiment
        for amendment in reversed(self.amendments):
            if amendment.from_index > index:
                experiment = amendment.revert_experiment(experiment)
        return experiment


def select_applicable_prior(experiment: Experiment, prior: PopulationPrior | None) -> PopulationPrior | None:
    """A prior is defined within the bounds that it was built for, so it stops applying when one is widened."""
    if prior is not None:
        with suppress(FieldError):
            prior.validate_space(experiment.space)
            return prior
    return None


@cache
def get_environment() -> str:
    """Return the library versions and the processor, which determine a proposal's rounding errors."""
    packages = [f"{name} {version(name)}" for name in ("rtgp", "torch", "botorch", "gpytorch", "numpy", "scipy")]
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    instructions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])[-1:]
    return ", ".join([*packages, " ".join([platform.system(), processor, *instructions])])
