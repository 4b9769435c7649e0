"""A fitted study's whole result: its population, groups, contrasts and members."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rtgp.analysis.fitted import fit_trials
from rtgp.analysis.quality_checks import run_quality_checks
from rtgp.analysis.study_measures import (
    NoThresholdError,
    Slice,
    compute_difference,
    get_headline_slice,
    list_measures,
    summarize_spread,
)
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_number, format_values
from rtgp.design.population import PopulationPrior
from rtgp.design.results import Estimate, Interval
from rtgp.design.space import ITEM
from rtgp.design.study_results import (
    MEASURE_NAMES,
    Contrast,
    Factor,
    GroupEstimate,
    Measure,
    ParticipantEstimate,
    StudyEstimate,
    StudySession,
)
from rtgp.design.types import ParameterValues
from rtgp.models.specification import ModelSpec
from rtgp.models.threads import use_one_thread

if TYPE_CHECKING:
    from rtgp.analysis.study import Study, ThresholdOptions

MAX_PAIRWISE_LEVELS = 4
"""With more groups or conditions, each is compared with the first only."""
MAX_CURVE_CONTEXTS = 50
MAX_SUMMARY_CONTRASTS = 4

Location = tuple[Measure, Slice | ParameterValues]


@use_one_thread()
def summarize_fit(study: Study, population: Estimate) -> StudyEstimate:
    """All thresholds are read as that of `population` is."""
    headline, curve = _list_locations(study.experiment, population)
    contrasts, spread = list(_compute_contrasts(study, headline)), summarize_spread(study.get_posterior(), population)
    sentences = [f"{len(study.design.participants)} people, pooled. {population.summary}"]
    if spread.threshold_sd:
        sentences.append(f"Between people, thresholds have an SD of {_format_estimate(spread.threshold_sd)}.")
    else:
        sentences.append(f"The agreement between two people is {_format_estimate(spread.agreement)}.")
    if len(contrasts) <= MAX_SUMMARY_CONTRASTS:
        sentences += (
            _format_contrast(each, format_measure(study.experiment, population, each.measure)) for each in contrasts
        )
    return StudyEstimate(
        kind=population.kind,
        summary=" ".join(sentences),
        participant_count=len(study.design.participants),
        session_count=len(study.sessions),
        population=population,
        spread=spread,
        groups=list(_estimate_groups(study, _get_threshold_options(population))),
        contrasts=contrasts,
        contrast_curve=list(_compute_contrasts(study, curve)),
        participants=_estimate_participants(study, population),
    )


def format_bounds(value: float, low: float, high: float) -> list[str]:
    """All three with the same decimals, which give a standard error two significant digits."""
    if not 1e-7 < high - low < 1e7:
        return [format_number(each, high - low) for each in (value, low, high)]
    decimal_count = max(1 - math.floor(math.log10((high - low) / 4)), 0)
    return [f"{each:z.{decimal_count}f}" for each in (value, low, high)]


def format_measure(experiment: Experiment, population: Estimate, measure: Measure) -> str:
    """With the unit of its differences, if the threshold's parameter has one."""
    parameter = experiment.space.ranges.get(population.parameter or "")
    unit = parameter and ("decades" if parameter.scale == "log" else parameter.unit)
    if not unit or measure in ("log_odds", "mean"):
        return MEASURE_NAMES[measure]
    return f"{MEASURE_NAMES[measure]} ({'1/' * (measure == 'slope')}{unit})"


def _format_estimate(interval: Interval) -> str:
    return "{} (95% interval {} to {})".format(*format_bounds(interval.value, interval.low, interval.high))


def _format_contrast(contrast: Contrast, measure_name: str) -> str:
    context = f" at {format_values(contrast.context)}" if contrast.context else ""
    name = f"{measure_name}{context}, {contrast.second} minus {contrast.first}"
    return f"{name}: {_format_estimate(contrast.difference)}."


def _get_threshold_options(estimate: Estimate) -> ThresholdOptions:
    return {
        "along": estimate.parameter,
        "probability": estimate.probability,
        "corrected": estimate.corrected,
        "level": estimate.level,
    }


