"""Fitting all the people of a study together, and the fitted study."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypedDict, Unpack

import pandas as pd
import torch
from torch import Tensor

from rtgp.analysis.fitted import FittedModel, fit_trials
from rtgp.analysis.study_jobs import TaskRunner
from rtgp.analysis.study_measures import compute_difference, get_headline_slice, list_measures
from rtgp.analysis.study_summary import summarize_fit
from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.results import Estimate, Interval
from rtgp.design.space import ITEM
from rtgp.design.study_results import Factor, Measure, StudyEstimate, StudySession, validate_study
from rtgp.design.study_tables import parse_study_table
from rtgp.design.trials import Trial, has_answers
from rtgp.design.types import ParameterValues
from rtgp.goals.base import EstimateRequest
from rtgp.goals.registry import create_goal
from rtgp.models.hierarchical import fit_hierarchy
from rtgp.models.hierarchical_basis import MAX_ANCHOR_COUNT
from rtgp.models.hierarchical_posterior import TypicalPosterior
from rtgp.models.hierarchical_priors import PriorFactory
from rtgp.models.specification import ModelSpec
from rtgp.models.threads import use_one_thread

MAX_GROUP_COUNT = 32
MAX_CONDITION_COUNT = 12
Context = Mapping[str, Any] | None


class ThresholdOptions(TypedDict, total=False):
    """Which threshold to read, as in `FittedModel.estimate`."""

    along: str | None
    probability: float | None
    corrected: bool
    level: float | None


def fit_study(
    experiment: Experiment,
    trials: pd.DataFrame,
    *,
    jobs: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> Study:
    """Fit a table with the column `participant`, and optionally `group`, `condition` and `session`.

    Each person's own model is fitted on first use, in `jobs` processes (by default one a core) or on a Dask `cluster`.
    """
    experiment = Experiment.coerce(experiment)
    return Study(experiment, parse_study_table(experiment, trials), TaskRunner(jobs, cluster, progress))


def fit_study_sessions(experiment: Experiment, sessions: Sequence[StudySession]) -> Study:
    """Like `fit_study`, for trials that are already validated, in this process alone."""
    return Study(experiment, sessions, TaskRunner())


class Study:
    """The answers of a population, of its groups and of each member. Sessions without answers are left out."""

    def __init__(self, experiment: Experiment, sessions: Sequence[StudySession], runner: TaskRunner) -> None:
        validate_study(sessions)
        self.experiment, self.runner = experiment, runner
        self.sessions = [session for session in sessions if has_answers(session.trials)]
        _validate_model(experiment, self.sessions)
        self.goal = create_goal(experiment)
        self.fit = fit_hierarchy(ModelSpec.from_experiment(experiment), self.sessions)
        self.design = self.fit.design

    def __repr__(self) -> str:
        return f"<Study {self.experiment.name!r}, {len(self.design.participants)} participants>"

    @cached_property
    def priors(self) -> PriorFactory:
        return PriorFactory(self.fit, self.sessions)

    @cached_property
    def participants(self) -> dict[str, FittedModel]:
        """Each person's trials, fitted under the prior that the other people give."""
        trials: dict[str, list[Trial]] = {name: [] for name in self.design.participants}
        for session in self.sessions:
            trials[session.participant] += session.trials
        tasks = [
            partial(fit_trials, self.experiment, each, self.priors.create_member_prior(index))
            for index, each in enumerate(trials.values())
        ]
        return dict(zip(trials, self.runner.run_tasks(tasks, "participant"), strict=True))

    def get_posterior(self, group: str | None = None, condition: str | None = None) -> TypicalPosterior:
        """The typical person. By default groups are weighted by their sizes, and a person's conditions equally."""
        weights = self.design.cell_sizes
        if group is not None:
            weights = weights * self._select_level("group", group)
        if condition is not None:
            weights = weights * self._select_level("condition", condition)
        if not weights.any():
            raise FieldError(("condition",), f"group {group!r} has no session in {condition!r}")
        group_sizes = self.design.person_groups.bincount()[:, None]
        return TypicalPosterior(
            self.fit, (weights > 0) * group_sizes.double() / (weights > 0).sum(1, True).clamp_min(1)
        )

    @use_one_thread()
    def estimate(
        self,
        context: Context = None,
        along: str | None = None,
        *,
        group: str | None = None,
        condition: str | None = None,
        probability: float | None = None,
        corrected: bool = False,
        level: float | None = None,
    ) -> Estimate:
        """The goal's answer for the typical person, as `FittedModel.estimate` gives it for one."""
        values = self.experiment.space.validate_context(context or {})
        request = EstimateRequest(values, along, probability, corrected, level)
        answer = self.goal.compute_estimate(self.get_posterior(group, condition), request)
        sessions = [
            each for each in self.sessions if group in (None, each.group) and condition in (None, each.condition)
        ]
        return answer.model_copy(update={"trials_seen": sum(t.fitted for each in sessions for t in each.trials)})

    def compare_groups(
        self,
        first: str,
        second: str,
        context: Context = None,
        *,
        measure: Measure | None = None,
        **options: Unpack[ThresholdOptions],
    ) -> Interval:
        """The `measure` of `second` minus that of `first`: by default the threshold.

        Without a threshold, the default is the mean rating or value at a setting, or else the log-odds there.
        """
        return self._compare("group", first, second, context, measure, options)

    def compare_conditions(
        self,
        first: str,
        second: str,
        context: Context = None,
        *,
        measure: Measure | None = None,
        **options: Unpack[ThresholdOptions],
    ) -> Interval:
        """Like `compare_groups`, within people."""
        return self._compare("condition", first, second, context, measure, options)

    def summarize(self, **options: Unpack[ThresholdOptions]) -> StudyEstimate:
        """The whole result. It fits each person twice, pooled and alone."""
        return summarize_fit(self, self.estimate(**options))

    def get_contrast_posteriors(self, factor: Factor, first: str, second: str) -> list[TypicalPosterior]:
        """The two levels, each averaged over the levels of the other factor that both have."""
        if first == second:
            raise FieldError((factor,), f"the two {factor}s to compare must differ, got {first!r} twice")
        masks = [self._select_level(factor, name) * (self.design.cell_sizes > 0) for name in (first, second)]
        if factor == "group":
            shared = masks[0].sum(dim=0) * masks[1].sum(dim=0)
        else:
            shared = (masks[0].sum(dim=1) * masks[1].sum(dim=1) * self.design.person_groups.bincount())[:, None]
        if not shared.any():
            other = "condition" if factor == "group" else "group"
            raise FieldError((factor,), f"{first!r} and {second!r} have no {other} in common")
        return [TypicalPosterior(self.fit, mask * shared) for mask in masks]

    @use_one_thread()
    def _compare(
        self,
        factor: Factor,
        first: str,
        second: str,
        context: Context,
        measure: Measure | None,
        options: ThresholdOptions,
    ) -> Interval:
        posteriors = self.get_contrast_posteriors(factor, first, second)
        along, at_setting = list_measures(self.experiment)
        measures = along + at_setting
        if (measure := measure or measures[0]) not in measures:
            raise FieldError(("measure",), f"must be one of {measures} in this experiment, got {measure!r:.40}")
        line = get_headline_slice(self.estimate(context, **options)) if measure in along else None
        return compute_difference(posteriors, measure, line or self._complete_setting(context or {}))

    def _complete_setting(self, context: Mapping[str, Any]) -> ParameterValues:
        space = self.experiment.space
        middle = {} if ITEM in context else {name: each.middle_value for name, each in space.varied.items()}
        with prefix_field_errors("context"):
            return space.validate_setting({**middle, **context})

    def _select_level(self, factor: Factor, name: object) -> Tensor:
        """A mask that broadcasts to `G x K`."""
        levels = self.design.groups if factor == "group" else self.design.conditions
        if str(name) not in levels:
            known = list(filter(None, levels))
            raise FieldError((factor,), f"{name!r:.70} is not one of the {factor}s with answers, {known}")
        mask = torch.tensor([level == str(name) for level in levels], dtype=torch.float64)
        return mask[:, None] if factor == "group" else mask[None]


def _validate_model(experiment: Experiment, sessions: Sequence[StudySession]) -> None:
    if not experiment.model_traits.has_utility:
        raise FieldError(("model",), f"{experiment.model} has no single latent function to share")
    for name, count, limit in [
        ("pool", len(experiment.space.pool), MAX_ANCHOR_COUNT),
        ("group", len({each.group for each in sessions}), MAX_GROUP_COUNT),
        ("condition", len({each.condition for each in sessions}), MAX_CONDITION_COUNT),
    ]:
        if count > limit:
            raise FieldError((name,), f"a study's fit takes at most {limit} different values, got {count}")
