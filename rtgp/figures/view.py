"""Which parameters a figure draws, and the values at which it holds the others."""

import copy
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array, Categorical, Range
from rtgp.design.residuals import Residuals
from rtgp.design.response_types import TIE
from rtgp.design.results import Estimate, FitCheck, QualityWarning
from rtgp.design.space import Space
from rtgp.design.trials import UNFITTED_SOURCES, Trial
from rtgp.design.types import ParameterValues, Value
from rtgp.figures.style import escape_label, use_log_scale
from rtgp.models.posterior import Posterior, summarize_draws
from rtgp.models.sites import CHUNK_SIZE

MAX_DRAWN_CATEGORIES = 24
_UNIT_SUFFIX = re.compile(r"(?<=.)_(s|ms|mm|cm|deg|cpd|hz|db|px)$", re.IGNORECASE)  # tilt_deg reads as "tilt (deg)"


class Answers(Protocol):
    """What figures read from `PredictedAnswers`."""

    @property
    def trials(self) -> Sequence[Trial]: ...
    @property
    def codes(self) -> Array: ...
    @property
    def columns(self) -> Mapping[str, Array]: ...
    @property
    def distributions(self) -> Array: ...


class Model(Protocol):
    """What figures read from a `FittedModel`."""

    experiment: Experiment
    posterior: Posterior

    @property
    def trials(self) -> pd.DataFrame: ...
    @property
    def predicted_answers(self) -> Answers: ...
    @property
    def residuals(self) -> Residuals: ...
    @property
    def weights(self) -> dict[str, float]: ...
    @property
    def rt_weight(self) -> float: ...
    @property
    def parameters(self) -> dict[str, dict[str, float]]: ...
    def check_fit(self) -> FitCheck: ...
    def check_quality(self) -> list[QualityWarning]: ...
    def estimate_prefixes(self, final: Estimate) -> dict[int, Estimate]: ...
    def estimate(
        self,
        context: Mapping[str, Any] | None,
        along: str | None,
        *,
        probability: float | None,
        level: float | None,
        corrected: bool,
    ) -> Estimate: ...


@dataclass(frozen=True)
class ParameterAxis:
    """One parameter as an axis, in the user's units. Categories have the positions 0, 1, 2, ..."""

    name: str
    parameter: Range | Categorical
    limits: tuple[float, float] = (0.0, 1.0)
    """The part of a numeric range that is drawn, on the unit interval."""

    def create_grid(self, count: int) -> tuple[list[Value], Array]:
        """Values between the limits, and their positions. A category is repeated, so that it is drawn as a step."""
        if isinstance(self.parameter, Categorical):
            labels = [label for label in self.parameter.categories for _ in range(2)]
            return list(labels), self.get_positions(labels) + np.resize([-0.499, 0.499], len(labels))
        values = self.parameter.from_unit(np.linspace(*self.limits, count))
        return values.tolist(), values

    def get_positions(self, values: Any, jitter: np.random.Generator | None = None) -> Array:
        if isinstance(self.parameter, Range):
            return np.asarray(values, dtype=np.float64)
        positions = np.array([self.parameter.categories.index(value) for value in values], dtype=np.float64)
        return positions + jitter.uniform(-0.3, 0.3, len(positions)) if jitter else positions

    def split_interval(self, low: float, high: float) -> list[tuple[float, float]]:
        """The interval, or its two parts if it runs through the end of a circular parameter."""
        if not (isinstance(self.parameter, Range) and (period := self.parameter.period)):
            return [(low, high)]
        shifted = [
            (max(low + each, self.parameter.low), min(high + each, self.parameter.high))
            for each in (-period, 0, period)
        ]
        return [(start, end) for start, end in shifted if start < end]

    def configure_axis(self, axes: Axes, which: Literal["x", "y"], width: int = 28) -> None:
        """Set the label, the limits and the scale. `width` is in characters."""
        axis, parameter = axes.xaxis if which == "x" else axes.yaxis, self.parameter
        unit = parameter.unit if isinstance(parameter, Range) else None
        name = _UNIT_SUFFIX.sub("" if unit else r" (\1)", self.name).replace("_", " ")
        axis.set_label_text(escape_label(f"{name} ({unit})" if unit else name, width, lines=3))
        if isinstance(parameter, Range):
            axes.set(**{f"{which}lim": tuple(parameter.from_unit(np.array(self.limits)))})
            if parameter.scale == "log":
                use_log_scale(axes, which)
            elif parameter.period and np.ptp(self.limits) * parameter.span > parameter.period / 2:
                axis.set_major_locator(MultipleLocator(parameter.period / 4))
                axis.set_major_formatter("{x:.4g}")
            return
        labels = [escape_label(label, 20, lines=4) for label in parameter.categories]
        is_crowded = which == "x" and sum(map(len, labels)) > width
        axis.set_ticks(range(len(labels)), labels, rotation=90 if is_crowded else 0, size=9 if len(labels) < 12 else 6)
        axes.set(**{f"{which}lim": (-0.5, len(labels) - 0.5)})