def _estimate_groups(study: Study, options: ThresholdOptions) -> Iterator[GroupEstimate]:
    """Sessions without a label count towards the population only, unless the study has no label of that kind."""
    design = study.design
    for row, column in design.cell_sizes.nonzero().tolist() if design.cell_sizes.numel() > 1 else ():
        group, condition = design.groups[row], design.conditions[column]
        if (group or len(design.groups) == 1) and (condition or len(design.conditions) == 1):
            estimate = study.estimate(group=group, condition=condition, **options)
            yield GroupEstimate(
                group=group,
                condition=condition,
                participant_count=int(design.cell_sizes[row, column]),
                estimate=estimate,
                spread=summarize_spread(study.get_posterior(group, condition), estimate),
            )


def _list_locations(experiment: Experiment, population: Estimate) -> tuple[list[Location], list[Location]]:
    """Where the headline contrasts are read, and where those of the curve are."""
    measures, (setting_measure, *_) = list_measures(experiment)
    if line := get_headline_slice(population):
        contexts = [each.threshold.context for each in population.categories] or [line.context]
        along = list({tuple(each.context.values()): each.context for each in population.curve}.values())
        along = along[:: 1 + (len(along) - 1) // MAX_CURVE_CONTEXTS] if len(along) > len(contexts) else []
        return (
            [(measure, line._replace(context=context)) for context in contexts for measure in measures],
            [("threshold", line._replace(context=context)) for context in along],
        )
    if population.ranking:
        return [(setting_measure, {**experiment.space.pool[each.item]}) for each in population.ranking], []
    [centre] = experiment.space.decode_settings(np.full((1, experiment.space.dimension), 0.5))
    return [(setting_measure, population.best.stimulus if population.best else centre)], []


def _compute_contrasts(study: Study, locations: Sequence[Location]) -> Iterator[Contrast]:
    """A contrast that does not exist is left out: two levels that never occur together, or a missing threshold."""
    factors: dict[Factor, list[str | None]] = {"group": study.design.groups, "condition": study.design.conditions}
    for factor, labels in factors.items():
        levels = list(filter(None, labels))
        pairs = list(itertools.combinations(levels, 2))
        for first, second in pairs if len(levels) <= MAX_PAIRWISE_LEVELS else pairs[: len(levels) - 1]:
            try:
                posteriors = study.get_contrast_posteriors(factor, first, second)
            except FieldError:
                continue
            for measure, location in locations:
                context = location.context if isinstance(location, Slice) else location
                with suppress(NoThresholdError):
                    yield Contrast(
                        factor=factor,
                        first=first,
                        second=second,
                        measure=measure,
                        context={ITEM: context[ITEM]} if ITEM in context else context,
                        difference=compute_difference(posteriors, measure, location),
                    )


def _estimate_participants(study: Study, population: Estimate) -> list[ParticipantEstimate]:
    design, experiment = study.design, study.experiment
    visits: dict[tuple[int, int], list[StudySession]] = {}
    indices = zip(design.person_indices.tolist(), design.condition_indices.tolist(), strict=True)
    for key, session in zip(indices, study.sessions, strict=True):
        visits.setdefault(key, []).append(session)
    headline = population.threshold.context if population.threshold else {}
    context = {name: value for name, value in headline.items() if name in experiment.space.ranges}
    tasks = [
        partial(
            _estimate_participant,
            experiment,
            visits[key],
            study.priors.create_member_prior(*key),
            context,
            _get_threshold_options(population),
        )
        for key in sorted(visits)
    ]
    return study.runner.run_tasks(tasks, "participant")


def _estimate_participant(
    experiment: Experiment,
    sessions: Sequence[StudySession],
    prior: PopulationPrior,
    context: ParameterValues,
    options: ThresholdOptions,
) -> ParticipantEstimate:
    trials = [trial for session in sessions for trial in session.trials]
    if experiment.model == "auto" and ModelSpec.from_experiment(experiment).is_single_curve:
        trials = [replace(trial, rt_s=None) for trial in trials]  # they would triple the work and change no estimate
    pooled, own = (
        fit_trials(experiment, trials, each).estimate(context, **options).model_copy(update={"curve": []})
        for each in (prior, None)
    )
    warnings = [warning for session in sessions for warning in run_quality_checks(experiment, session.trials)]
    return ParticipantEstimate(
        participant=sessions[0].participant,
        group=sessions[0].group,
        condition=sessions[0].condition,
        sessions=[session.session for session in sessions],
        flags=list(dict.fromkeys(warning.label for warning in warnings)),
        pooled=pooled,
        own=own,
    )
