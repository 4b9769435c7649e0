"""Posterior draws of the quantities that a study compares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array
from rtgp.design.results import Estimate, Interval
from rtgp.design.space import Space
from rtgp.design.study_results import Measure, Spread
from rtgp.design.types import ParameterValues
from rtgp.goals.lines import MAX_WIDTH, QUARTILE_LOG_ODDS, sample_widths
from rtgp.models.hierarchical_posterior import TypicalPosterior

GRID = np.linspace(0, 1, 49)


class NoThresholdError(FieldError):
    """The curve does not reach its target within the bounds."""


class Slice(NamedTuple):
    """A curve along `parameter`, with a value in `context` for every other parameter."""

    parameter: str
    context: ParameterValues
    target: float
    """A probability, a mean rating or a mean value."""
    corrected: bool = False

    def encode_origin(self, space: Space) -> Array:
        setting = {**self.context, self.parameter: space.ranges[self.parameter].low}
        return np.asarray(space.clear_items(space.encode_settings([setting]))[0])


def get_headline_slice(estimate: Estimate) -> Slice | None:
    target = estimate.probability or estimate.level
    if not (estimate.parameter and estimate.threshold) or target is None:
        return None
    return Slice(estimate.parameter, estimate.threshold.context, target, estimate.corrected)


def list_measures(experiment: Experiment) -> tuple[list[Measure], list[Measure]]:
    """Those that are read along a curve, and those that are read at one setting. The first of each is the default."""
    response_type = experiment.response_type
    along: list[Measure] = ["threshold", "jnd", "slope"] if response_type.is_binary else ["threshold"]
    at_setting: list[Measure] = ["log_odds", "mean"] if response_type.field_name == "choice" else ["mean"]
    has_curve = experiment.has_threshold and bool(experiment.space.ranges)
    return along if has_curve else [], ["log_odds"] if experiment.layout.is_comparison else at_setting


def sample_curve_measure(posterior: TypicalPosterior, measure: Measure, line: Slice) -> Array:
    """In the parameter's units, or in decades. A threshold is measured from the lower bound."""
    space = posterior.spec.space
    span, (positions, direction) = space.ranges[line.parameter].span, _sample_crossings(posterior, line)
    if measure == "threshold":
        if not 0 <= np.median(positions) <= 1:
            context = f" at {format_values(line.context)}" if line.context else ""
            raise NoThresholdError(("context",), f"no threshold lies within the bounds of {line.parameter}{context}")
        return span * positions
    origin, axis = line.encode_origin(space), space.get_axis(line.parameter)
    jnd = span * sample_widths(posterior, origin, axis, float(np.median(positions).clip(0, 1)), direction) / 2
    lower, upper = posterior.asymptotes.numpy()
    return jnd if measure == "jnd" else np.asarray(direction * (upper - lower) * QUARTILE_LOG_ODDS / (4 * jnd))


def _sample_crossings(posterior: TypicalPosterior, line: Slice) -> tuple[Array, int]:
    """Each draw's crossing nearest to the first one of the mean, and its direction. Past a bound, a curve is linear."""
    space = posterior.spec.space
    points = line.encode_origin(space)[None].repeat(len(GRID), axis=0)
    points[:, space.get_axis(line.parameter)] = GRID
    excess = posterior.sample_excess(torch.from_numpy(points), line.target, line.corrected).numpy()
    mean = excess.mean(axis=1)
    cells = np.flatnonzero(np.diff(mean > 0))
    if len(cells):
        direction, nearest = 1 if mean[0] < 0 else -1, float(GRID[cells[0]])
    else:
        direction, nearest = 1 if mean[-1] > mean[0] else -1, float(abs(mean[-1]) < abs(mean[0]))
    excess = direction * excess
    rise = MAX_WIDTH * np.abs(excess[-1] - excess[0])
    first, last = np.minimum(excess[0] - rise, -1e-9), np.maximum(excess[-1] + rise, 1e-9)
    excess, positions = np.vstack([first, excess, last]), np.r_[-MAX_WIDTH, GRID, 1 + MAX_WIDTH]
    is_crossing = (excess[:-1] < 0) & (excess[1:] >= 0)
    rows = np.where(is_crossing, np.abs(positions[1:, None] - nearest), np.inf).argmin(axis=0)
    before, after = (excess[each, np.arange(len(rows))] for each in (rows, rows + 1))
    return positions[rows] + np.diff(positions)[rows] * before / (before - after), direction


def sample_setting_measure(posterior: TypicalPosterior, measure: Measure, setting: ParameterValues) -> Array:
    """In a comparison, the log-odds are those of being preferred to an average setting."""
    points = torch.from_numpy(posterior.spec.space.encode_settings([setting]))
    return (posterior.sample_responses if measure == "mean" else posterior.sample_utilities)(points)[0].numpy()


def summarize_spread(posterior: TypicalPosterior, estimate: Estimate) -> Spread:
    space, line, threshold_sd = posterior.spec.space, get_headline_slice(estimate), None
    if line and estimate.threshold and estimate.threshold.value is not None:
        parameter, axis = space.ranges[line.parameter], space.get_axis(line.parameter)
        point = line.encode_origin(space)
        [point[axis]] = parameter.to_unit([estimate.threshold.value])
        draws = posterior.sample_crossing_sd(torch.from_numpy(point), axis).clamp_max(MAX_WIDTH)
        threshold_sd = Interval.from_draws(parameter.span * draws.numpy())
    return Spread(threshold_sd=threshold_sd, agreement=Interval.from_draws(posterior.sample_agreement().numpy()))


def compute_difference(
    posteriors: Sequence[TypicalPosterior], measure: Measure, location: Slice | ParameterValues
) -> Interval:
    first, second = (
        sample_curve_measure(each, measure, location)
        if isinstance(location, Slice)
        else sample_setting_measure(each, measure, location)
        for each in posteriors
    )
    difference = Interval.from_draws(second - first)
    if measure not in ("jnd", "slope"):
        return difference
    value = np.clip(_estimate_log_normal(second) - _estimate_log_normal(first), difference.low, difference.high)
    return difference.model_copy(update={"value": float(value)})


def _estimate_log_normal(draws: Array) -> float:
    """The median, less its bias of exp(sd^2 / 2), with sd that of the logarithm.

    That bias is greater in the smaller group, so it would not cancel in a difference.
    """
    low, high = np.log(np.quantile(np.abs(draws), ndtr([-1, 1])))
    return float(np.median(draws) * np.exp(-((high - low) ** 2) / 8))
