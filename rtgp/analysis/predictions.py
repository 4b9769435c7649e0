"""Answers of any response type beside a posterior's predictions: residuals, and proper scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch

from rtgp.design.parameters import Array
from rtgp.design.residuals import Indices, Residuals
from rtgp.design.response_types import TIE
from rtgp.design.results import ValidationScore
from rtgp.design.trials import Trial
from rtgp.models.posterior import Posterior

MIN_PROBABILITY = 1e-6
FREQUENT_VALUE_SHARE = 0.1


@dataclass(frozen=True)
class PredictedAnswers:
    """`n` answered trials, at least one unless only `create_residuals` is called."""

    posterior: Posterior
    trials: Sequence[Trial]

    @cached_property
    def points(self) -> Array:
        return self.posterior.spec.space.encode([trial.stimulus for trial in self.trials])

    @cached_property
    def codes(self) -> Array:
        encode_choice = self.posterior.spec.response_type.encode_choice
        return np.array([encode_choice(each.choice) for each in self.trials if each.choice is not None], dtype=float)

    @cached_property
    def columns(self) -> Mapping[str, Array]:
        """Those of `FittedModel.predict`."""
        distinct, rows = self._distinct_points
        return {name: column[rows] for name, column in self.posterior.summarize_responses(distinct).items()}

    @cached_property
    def distributions(self) -> Array:
        """`n x C`: the probability of each code of a discrete answer."""
        response_type = self.posterior.spec.response_type
        if not response_type.is_binary:
            return np.column_stack([self.columns[f"probability_{choice}"] for choice in response_type.choices])
        distinct, rows = self._distinct_points
        upper = self.posterior.compute_mean_responses(distinct)[rows].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return np.column_stack([1 - upper, upper])

    def compute_losses(self) -> pd.DataFrame:
        """Each trial's scores. The Brier score is half the squared error of all probabilities, as for two choices."""
        response_type = self.posterior.spec.response_type
        if not response_type.choices:
            log_densities = self.posterior.compute_log_densities(*map(torch.from_numpy, (self.points, self.codes)))
            errors = self.codes - self.columns["mean"]
            return pd.DataFrame({"squared_error": errors**2, "absolute_error": abs(errors), "log_loss": -log_densities})
        errors = self._indicators - self.distributions
        losses = {"brier": np.square(errors).sum(axis=1) / 2}
        if response_type.is_binary:
            # The Brier score averaged over the posterior. It is not a proper score: it rewards overconfidence.
            losses["expected_brier"] = losses["brier"] + self.columns["probability_sd"] ** 2
        if response_type.field_name == "rating":
            losses["ranked_probability"] = np.square(errors.cumsum(axis=1)[:, :-1]).mean(axis=1)
        return pd.DataFrame(losses | {"log_loss": -np.log(self.distributions[self._indicators > 0])})

    def score_validation(self) -> ValidationScore:
        if self.posterior.spec.response_type.choices:
            score, base_score = self.compute_losses()["brier"].mean(), self._indicators.var(axis=0).sum() / 2
        else:
            score, base_score = self.compute_losses()["squared_error"].mean(), self.codes.var()
        return ValidationScore(trials=len(self.trials), brier=score, base_rate_brier=base_score)

    def create_residuals(self, trial_numbers: Indices) -> Residuals:
        """Each response type becomes ordered categories."""
        response_type, codes = self.posterior.spec.response_type, self.codes.astype(np.intp)
        create = partial(Residuals, trial_numbers, self.points)
        label, labels = f"Fitted {response_type.quantity_label.lower()}", response_type.choice_labels
        if not self.trials:
            return create(codes, np.empty((0, 2)), np.arange(2.0), np.empty(0), label, labels)
        if not response_type.choices:
            # Only the signs of residuals are tested, about their median, so skewed noise and typing errors pass.
            errors = (self._dither_repeated_values() - self.columns["mean"]) / self.columns["value_sd"]
            categories, halves = (errors > np.median(errors)).astype(np.intp), np.full((len(codes), 2), 0.5)
            return create(categories, halves, np.arange(2.0), self.columns["mean"], label, ("Below", "Above"))
        distributions = self.distributions.clip(MIN_PROBABILITY)
        scores = np.arange(len(labels), dtype=float) + (response_type.field_name == "rating")
        if TIE in response_type.choices:
            order = np.array([response_type.choices.index(choice) for choice in ("b", TIE, "a")])
            codes, distributions, scores = order.argsort()[codes], distributions[:, order], scores - 1
            label, labels = "Fitted probability of a minus that of b", ("Chose b", "Tie", "Chose a")
        elif self.posterior.spec.space.layout.slot_count > 2:  # options by their rank in the fit
            codes = distributions.argsort(axis=1).argsort(axis=1)[np.arange(len(codes)), codes]
            distributions, scores = np.sort(distributions, axis=1), (scores == scores[-1]).astype(float)
            label = "Fitted probability of the most probable option"
            labels = tuple(f"Rank {rank}" for rank in range(len(labels), 0, -1))
        return create(codes, distributions, scores, distributions @ scores, label, labels)

    def _dither_repeated_values(self) -> Array:
        """A frequent value is a scale's end or a rounded one. Its residual's sign says nothing unless it is large."""
        values, rows, counts = np.unique(self.codes, return_inverse=True, return_counts=True)
        step = np.diff(values).min() if len(values) > 1 else 0
        sd = max(step / 2, 2 * np.sqrt(np.mean(self.columns["value_sd"] ** 2)))
        is_frequent = counts[rows] > FREQUENT_VALUE_SHARE * len(rows)
        return np.asarray(self.codes + is_frequent * np.random.default_rng(0).normal(0, sd, len(rows)))

    @cached_property
    def _distinct_points(self) -> tuple[torch.Tensor, Indices]:
        distinct, rows = np.unique(self.points, axis=0, return_inverse=True)
        return torch.from_numpy(distinct), rows

    @property
    def _indicators(self) -> Array:
        return np.asarray(np.eye(self.distributions.shape[1])[self.codes.astype(int)])
