"""Optima: the best setting, where the true one may lie, and the ranking of a pool."""

from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from numpy.typing import NDArray
from torch import Tensor

from rtgp.acquisition.functions import KnowledgeGradient
from rtgp.acquisition.search import sort_points
from rtgp.acquisition.sets import SetKnowledgeGradient
from rtgp.design.errors import FieldError
from rtgp.design.formatting import format_interval
from rtgp.design.parameters import Array, Range
from rtgp.design.results import Best, Estimate, Interval, Ranked
from rtgp.design.sampling import sample_neighbours
from rtgp.design.space import ITEM
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.types import Value
from rtgp.goals.base import EstimateRequest, Goal, GroundTruth
from rtgp.models.gp import SiteGP
from rtgp.models.posterior import Posterior


@dataclass(frozen=True)
class OptimumOptions:
    screening_count: int = 384
    """Space-filling settings from which the options of the knowledge gradient are selected."""
    option_count: int = 96
    """Half are neighbours of the highest means, and half have the highest upper confidence bounds."""
    option_radius: float = 0.12
    refinement_radii: tuple[float, ...] = (0.1, 0.03, 0.01)
    """Of the local searches for the highest mean. Radii are standard deviations in the unit cube."""
    max_draw_points: int = 400
    """Posterior draws cover at most this many settings."""