class View:
    """A model's mean response, or for comparisons its utility, along lines and planes through the `anchor` setting."""

    def __init__(
        self,
        model: Model,
        along: str | None = None,
        probability: float | None = None,
        corrected: bool = False,
        level: float | None = None,
    ) -> None:
        self.model, self.experiment, self.space = model, model.experiment, model.experiment.space
        self.estimate = model.estimate(None, along, probability=probability, level=level, corrected=corrected)
        self.threshold, self.psychometric = self.estimate.threshold, self.estimate.psychometric
        self.labels: ParameterValues = {}
        """The category that this view is restricted to."""
        self.is_comparison = self.experiment.layout.is_comparison
        response_type = self.experiment.response_type
        self.choice_labels = ("Rejected", "Preferred") if self.is_comparison else response_type.choice_labels
        self.quantity_label = "Utility (log-odds)" if self.is_comparison else response_type.quantity_label
        self.is_graded = response_type.field_name != "choice"
        """Whether answers are ratings or values, which are drawn on the axis of the mean response."""
        trials = model.trials
        self.answered = trials[
            (trials.outcome == "answered") & ~trials.excluded & ~trials.source.isin(UNFITTED_SOURCES)
        ]
        """The trials whose answers were fitted."""

    @cached_property
    def categories(self) -> list[Self]:
        """A view of each category, or else this view. An optimum has none: its labels are on the axes."""
        label_sets = [category.labels for category in self.estimate.categories]
        if not (label_sets or self.estimate.best) and self.space.ranges:
            names = [name for name in self.space.varied if name not in self.space.ranges]
            products = itertools.islice(itertools.product(*map(self.space.get_labels, names)), MAX_DRAWN_CATEGORIES)
            label_sets = [dict(zip(names, labels, strict=True)) for labels in products]
        return [self._select_category(labels) for labels in label_sets[:MAX_DRAWN_CATEGORIES] or [{}]]

    def _select_category(self, labels: ParameterValues) -> Self:
        parameter_axes = [axis for axis in self.parameter_axes if axis.name not in labels]
        view = copy.copy(self)
        view.labels, view.parameter_axes = labels, parameter_axes
        for category in self.estimate.categories:
            if category.labels == labels:
                view.threshold, view.psychometric = category.threshold, category.psychometric
        return view

    @property
    def anchor(self) -> ParameterValues:
        """The best setting, or else the threshold, with the middle value for any other parameter."""
        if self.estimate.best:
            return self.estimate.best.stimulus
        setting = {name: parameter.middle_value for name, parameter in self.space.varied.items()} | self.labels
        if self.threshold and self.estimate.parameter and self.threshold.value is not None:
            setting[self.estimate.parameter] = self.threshold.value
        return setting | (self.threshold.context if self.threshold else {})

    @property
    def target(self) -> float | None:
        """The mean response at the threshold."""
        probability, curve = self.estimate.probability, self.psychometric
        if not (probability and curve and self.estimate.corrected):
            return (self.estimate.level if self.is_graded else probability) if self.threshold else None
        return probability * curve.upper_asymptote.value + (1 - probability) * curve.lower_asymptote.value

    @property
    def tie_band(self) -> float | None:
        """In log-odds, by the member with the highest weight."""
        weights = self.model.weights
        return self.model.parameters[max(weights, key=weights.__getitem__)].get("tie_band")

    @cached_property
    def response_limits(self) -> tuple[float, float]:
        """Of a probability or a rating. For values they are wide enough for the fit, but not for typing errors."""
        if not self.is_graded:
            return 0.0, 1.0
        if self.experiment.rating_levels:
            return 1.0, float(self.experiment.rating_levels)
        answers = self.model.predicted_answers
        means, sds = answers.columns["mean"], answers.columns["value_sd"]
        values = [*answers.codes.clip(means - 4 * sds, means + 4 * sds), *(means - sds), *(means + sds)]
        return float(min(values)), float(max(values))

    @cached_property
    def parameter_axes(self) -> list[ParameterAxis]:
        """The threshold's parameter first, then the others in descending order of their effect."""

        def compute_sort_key(axis: ParameterAxis) -> float:
            if axis.name == self.estimate.parameter or len(self.space.varied) - bool(self.estimate.parameter) == 1:
                return -np.inf if axis.name == self.estimate.parameter else 0
            return -float(np.ptp(self.evaluate_means(axis, count=15)))

        return sorted(itertools.starmap(ParameterAxis, self.space.varied.items()), key=compute_sort_key)

    def select_axes(self, start: int = 0, stop: int | None = None) -> list[ParameterAxis]:
        """A slice of `parameter_axes`, in the experiment's order so that live figures keep their layout."""
        return sorted(self.parameter_axes[start:stop], key=lambda axis: self.space.get_axis(axis.name))

    def evaluate_grid(self, *parameter_axes: ParameterAxis, count: int) -> Array:
        """The mean and the ends of its 95% interval: shape `3 x` one dimension for each axis."""
        draws = self._sample_grid(parameter_axes, count)
        return np.reshape(summarize_draws(draws.flatten(0, -2)), (3, *draws.shape[:-1]))

    def evaluate_means(self, *parameter_axes: ParameterAxis, count: int) -> Array:
        return self._sample_grid(parameter_axes, count).mean(dim=-1).numpy()

    def _sample_grid(self, parameter_axes: Sequence[ParameterAxis], count: int) -> torch.Tensor:
        grids = {axis.name: axis.create_grid(count)[0] for axis in parameter_axes}
        anchor = {name: value for name, value in self.anchor.items() if name in self.space.varied}
        settings = [anchor | dict(zip(grids, row, strict=True)) for row in itertools.product(*grids.values())]
        posterior, points = self.model.posterior, torch.from_numpy(self.space.encode_settings(settings))
        sample = posterior.sample_utilities if self.is_comparison else posterior.sample_responses
        return torch.cat([sample(chunk) for chunk in points.split(CHUNK_SIZE)]).reshape(*map(len, grids.values()), -1)

    def format_anchor(self, parameter_axes: list[ParameterAxis]) -> str:
        return format_held_values(self.space, {axis.name: self.anchor[axis.name] for axis in parameter_axes})

    def get_observations(self) -> pd.DataFrame:
        """The category's answered settings, with the answer as a number in the column `choice`.

        A comparison gives a row for each option: 1 if it was chosen, 0.5 for a tie, and otherwise 0.
        """
        trials, names, layout = self.answered, list(self.space.varied), self.experiment.layout
        answers = self.model.predicted_answers
        choices = np.array([trial.choice for trial in answers.trials], dtype=object)
        numbers = choices if self.is_graded else answers.codes
        slots = [
            trials[[name + suffix for name in names]]
            .set_axis(names, axis=1)
            .assign(choice=(choices == slot) + (choices == TIE) / 2 if slot else numbers)
            for slot, suffix in zip(layout.slot_names, layout.column_suffixes, strict=True)
        ]
        table = pd.concat(slots).astype({"choice": float})
        return table[(table[list(self.labels)] == list(self.labels.values())).all(axis=1)] if self.labels else table

    def compute_distances(self, table: pd.DataFrame, *drawn: ParameterAxis) -> Array:
        """From each row to the line or plane that the `drawn` axes span through the anchor, on the unit cube."""
        offsets = np.zeros((len(table), self.space.dimension))
        for axis in self.parameter_axes:
            if axis.name not in [each.name for each in drawn]:
                units = axis.parameter.to_unit([self.anchor[axis.name], *table[axis.name]])
                offsets[:, self.space.get_axis(axis.name)] = units[1:] - units[0]
        return np.asarray(np.linalg.norm(self.space.wrap_differences(offsets), axis=1))


def format_held_values(space: Space, setting: ParameterValues) -> str:
    units = {name: f" {parameter.unit}" for name, parameter in space.ranges.items() if parameter.unit}
    values = [format_values({name: value}) + units.get(name, "") for name, value in setting.items()]
    return f"Held at {', '.join(values)}" if values else ""
