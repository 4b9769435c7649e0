"""Thresholds: where the probability crosses a target along one parameter, and the curve around that point."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from scipy.constants import golden
from torch import Tensor

from rtgp.acquisition.curve import CurveLookahead, sample_curves
from rtgp.acquisition.functions import LevelSetLookahead, Straddle, compute_target_latent
from rtgp.acquisition.search import search_stimuli
from rtgp.design.errors import FieldError
from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array, Categorical
from rtgp.design.region import Region
from rtgp.design.results import CategoryEstimate, Estimate, Interval, Psychometric, Threshold
from rtgp.design.trials import Trial
from rtgp.design.types import ParameterValues
from rtgp.goals.base import EstimateRequest, Goal, GroundTruth
from rtgp.goals.lines import QUARTILE_LOG_ODDS, Crossing, Line, sample_widths, trace_lines
from rtgp.goals.summaries import format_target, format_threshold_summary, get_quantity_name
from rtgp.models.ensemble import Ensemble
from rtgp.models.gp import SiteGP
from rtgp.models.posterior import TAIL_PROBABILITY, Posterior
from rtgp.models.priors import SemiParametricPrior
from rtgp.models.specification import ModelSpec

SAMPLE_POINT_COUNT = 512
MAX_CATEGORY_COUNT = 256
"""Combinations of labels. With more, an estimate lists each label at the middle label of the other parameters."""
MAX_CURVE_LENGTH = 400
MAX_LISTED_SETTINGS = 10


class ThresholdGoal(Goal):
    has_threshold = True
    SLOPE_WEIGHT: ClassVar[float] = 0.3
    """On a single curve: the value of the log slope's variance, relative to the threshold's."""
    LEVEL_OFFSETS: ClassVar[dict[float, float]] = {0.0: 0.2, -0.9: 0.37, 0.9: 0.37, -4.0: 0.03, 4.0: 0.03}
    """With one parameter and no `CurveLookahead`, each trial aims at the target plus one of these log-odds, with these
    probabilities. Trials at the target alone would leave the slope and the asymptotes unknown. With a context, the
    uncertainty about the threshold spreads the trials by itself."""

    def create_acquisition(self, gp: SiteGP, reference: Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        target_latent = compute_target_latent(gp, self.experiment.target_response)
        if self.experiment.goal.acquisition == "straddle":
            return Straddle(gp, target_latent)
        return LevelSetLookahead(gp, reference, self._select_level(target_latent, rng), self.use_rt)

    @torch.inference_mode()
    def rank_stimuli(
        self, ensemble: Ensemble, region: Region, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Tensor:
        gp, spec = ensemble[0].gp, ModelSpec.from_experiment(self.experiment)
        is_curve = spec.has_curve_design and isinstance(gp.prior, SemiParametricPrior)
        if not is_curve or self.experiment.goal.acquisition == "straddle":
            return super().rank_stimuli(ensemble, region, trials, rng)
        sample = sample_curves(gp, spec, spec.encode_trials(trials), rng)
        acquisition = CurveLookahead(gp, sample, self.experiment.target_response, self.SLOPE_WEIGHT, spec.sign)
        candidates = self.sample_points(self.search_options.candidate_count, rng)
        return search_stimuli(region, acquisition, candidates, trials, rng, self.search_options)

    def compute_estimate(self, posterior: Posterior, request: EstimateRequest) -> Estimate:
        target = self._validate_target(request)
        name = self._select_parameter(posterior, request.context, request.along)
        if name is None:
            return self._classify_settings(posterior, request, target)
        others = {other: parameter for other, parameter in self.space.varied.items() if other != name}
        middle = {other: request.context.get(other, parameter.middle_value) for other, parameter in others.items()}
        free = [other for other in others if other not in request.context]
        categories = self._list_categories(free)
        numeric = self._list_numeric_contexts([each for each in free if each in self.space.ranges], len(categories))
        headline_contexts = [middle | labels for labels in [{}, *filter(None, categories)]]
        curve_contexts = [middle | labels | values for labels in categories for values in numeric]

        contexts = list({tuple(each.values()): each for each in headline_contexts + curve_contexts}.values())
        sample_excess = _create_excess_function(posterior, target, request.corrected)
        lines = trace_lines(sample_excess, self._encode_contexts(contexts, name), self.space.get_axis(name))
        line_by_values = {tuple(context.values()): line for context, line in zip(contexts, lines, strict=True)}

        def read_thresholds(context: ParameterValues) -> list[Threshold]:
            return self._read_thresholds(line_by_values[tuple(context.values())], name, context)

        headline, *by_category = (
            CategoryEstimate(
                labels={each: context[each] for each in categories[0]},
                threshold=_merge_crossings(read_thresholds(context)),
                psychometric=self._describe_curve(posterior, line_by_values[tuple(context.values())], name, context),
            )
            for context in headline_contexts
        )
        estimate = Estimate(
            kind=self.experiment.goal_kind,
            summary="",
            precision=self.compute_precision(posterior),
            parameter=name,
            **self._name_target(target),
            corrected=request.corrected,
            threshold=headline.threshold,
            psychometric=headline.psychometric,
            categories=by_category,
            curve=[threshold for context in curve_contexts for threshold in read_thresholds(context)],
        )
        return estimate.model_copy(update={"summary": format_threshold_summary(self.experiment, estimate)})

    def compute_precision(self, posterior: Posterior) -> float:
        """The fraction of the space whose 95% interval holds the target, which is a threshold's mean interval width."""
        return self._compute_undecided_fraction(posterior, self.experiment.target_response, corrected=False)

    def get_stop_reason(self, posterior: Posterior) -> Literal["precision", "no_threshold"]:
        is_above = posterior.compute_mean_responses(self._sample_space(posterior)) > self.experiment.target_response
        return "no_threshold" if is_above.all() or not is_above.any() else "precision"

    @property
    def error_name(self) -> str:
        return "share of stimuli on the wrong side of the threshold"

    def compute_error(self, posterior: Posterior, truth: GroundTruth) -> float:
        target = self.experiment.target_response
        return float(np.mean((self.predict_means(posterior, truth.stimuli) > target) != (truth.probabilities > target)))

    def _select_level(self, target_latent: float, rng: np.random.Generator) -> float:
        is_curve = self.space.dimension == 1 and self.experiment.response_type.is_binary
        return target_latent + self._sample_level_offset(rng) if is_curve else target_latent

    def _sample_level_offset(self, rng: np.random.Generator) -> float:
        return float(rng.choice(list(self.LEVEL_OFFSETS), p=list(self.LEVEL_OFFSETS.values())))

    def _compute_undecided_fraction(self, posterior: Posterior, target: float, corrected: bool) -> float:
        excess = _create_excess_function(posterior, target, corrected)(self._sample_space(posterior))
        probability_above = (excess > 0).double().mean(dim=1)
        return float(((probability_above - 0.5).abs() < 0.5 - TAIL_PROBABILITY).double().mean())

    def _sample_space(self, posterior: Posterior) -> Tensor:
        """Feasible contexts, with any value of the threshold's parameter: an interval may lie between two steps."""
        points = self.sample_points(SAMPLE_POINT_COUNT)
        has_gaps = self.space.pool or any(parameter.discrete for parameter in self.space.ranges.values())
        if has_gaps and (name := self._select_parameter(posterior, {}, None)):
            rows = torch.arange(SAMPLE_POINT_COUNT)
            points = torch.from_numpy(self.space.clear_items(points[rows % len(points)].numpy()))
            points[:, self.space.get_axis(name)] = rows.double() * golden % 1
            is_allowed = torch.from_numpy(self.space.is_allowed(points.numpy()))
            points = points[is_allowed] if is_allowed.any() else points
        return points

    def _validate_target(self, request: EstimateRequest) -> float:
        if not self.experiment.response_type.is_binary:
            return self._validate_level(request)
        if request.level is not None:
            raise FieldError(("level",), f"applies to ratings and values only; got {request.level!r:.40}")
        if request.probability is None:
            return 0.5 if request.corrected else self.experiment.target_response
        lowest = 0.0 if request.corrected else self.experiment.guess_rate
        if not (isinstance(request.probability, float | int) and lowest < request.probability < 1):
            raise FieldError(("probability",), f"must be above {lowest:g} and below 1, got {request.probability!r:.40}")
        return float(request.probability)

    def _validate_level(self, request: EstimateRequest) -> float:
        if request.probability is not None or request.corrected:
            name = "corrected" if request.corrected else "probability"
            raise FieldError((name,), f"applies to choices only; for task {self.experiment.task!r} give level")
        level = self.experiment.target_response if request.level is None else request.level
        low, high = (1, count) if (count := self.experiment.rating_levels) else (-math.inf, math.inf)
        if not (isinstance(level, float | int) and low < level < high):
            raise FieldError(("level",), f"must be above {low:g} and below {high:g}, got {level!r:.40}")
        return float(level)

    def _name_target(self, target: float) -> dict[str, Any]:
        return {"probability" if self.experiment.response_type.is_binary else "level": target}

    def _select_parameter(self, posterior: Posterior, context: ParameterValues, along: str | None) -> str | None:
        """The parameter requested, else the intensity, else the one along which the probability changes most."""
        free = [name for name in self.space.ranges if name not in context]
        if along is not None and along not in free:
            raise FieldError(
                ("along",), f"{along!r:.70} is not one of the numeric parameters outside the context, {free}"
            )
        if self.space.ranges and not free:
            raise FieldError(("context",), f"{context} leaves no numeric parameter to read a threshold along")
        if along or self.experiment.goal.intensity in free:
            return along or self.experiment.goal.intensity

        def compute_variation(name: str) -> float:
            points = self.sample_points(32)[:, None].repeat(1, 5, 1)
            points[..., self.space.get_axis(name)] = torch.linspace(0, 1, 5)
            return float(posterior.compute_mean_responses(points.flatten(0, 1)).reshape(-1, 5).std(axis=1).mean())

        return max(free, key=compute_variation) if len(free) > 1 else next(iter(free), None)

    def _list_categories(self, names: list[str]) -> list[ParameterValues]:
        """The combinations of these parameters' labels that can be shown; `[{}]` if none is categorical."""
        parameters = {name: each for name in names if isinstance(each := self.space.varied[name], Categorical)}
        if math.prod(len(each.categories) for each in parameters.values()) > MAX_CATEGORY_COUNT:
            middle: ParameterValues = {name: each.middle_value for name, each in parameters.items()}
            return [middle | {name: label} for name, each in parameters.items() for label in each.categories]
        products = itertools.product(*(each.categories for each in parameters.values()))
        combinations: list[ParameterValues] = [dict(zip(parameters, labels, strict=True)) for labels in products]
        return [labels for labels in combinations if self.space.has_labels(labels)]

    def _list_numeric_contexts(self, names: list[str], category_count: int) -> list[ParameterValues]:
        """A grid over one or two parameters, or a space-filling sample of more."""
        limit = max(MAX_CURVE_LENGTH // category_count, 1)
        if len(names) > 2:
            settings = self.space.decode_settings(self.sample_points(min(50, limit)).numpy())
            return [{name: setting[name] for name in names} for setting in settings]
        step_count = min(25, limit) if len(names) == 1 else min(7, math.isqrt(limit))
        steps = np.linspace(0, 1, step_count) if step_count > 1 else np.array([0.5])
        axes = [dict.fromkeys(self.space.ranges[name].round_to_feasible(steps)) for name in names]
        return [dict(zip(names, values, strict=True)) for values in itertools.product(*axes)]

    def _encode_contexts(self, contexts: list[ParameterValues], name: str) -> Array:
        points = self.space.encode_settings([{**context, name: self.space.ranges[name].low} for context in contexts])
        return self.space.clear_items(points)

    def _read_thresholds(self, line: Line, name: str, context: ParameterValues) -> list[Threshold]:
        goal, parameter = self.experiment.goal, self.space.ranges[name]
        thresholds, quantity = [], get_quantity_name(self.experiment)
        for unrestricted in line.find_crossings(is_monotonic=name == goal.intensity):
            crossing, note = self._restrict_crossing(unrestricted, name, context), None
            if crossing != unrestricted:
                subject = "interval runs" if crossing.position is not None else "crossing, if any, lies"
                note = f"the {subject} outside what the constraints allow"
            elif crossing.position is None:
                note = f"the {quantity} stays {'above' if line.excess[0] > 0 else 'below'} the target"
                note += "" if crossing.low is None else ", though the trials so far do not rule a crossing out"
            elif name == goal.intensity and goal.sign * line.excess[0] > 0 > goal.sign * line.excess[-1]:
                note = f"the {quantity} {'falls' if goal.sign > 0 else 'rises'} with the intensity, against the goal"
            elif crossing.low == 0 or crossing.high == 1:
                note = "the interval runs past a bound"
            value, low, high = (
                None if unit is None else float(parameter.from_unit(np.array(unit))) for unit in crossing
            )
            thresholds.append(Threshold(context=context, value=value, low=low, high=high, note=note))
        return thresholds

    def _restrict_crossing(self, crossing: Crossing, name: str, context: ParameterValues) -> Crossing:
        """Drop a position that the constraints forbid, and cut its interval to the part that they allow."""
        if not self.space.constraints or crossing.low is None or crossing.high is None:
            return crossing
        positions = np.append(np.linspace(crossing.low, crossing.high, 201), crossing.position or crossing.low)
        points = self._encode_contexts([context], name).repeat(len(positions), axis=0)
        points[:, self.space.get_axis(name)] = positions
        is_allowed = self.space.is_allowed(points)
        allowed = positions[is_allowed].tolist()
        return Crossing(
            crossing.position if is_allowed[-1] else None, min(allowed, default=None), max(allowed, default=None)
        )

    def _describe_curve(
        self, posterior: Posterior, line: Line, name: str, context: ParameterValues
    ) -> Psychometric | None:
        if not self.experiment.response_type.is_binary:
            return None
        position = line.find_crossings(is_monotonic=name == self.experiment.goal.intensity)[0].position
        # A curve that crosses the target first runs away from the side that it starts on.
        rise = line.excess[-1] - line.excess[0] if position is None else -line.excess[0]
        direction, [origin] = 1 if rise >= 0 else -1, self._encode_contexts([context], name)
        widths = sample_widths(posterior, origin, self.space.get_axis(name), position or 0.5, direction)
        jnd, (lower, upper) = self.space.ranges[name].span * widths / 2, posterior.asymptotes.numpy()
        slope = direction * (upper - lower) * QUARTILE_LOG_ODDS / (4 * jnd)
        draws = {"jnd": jnd, "slope": slope, "lower_asymptote": lower, "upper_asymptote": upper}
        return Psychometric(**{key: Interval.from_draws(values) for key, values in draws.items()})

    def _classify_settings(self, posterior: Posterior, request: EstimateRequest, target: float) -> Estimate:
        """Categories have no order to read a threshold along, but each lies above or below the target."""
        points = self.sample_points(SAMPLE_POINT_COUNT).numpy()
        points = np.unique(self.space.apply_context(points, request.context), axis=0)
        excess = _create_excess_function(posterior, target, request.corrected)(torch.from_numpy(points))
        above = [format_values(each) for each in self.space.decode_settings(points[excess.mean(dim=1).numpy() > 0])]
        listed = f": {'; '.join(above)}" if 0 < len(above) <= MAX_LISTED_SETTINGS else ""
        summary = (
            f"No parameter is numeric, so there is no threshold; {len(above)} of {len(points)} settings lie "
            f"above {format_target(self.experiment, target)}{listed}."
        )
        precision = self.compute_precision(posterior)
        return Estimate(
            kind=self.experiment.goal_kind, summary=summary, precision=precision, **self._name_target(target)
        )


class PsychometricGoal(ThresholdGoal):
    """The threshold and the slope together: trials go where they locate both flanks of the curve."""

    LEVEL_OFFSETS: ClassVar[dict[float, float]] = {-1.7: 0.42, 1.7: 0.42, -4.5: 0.08, 4.5: 0.08}
    """From the midpoint. Points at +-1.54 are optimal for a logistic curve whose asymptotes are known."""
    SLOPE_WEIGHT = 3.0

    def _select_level(self, target_latent: float, rng: np.random.Generator) -> float:
        return self._sample_level_offset(rng)

    def compute_precision(self, posterior: Posterior) -> float:
        """The larger mean interval width of the 25% and 75% points of the curve scaled between its asymptotes."""
        return max(self._compute_undecided_fraction(posterior, target, corrected=True) for target in (0.25, 0.75))


def _create_excess_function(posterior: Posterior, target: float, corrected: bool) -> Callable[[Tensor], Tensor]:
    """From `n` points to `n x S` probabilities minus `target`; if `corrected`, scaled between the asymptotes."""
    if not corrected:
        return lambda points: posterior.sample_responses(points) - target
    lower, upper = posterior.asymptotes
    return lambda points: (posterior.sample_responses(points) - lower) / (upper - lower) - target


def _merge_crossings(thresholds: list[Threshold]) -> Threshold:
    """The first one, with a note on the others."""
    later = " and ".join(threshold.format_value() for threshold in thresholds[1:])
    return thresholds[0].model_copy(update={"note": f"the curve crosses again at {later}"} if later else {})