class OptimumGoal(Goal):
    options = OptimumOptions()
    set_acquisition = SetKnowledgeGradient

    def create_acquisition(self, gp: SiteGP, reference: Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        return KnowledgeGradient(gp, reference, self.use_rt)

    def select_search_points(self, gp: SiteGP, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The reference settings are those that may be the optimum, with the highest mean first."""
        options, space_filling = self.options, self.sample_points(self.search_options.candidate_count, rng)
        points = self.sample_points(options.screening_count, rng)
        mean, variance = gp.compute_marginals(points, SINGLE)
        origins, count = sort_points(points, mean)[:4].numpy(), options.option_count // 2
        nearby = sample_neighbours(self.space, origins, count, options.option_radius, rng)
        neighbours = torch.from_numpy(nearby[self.space.is_allowed(nearby)])
        points = torch.cat([neighbours, sort_points(points, mean + 2 * variance.sqrt())[:count]]).unique(dim=0)
        reference = sort_points(points, gp.compute_marginals(points, SINGLE).mean)
        return torch.cat([reference, space_filling[: len(space_filling) // 4]]), reference

    def compute_estimate(self, posterior: Posterior, request: EstimateRequest) -> Estimate:
        request.reject_threshold_options("optimum")
        space, rng = self.space, np.random.default_rng(0)
        points = space.apply_context(self.sample_points(max(1024, len(space.pool))).numpy(), request.context)
        if not len(points := points[space.is_allowed(points)]):
            raise FieldError(("context",), f"{request.context} leaves no setting that the constraints allow")
        utilities = posterior.summarize_utilities(torch.from_numpy(points))
        for radius in () if space.pool else self.options.refinement_radii:
            origin = points[None, utilities["utility"].argmax()]
            nearby = space.apply_context(sample_neighbours(space, origin, 96, radius, rng), request.context)
            nearby = np.vstack([origin, nearby[space.is_allowed(nearby)]])
            points, added = np.vstack([points, nearby]), posterior.summarize_utilities(torch.from_numpy(nearby))
            utilities = {name: np.concatenate([column, added[name]]) for name, column in utilities.items()}
        best_point = points[utilities["utility"].argmax()]

        # The maxima of posterior draws show where the optimum may be. Only points that could be it need be drawn.
        # The neighbours come last, so they count once the space-filling points are too coarse for the posterior.
        limit = self.options.max_draw_points
        if space.pool:
            rows = np.argsort(-utilities["utility_high"])[:limit]
            drawn_points = points[rows]
        else:
            rows = np.flatnonzero(utilities["utility_high"] >= utilities["utility_low"].max())[:limit]
            drawn_points = np.vstack([points[rows], best_point])
        maxima = posterior.sample_functions(torch.from_numpy(drawn_points)).argmax(dim=0).numpy()
        best, precision = self._summarize_maxima(drawn_points[maxima], best_point)
        if self.experiment.response_type.field_name != "choice":
            [responses] = posterior.sample_responses(torch.from_numpy(best_point[None])).numpy()
            best = best.model_copy(update={"mean_response": Interval.from_draws(responses)})
        ranking = self._rank_items(points, utilities, rows[maxima]) if space.pool else []
        summary = self._format_best(best, ranking) + self._format_mean_response(best)
        return Estimate(kind="optimum", summary=summary, precision=precision, best=best, ranking=ranking)

    @property
    def error_name(self) -> str:
        if self.space.layout.is_comparison:
            return "utility short of the best (log-odds)"
        field_name = self.experiment.response_type.field_name
        return f"{'probability' if field_name == 'choice' else f'mean {field_name}'} short of the best"

    def compute_error(self, posterior: Posterior, truth: GroundTruth) -> float:
        best = self.compute_estimate(posterior, EstimateRequest()).best
        assert best is not None
        return truth.compute_regret(best.stimulus)

    def _summarize_maxima(self, maxima: Array, best_point: Array) -> tuple[Best, float]:
        """Each parameter's 95% interval or set of labels, and the widest as a fraction of its range."""
        intervals, plausible, widths = {}, {}, []
        offsets = self.space.wrap_differences(maxima - best_point)
        for axis, (name, parameter) in enumerate(self.space.varied.items()):
            draws = maxima[:, axis]
            if isinstance(parameter, Range):
                intervals[name], width = _compute_interval(parameter, best_point[axis], draws, offsets[:, axis])
                widths.append(width)
            else:
                plausible[name] = parameter.round_to_feasible(_get_plausible_values(draws))
                widths.append((len(plausible[name]) - 1) / (len(parameter.categories) - 1))
        if self.space.pool and not widths:  # the fraction of the other items that may be the best
            widths.append((len(_get_plausible_values(maxima[:, -1])) - 1) / (len(self.space.pool) - 1))
        [setting] = self.space.decode_settings(best_point[None])
        return Best(stimulus=setting, intervals=intervals, plausible=plausible), float(max(widths))

    def _rank_items(self, points: Array, utilities: dict[str, Array], maxima: NDArray[np.int64]) -> list[Ranked]:
        columns = {**utilities, "probability_best": np.bincount(maxima, minlength=len(points)) / len(maxima)}
        items = [str(setting[ITEM]) for setting in self.space.decode_settings(points)]
        return [
            Ranked(item=items[row], **{name: column[row] for name, column in columns.items()})
            for row in np.argsort(-utilities["utility"])
        ]

    def _format_best(self, best: Best, ranking: list[Ranked]) -> str:
        if ranking:
            return f"The best item is {ranking[0].item}, with probability {ranking[0].probability_best:.2f}."
        values = [
            format_interval(name, best.stimulus[name], *best.intervals[name])
            if name in best.intervals
            else _format_category(name, best.stimulus[name], best.plausible[name])
            for name in self.space.varied
        ]
        return f"The best setting is {', '.join(values)}."

    def _format_mean_response(self, best: Best) -> str:
        if (mean := best.mean_response) is None:
            return ""
        name = f"mean {self.experiment.response_type.field_name}"
        return f" There, {format_interval(name, mean.value, mean.low, mean.high)}."


def _compute_interval(parameter: Range, best: float, draws: Array, offsets: Array) -> tuple[tuple[float, float], float]:
    """The central 95% of `draws`, extended to `best`: its ends in the user's units, and its width in the unit cube.

    `offsets` are the draws' shortest signed distances from `best`. With a period, the interval may run past a bound.
    """
    draws, offsets = np.append(draws, best), np.append(offsets, 0)
    low_offset, high_offset = np.quantile(offsets[:-1], [0.025, 0.975], method="nearest")
    rows = [int(np.argmax(offsets == end)) for end in (min(low_offset, 0), max(high_offset, 0))]
    ends = np.array(parameter.round_to_feasible(draws[rows]), dtype=float)
    if parameter.period:
        ends += parameter.period * np.round((best + offsets[rows] - draws[rows]) * parameter.span / parameter.period)
    return (float(ends[0]), float(ends[1])), min(float(np.ptp(offsets[rows])), 1.0)


def _format_category(name: str, best: Value, plausible: list[Value]) -> str:
    others = [str(label) for label in plausible if label != best]
    return f"{name} = {best} (or possibly {', '.join(others)})" if others else f"{name} = {best}"


def _get_plausible_values(draws: Array) -> Array:
    """The fewest distinct values that make up 95% of `draws`, most frequent first."""
    values, counts = np.unique(draws, return_counts=True)
    order = np.argsort(-counts)
    return values[order[: np.searchsorted(np.cumsum(counts[order]), 0.95 * len(draws)) + 1]]
