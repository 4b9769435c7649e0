"""The fitted function along one parameter at a time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array, Range
from rtgp.figures.style import (
    BLUE,
    GREY,
    TEXT_COLOR,
    VERMILION,
    add_legend,
    add_panels,
    count_columns,
    draw_points,
    set_panel_title,
)
from rtgp.figures.view import ParameterAxis, View

MAX_PANEL_COUNT = 8
"""Unless there are more categories, each of which has a panel."""
MIN_NEAREST_TRIALS = 20
TRANSITION_HALF_WIDTH_JNDS = 4.5
RATING_JITTER = 0.15


def list_curves(view: View) -> list[tuple[View, ParameterAxis]]:
    """The category and the parameter of each panel."""
    if view.threshold:
        axis = _zoom_to_transition(view)
        return [(category, axis) for category in view.categories]
    axis_count = max(MAX_PANEL_COUNT // len(view.categories), 1)
    return [(category, axis) for category in view.categories for axis in category.select_axes(stop=axis_count)]


def draw_curves(figure: FigureBase, view: View) -> None:
    curves = list_curves(view)
    column_count = count_columns(len(curves))
    panels = add_panels(figure, len(curves), column_count)
    for index, (axes, (category, axis)) in enumerate(zip(panels, curves, strict=True)):
        positions, (mean, low, high) = axis.create_grid(101)[1], category.evaluate_grid(axis, count=101)
        axes.plot(positions, mean, color=BLUE, linewidth=2.2, label="Fit")
        axes.fill_between(positions, low, high, color=BLUE, alpha=0.16, linewidth=0, label="95% interval")
        _draw_trials(axes, category, axis)
        _mark_threshold(axes, category)
        _mark_best(axes, category, axis)
        axis.configure_axis(axes, "x", width=20 if column_count > 3 else 28)
        set_panel_title(axes, format_values(category.labels), column_count)
        if index:
            axes.sharey(panels[0])
        if index % column_count:
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(view.quantity_label)
    if view.is_comparison:
        panels[0].autoscale(axis="y")
    else:
        panels[0].set_ylim(_get_axis_limits(view))
        if view.experiment.rating_levels:
            panels[0].yaxis.set_major_locator(MaxNLocator(7, integer=True))
    category, drawn_names = view.categories[0], {axis.name for _, axis in curves}
    held = [axis for axis in category.select_axes() if drawn_names != {axis.name}]
    add_legend(figure, max(panels, key=lambda axes: len(axes.lines)), category.format_anchor(held))


def bin_values(units: Array, bin_size: int = 6) -> Array:
    """Assign values from 0 to 1 to at most 10 bins, whose edges are midway between quantiles and equal widths."""
    bin_count = np.clip(len(units) // bin_size, 1, 10)
    ranks = pd.Series(units.round(6)).rank(pct=True).to_numpy()
    return np.asarray(np.minimum(np.floor(bin_count * (ranks + units) / 2), bin_count - 1))


def _get_axis_limits(view: View) -> tuple[float, float]:
    low, high = view.response_limits
    margin = max(0.08 * (high - low), 2 * RATING_JITTER * bool(view.experiment.rating_levels))
    return low - margin, high + margin


def _zoom_to_transition(view: View) -> ParameterAxis:
    """The threshold's axis, limited to every category's transition and the central 70% of its trials."""
    axis, ends = view.parameter_axes[0], list[float]()
    assert isinstance(axis.parameter, Range)
    for category in view.categories:
        threshold, curve = category.threshold, category.psychometric
        if not (threshold and curve) or threshold.value is None or threshold.note:
            return axis
        centre, *interval = axis.parameter.to_unit(
            [each for each in (threshold.value, threshold.low, threshold.high) if each is not None]
        )
        half_width = TRANSITION_HALF_WIDTH_JNDS * curve.jnd.value / axis.parameter.span
        ends += [centre - half_width, centre + half_width, *interval]
        if len(units := axis.parameter.to_unit(_select_trials(category, axis)[axis.name].tolist())):
            ends += np.quantile(units, [0, 1] if _has_repeated_values(units) else [0.15, 0.85]).tolist()
    margin = 0.08 * (max(ends) - min(ends))
    low, high = max(min(ends) - margin, 0.0), min(max(ends) + margin, 1.0)
    return replace(axis, limits=(low, high)) if high - low < 0.8 else axis


def _select_trials(view: View, axis: ParameterAxis) -> pd.DataFrame:
    """The category's trials on the curve's line if there are enough, and otherwise the nearest quarter."""
    table = view.get_observations()
    distances = view.compute_distances(table, axis)
    if np.count_nonzero(distances == 0) >= MIN_NEAREST_TRIALS / 2:
        return table[distances == 0]
    return table[distances <= np.sort(distances)[: max(MIN_NEAREST_TRIALS, len(table) // 4)].max(initial=0)]


def _has_repeated_values(values: Array) -> bool:
    return len(np.unique(values)) <= min(16, len(values) / 3)


def _draw_trials(axes: Axes, view: View, axis: ParameterAxis) -> None:
    """Each trial, and the observed means, with area by trial count. A choice is a tick, at the top for choice 1."""
    trials = _select_trials(view, axis)
    positions, choices = axis.get_positions(trials[axis.name]), trials.choice.to_numpy()
    if view.is_graded:
        rng, limits = np.random.default_rng(0), _get_axis_limits(view)
        jitter = rng.uniform(-RATING_JITTER, RATING_JITTER, len(choices)) * bool(view.experiment.rating_levels)
        draw_points(axes, axis.get_positions(trials[axis.name], rng), choices + jitter, "Trial", limits)
    for choice, color in () if view.is_graded else ((1, BLUE), (0, VERMILION)):
        ticks = np.unique(positions[choices == choice])
        heights = np.full(len(ticks), 0.02 + 0.96 * choice)
        axes.plot(ticks, heights, "|", color=color, alpha=0.6, transform=axes.get_xaxis_transform())
    units = (axis.parameter.to_unit(trials[axis.name].tolist()) - axis.limits[0]) / np.ptp(axis.limits)
    is_visible = np.abs(units - 0.5) < 0.5 + 1e-9
    if view.is_comparison or not is_visible.any():
        return
    table, units = pd.DataFrame({"position": positions, "choice": choices})[is_visible], units[is_visible]
    is_binned = isinstance(axis.parameter, Range) and not _has_repeated_values(units)
    groups = table.groupby(bin_values(units) if is_binned else units)
    areas = 8 + 36 * groups.size() / groups.size().max()
    is_discrete = bool(view.experiment.response_type.choices)
    centres, label = (groups.choice.mean(), "Observed") if is_discrete else (groups.choice.median(), "Observed median")
    axes.scatter(groups.position.median(), centres, areas, TEXT_COLOR, clip_on=not is_discrete, zorder=3, label=label)


def _mark_threshold(axes: Axes, view: View) -> None:
    threshold, target = view.threshold, view.target
    if not threshold or target is None:
        return
    axes.axhline(target, color=GREY, linewidth=0.8, linestyle=":")
    if threshold.low is not None and threshold.high is not None:
        axes.plot([threshold.low, threshold.high], [target, target], color=VERMILION, linewidth=2.2)
    if threshold.value is not None:
        label = "Threshold" if view.labels else f"Threshold {threshold.format_value()}"
        axes.plot(threshold.value, target, "D", color=VERMILION, mec="white", markersize=8, zorder=4, label=label)


def _mark_best(axes: Axes, view: View, axis: ParameterAxis) -> None:
    if not (best := view.estimate.best):
        return
    low, high = best.intervals.get(axis.name, (np.nan, np.nan))
    position, transform = axis.get_positions([best.stimulus[axis.name]])[0], axes.get_xaxis_transform()
    axes.axvline(position, color=VERMILION, linewidth=0.8, linestyle=":")
    for ends in axis.split_interval(low, high):
        axes.plot(ends, [0.09, 0.09], color=VERMILION, linewidth=2.2, transform=transform)
    style: dict[str, Any] = {"markeredgecolor": "white", "markersize": 8, "clip_on": False, "zorder": 4}
    axes.plot(position, 0.09, "D", color=VERMILION, transform=transform, label="Best, with its interval", **style)
