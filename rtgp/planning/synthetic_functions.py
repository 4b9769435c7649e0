"""A random true function for any experiment, with the steepness and smoothness of typical psychophysics."""

import math

import numpy as np
from scipy.special import expit, logit

from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array, Categorical, Range
from rtgp.design.sampling import sample_test_settings
from rtgp.design.types import ParameterValues, Value
from rtgp.planning.response_processes import CUT_POINT_SCALE

FOURIER_FEATURE_COUNT = 32
SLOPE_RANGE = (8.0, 25.0)
"""Log-odds gained over the whole range of an intensity."""
LATENT_SD = 3.0
"""Standard deviation of the log-odds over a space that has no intensity."""
PEAK_HEIGHT = 6.0
"""Log-odds by which an optimum stands above the worst settings."""


class RandomLatentFunction:
    """A peak for an optimum; a rising curve whose threshold moves with the context for an intensity; else a trend
    plus a smooth random field. A threshold always lies within the bounds.
    """

    def __init__(self, experiment: Experiment, seed: int) -> None:
        rng = np.random.default_rng([seed, *b"truth"])
        self.experiment = experiment
        self.context = [name for name in experiment.space.varied if name != experiment.goal.intensity]
        features = self._compute_features(sample_test_settings(experiment.space), self.context)
        width, scale = features.shape[1], 1 / math.sqrt(max(len(self.context), 1))

        self.trend = rng.normal(0, 3 * scale, (width,))
        self.frequencies = rng.normal(0, 4 * scale, (width, FOURIER_FEATURE_COUNT))
        self.phases = rng.uniform(0, 2 * math.pi, FOURIER_FEATURE_COUNT)
        field = self._compute_field(features)
        self.field_mean, self.field_sd = field.mean(), field.std() or 1.0

        self.slope = math.exp(rng.uniform(*np.log(SLOPE_RANGE)))
        self.midpoint = rng.uniform(-1, 1)
        self.peak_location = 0.8 * features[rng.integers(len(features))] + 0.2 * features.mean(axis=0)
        self.peak_curvature = 10 * scale**2 * rng.lognormal(0, 0.5, width)

    def __call__(self, setting: ParameterValues) -> float:
        experiment, features = self.experiment, self._compute_features([setting], self.context)[0]
        field = (self._compute_field(features) - self.field_mean) / self.field_sd
        at_target = self._compute_target_latent()
        if experiment.goal.intensity:
            parameter = experiment.space.ranges[experiment.goal.intensity]
            intensity = _convert_to_unit(parameter, [setting[experiment.goal.intensity]]).item()
            threshold = 0.1 + 0.8 * expit(self.midpoint + 0.7 * field)
            return float(at_target + experiment.goal.sign * self.slope * (intensity - threshold))
        if experiment.goal_kind == "optimum":
            return float(
                PEAK_HEIGHT * (np.exp(-self.peak_curvature @ (features - self.peak_location) ** 2) - 0.5) + 0.3 * field
            )
        return float(at_target + LATENT_SD * field)

    def _compute_target_latent(self) -> float:
        """For a rating it is approximate, since each participant has their own cut points."""
        experiment, level = self.experiment, self.experiment.goal.level
        if level is None:
            return float(logit((experiment.target_probability - experiment.guess_rate) / (1 - experiment.guess_rate)))
        if experiment.rating_levels:
            return float(CUT_POINT_SCALE * logit((level - 0.5) / experiment.rating_levels))
        return level

    def _compute_field(self, features: Array) -> Array:
        """A linear trend plus random Fourier features, which are a draw from a smooth Gaussian process."""
        cosines = np.cos(features @ self.frequencies + self.phases).sum(axis=-1)
        return np.asarray(features @ self.trend + math.sqrt(2 / FOURIER_FEATURE_COUNT) * cosines)

    def _compute_features(self, settings: list[ParameterValues], names: list[str]) -> Array:
        """Unit coordinates, with a column for each label so that labels have no order, and two for a circle."""
        columns = [np.empty((len(settings), 0))]
        for name in names:
            parameter, values = self.experiment.space.varied[name], [setting[name] for setting in settings]
            if isinstance(parameter, Categorical):
                columns.append(0.4 * np.array([[value == label for label in parameter.categories] for value in values]))
            elif parameter.period:
                angles = 2 * math.pi * np.array(values, dtype=float) / parameter.period
                radius = parameter.period / parameter.span / math.pi  # a full circle has an arc length of 2
                columns.append(radius * np.column_stack([np.cos(angles), np.sin(angles)]))
            else:
                columns.append(_convert_to_unit(parameter, values)[:, None])
        return np.hstack(columns)


def _convert_to_unit(parameter: Range, values: list[Value]) -> Array:
    """Practice and catch trials may lie outside the bounds."""
    return parameter.to_unit(np.clip(np.array(values), parameter.low, parameter.high))
