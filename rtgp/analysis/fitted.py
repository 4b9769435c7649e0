"""Fitting a table of trials, and the fitted model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
lazy from matplotlib.figure import Figure  # takes half a second

from rtgp.analysis.convergence import fit_prefix, list_prefix_lengths
from rtgp.analysis.fit_checks import check_residuals
from rtgp.analysis.predictions import PredictedAnswers
from rtgp.analysis.quality_checks import lacks_timeout_choice, run_quality_checks
from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.design.residuals import Residuals
from rtgp.design.results import Estimate, FitCheck, QualityWarning, Threshold, ValidationScore
from rtgp.design.tables import Stimuli, create_trial_table, parse_trial_table, validate_settings, validate_stimuli
from rtgp.design.trials import Trial, has_answers
from rtgp.design.types import ParameterValues
from rtgp.goals.base import EstimateRequest
from rtgp.goals.registry import create_goal
from rtgp.goals.summaries import list_threshold_warnings
from rtgp.models.ensemble import Ensemble
from rtgp.models.gp import SiteGP
from rtgp.models.posterior import Posterior
from rtgp.models.predictive import predict_rt_s
from rtgp.models.registry import fit_ensemble
from rtgp.models.specification import ModelSpec
lazy from rtgp.figures.model import plot_charts, plot_model  # imports matplotlib


def fit(experiment: Experiment, trials: pd.DataFrame, population: PopulationPrior | None = None) -> FittedModel:
    """Fit the experiment's model to one participant's trials, which are taken to be in the order collected."""
    experiment = Experiment.coerce(experiment)
    return fit_trials(experiment, parse_trial_table(experiment, trials), population)


def fit_trials(
    experiment: Experiment, trials: Sequence[Trial], population: PopulationPrior | None = None
) -> FittedModel:
    """Like `fit`, for trials that are already validated."""
    spec = ModelSpec.from_experiment(experiment, population)
    return FittedModel(experiment, trials, fit_ensemble(spec, spec.encode_trials(trials)), population)


class FittedModel:
    """Predictions and answers, in the user's units and with 95% intervals."""

    def __init__(
        self,
        experiment: Experiment,
        trials: Sequence[Trial],
        ensemble: Ensemble,
        population: PopulationPrior | None = None,
    ) -> None:
        self.experiment = experiment
        self.goal = create_goal(experiment)
        self.ensemble = ensemble
        self.population = population
        self.trial_records = tuple(trials)
        self.posterior = Posterior(ModelSpec.from_experiment(experiment, population), self.trial_records, ensemble)
        self.trials_seen = sum(trial.fitted for trial in trials)
        self.has_answers = has_answers(trials)

    def __repr__(self) -> str:
        return f"<FittedModel {self.experiment.model} of {self.experiment.name!r}, {self.trials_seen} trials>"

    @cached_property
    def trials(self) -> pd.DataFrame:
        return create_trial_table(self.experiment, self.trial_records)

    def predict(self, stimuli: Stimuli) -> pd.DataFrame:
        """For each stimulus, the probability of each answer or the mean response, and the median RT."""
        space = self.experiment.space
        points = torch.from_numpy(space.encode(validate_stimuli(space, stimuli)))
        columns = {**self.posterior.summarize_responses(points), "rt_s": predict_rt_s(self.ensemble, points)}
        return pd.DataFrame(columns, index=stimuli.index if isinstance(stimuli, pd.DataFrame) else None)

    def utility(self, settings: Stimuli) -> pd.DataFrame:
        """The latent log-odds at single settings. For comparisons they are those against an average setting."""
        space = self.experiment.space
        points = space.encode_settings(validate_settings(space, settings))
        table = pd.DataFrame(self.posterior.summarize_utilities(torch.from_numpy(points)))
        return table.set_axis(settings.index) if isinstance(settings, pd.DataFrame) else table

    def estimate(
        self,
        context: Mapping[str, Any] | None = None,
        along: str | None = None,
        *,
        probability: float | None = None,
        level: float | None = None,
        corrected: bool = False,
    ) -> Estimate:
        """The goal's answer. `context` holds parameters at given values; a threshold is read `along` another.

        `probability`, or `level` for ratings and values, replaces the goal's target. If `corrected`, a probability
        refers to the curve scaled between its asymptotes.
        """
        context = self.experiment.space.validate_context(context or {})
        request = EstimateRequest(context, along, probability, corrected, level=level)
        answer = self.goal.compute_estimate(self.posterior, request).model_copy(
            update={"trials_seen": self.trials_seen}
        )
        if not self.has_answers:
            return _create_empty_estimate(answer, "no trial has been answered")
        if lacks_timeout_choice(self.experiment, self.trial_records):
            advice = "if not responding is itself an answer, set timeout_choice"
            return _create_empty_estimate(answer, f"every answer was the same and many trials timed out; {advice}")
        findings = self.check_fit().warnings
        return answer.model_copy(
            update={
                "summary": " ".join([answer.summary, *(finding.detail for finding in findings)]),
                "validation": self._score_validation(),
                "warnings": [*answer.warnings, *list_threshold_warnings(answer), *findings],
            }
        )

    def estimate_prefixes(self, final: Estimate) -> dict[int, Estimate]:
        """By number of trials: the counterparts of `final` from the first trials alone, and then `final` itself."""
        request = EstimateRequest()
        if final.threshold:
            # A numeric context saves the cost of the threshold curve.
            context: ParameterValues = {
                name: value for name, value in final.threshold.context.items() if name in self.experiment.space.ranges
            }
            request = EstimateRequest(context, final.parameter, final.probability, final.corrected, level=final.level)
        estimates = {
            count: self.goal.compute_estimate(fit_prefix(self.posterior, count), request)
            for count in list_prefix_lengths(len(self.trial_records))
            if has_answers(self.trial_records[:count]) and (final.curve or not final.threshold)
        }
        return estimates | {len(self.trial_records): final}

    def check_quality(self) -> list[QualityWarning]:
        """The warnings that need no fit, such as guessing or a broken clock."""
        return run_quality_checks(self.experiment, self.trial_records)

    def check_fit(self) -> FitCheck:
        """Test the fit for deviance, overdispersion and change over time."""
        return self._fit_check

    @cached_property
    def _fit_check(self) -> FitCheck:
        return check_residuals(self.residuals)

    @cached_property
    def predicted_answers(self) -> PredictedAnswers:
        """The fitted trials that have an answer."""
        return PredictedAnswers(self.posterior, [t for t in self.trial_records if t.fitted and t.choice is not None])

    @cached_property
    def residuals(self) -> Residuals:
        is_answered = [trial.fitted and trial.choice is not None for trial in self.trial_records]
        return self.predicted_answers.create_residuals(np.flatnonzero(is_answered) + 1)

    def _score_validation(self) -> ValidationScore | None:
        held_out = [
            t for t in self.trial_records if t.source == "validation" and t.choice is not None and not t.excluded
        ]
        return PredictedAnswers(self.posterior, held_out).score_validation() if held_out else None

    @property
    def members(self) -> dict[str, SiteGP]:
        """Each member as a BoTorch model on the unit cube; `experiment.space.encode` gives its inputs."""
        return {member.name: member.gp for member in self.ensemble}

    @property
    def weights(self) -> dict[str, float]:
        return {member.name: member.weight for member in self.ensemble}

    @property
    def rt_weight(self) -> float:
        """The share of the weight that went to members which use RT."""
        return float(sum(member.weight for member in self.ensemble if member.gp.uses_rt))

    @property
    def parameters(self) -> dict[str, dict[str, float]]:
        """Each member's hyperparameters. A length scale is in its parameter's unit, or in decades on a log scale."""
        return {name: {**gp.prior.get_values(), **gp.link.get_values()} for name, gp in self.members.items()}

    def plot(self) -> Figure:
        """Every chart in one figure."""
        return plot_model(self)

    def plot_charts(self) -> dict[str, Figure]:
        """Each chart as a figure without a title, by name."""
        return plot_charts(self)


def _create_empty_estimate(estimate: Estimate, reason: str) -> Estimate:
    """For a session whose trials cannot support an estimate."""
    threshold = estimate.threshold and Threshold(
        context=estimate.threshold.context, value=None, low=None, high=None, note=reason
    )
    empty: dict[str, object] = {
        "threshold": threshold,
        "psychometric": None,
        "categories": [],
        "curve": [],
        "best": None,
        "ranking": [],
    }
    return estimate.model_copy(update={**empty, "summary": f"There is no estimate: {reason}."})
