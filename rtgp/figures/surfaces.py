"""The fitted function over two parameters at a time, with the trials on it."""

from functools import partial
from itertools import combinations
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, TwoSlopeNorm
from matplotlib.contour import ContourSet
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2DBase, ScaledTranslation, blended_transform_factory

from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array
from rtgp.figures.style import BLUE, GREY, TEXT_COLOR, VERMILION, add_legend, add_panels, count_columns, set_panel_title
from rtgp.figures.view import ParameterAxis, View

MAX_SLICES = 8
MAX_NEAREST_TRIALS = 120
"""On a slice of a larger space, which more distant trials would obscure."""
COLORMAP = LinearSegmentedColormap.from_list("shades", ["#f0b57f", "#f9e0c8", "#fdfcfa", "#cde4f3", "#7db9df"])


def list_slices(view: View) -> list[tuple[View, ParameterAxis, ParameterAxis]]:
    """The category and the x and y axes of each panel: a threshold's parameter against the others, or main pairs."""
    first, plane_count = view.categories[0], max(MAX_SLICES // len(view.categories), 1)
    if view.threshold:
        planes = [(other, first.parameter_axes[0]) for other in first.select_axes(1, 1 + plane_count)]
    else:
        planes = list(combinations(first.select_axes(stop=3 if plane_count >= 3 else 2), 2))
    return [(category, x, y) for category in view.categories for x, y in planes]


def draw_surfaces(figure: FigureBase, view: View) -> None:
    slices = list_slices(view)
    column_count = count_columns(len(slices))
    grids = [_evaluate_slice(*each, count=31 if len(slices) <= 2 else 21) for each in slices]
    norm = _create_color_scale(view, grids)
    levels = MaxNLocator(20, steps=[1, 2, 2.5, 5, 10]).tick_values(*norm.inverse(np.array([0.0, 1.0])))
    panels = add_panels(figure, len(slices), column_count)
    for index, (axes, (category, x, y), grid) in enumerate(zip(panels, slices, grids, strict=True)):
        mesh = x.create_grid(grid.shape[2])[1], y.create_grid(grid.shape[1])[1]
        filled = axes.contourf(*mesh, np.clip(grid[0], levels[0], levels[-1]), levels=levels, cmap=COLORMAP, norm=norm)
        _draw_trials(axes, category, x, y, norm)
        if (target := category.target) is not None:
            for values, style, width in zip(grid, ("-", "--", "--"), (2.2, 1, 1), strict=True):
                axes.contour(
                    *mesh, values, levels=[target], colors=TEXT_COLOR, linestyles=style, linewidths=width, zorder=4
                )
            axes.plot([], [], color=TEXT_COLOR, linewidth=2.2, label=_name_threshold(view))
            axes.plot([], [], "--", color=TEXT_COLOR, linewidth=1, label="95% interval")
        if view.estimate.best:
            best = [axis.get_positions([view.anchor[axis.name]]) for axis in (x, y)]
            axes.plot(
                *best, "*", color=TEXT_COLOR, markeredgecolor="white", ms=17, zorder=5, clip_on=False, label="Best"
            )
        x.configure_axis(axes, "x", width=20 if column_count > 3 else 28)
        y.configure_axis(axes, "y")
        set_panel_title(axes, format_values(category.labels), column_count)
        if view.threshold and index % column_count:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    _add_colorbar(panels[column_count - 1], filled, view.quantity_label)
    held = [axis for axis in view.categories[0].select_axes() if any(axis not in plane for _, *plane in slices)]
    add_legend(figure, panels[0], view.format_anchor(held))


def _evaluate_slice(view: View, x: ParameterAxis, y: ParameterAxis, count: int) -> Array:
    """The mean and, for a threshold, the ends of its interval."""
    return view.evaluate_grid(y, x, count=count) if view.threshold else view.evaluate_means(y, x, count=count)[None]


def _name_threshold(view: View) -> str:
    probability = view.estimate.probability
    return f"{100 * probability:.3g}% threshold" if probability else f"Level {view.estimate.level:g}"


def _add_colorbar(axes: Axes, filled: ContourSet, label: str) -> None:
    """At the right of `axes`, with a fixed width in inches."""
    inches = axes.figure.dpi_scale_trans + ScaledTranslation(1, 0, cast("Affine2DBase", axes.transAxes))
    bar_axes = axes.inset_axes((0.12, 0, 0.13, 1), transform=blended_transform_factory(inches, axes.transAxes))
    bar = axes.figure.colorbar(filled, cax=bar_axes, ticks=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    bar.set_label(label, color=TEXT_COLOR, size=10)
    bar_axes.tick_params(labelsize=9, length=0, labelcolor=TEXT_COLOR)
    bar_axes.set_frame_on(False)


def _create_color_scale(view: View, grids: list[Array]) -> Normalize:
    """White marks the threshold, an average setting or the middle of the scale."""
    if view.is_comparison:
        limit = max(0.5, *(np.abs(grid[0]).max() for grid in grids))
        return Normalize(-limit, limit)
    if view.is_graded:
        (low, high), target = view.response_limits, view.target
        return TwoSlopeNorm(target, low, high) if target is not None and low < target < high else Normalize(low, high)
    return TwoSlopeNorm(view.target or view.experiment.target_probability, view.experiment.guess_rate, 1)


def _draw_trials(axes: Axes, view: View, x: ParameterAxis, y: ParameterAxis, norm: Normalize) -> None:
    """A marker for each trial or, if settings repeat, for each setting. Opacity falls with distance from the slice."""
    trials = view.get_observations()
    if trials.empty:
        return
    proportions = trials.groupby(list(view.space.varied)).choice.mean().reset_index()
    is_repeated = 4 * len(proportions) <= len(trials)
    table = proportions if is_repeated else trials
    distances = view.compute_distances(table, x, y)
    nearest = np.argsort(distances, kind="stable")[: MAX_NEAREST_TRIALS if distances.any() else None]
    table, opacity = table.iloc[nearest], 1 - 0.7 * distances[nearest] / max(distances[nearest].max(), 1e-9)
    rng, choices = np.random.default_rng(0), table.choice.to_numpy()
    xs, ys = x.get_positions(table[x.name], rng), y.get_positions(table[y.name], rng)
    scatter = partial(axes.scatter, clip_on=False, zorder=3)
    size = float(np.clip(3600 / len(table), 5, 36))
    if is_repeated or view.is_graded:
        colors = COLORMAP(choices if view.is_comparison else norm(choices.clip(*view.response_limits)))
        scatter(xs, ys, 34 if is_repeated else max(size, 12), colors, edgecolors=TEXT_COLOR, linewidths=0.6).set_alpha(
            opacity.tolist()
        )
        shade = "response" if view.is_graded else f"proportion {view.choice_labels[1].lower()}"
        label = f"{'Setting' if is_repeated else 'Trial'}, shaded by {shade}"
        axes.plot([], [], "o", color="white", markeredgecolor=TEXT_COLOR, label=label)
        return
    styles = [(1.0, "o", BLUE, view.choice_labels[1]), (0.0, "X", VERMILION, view.choice_labels[0])]
    for choice, marker, color, label in styles + [(0.5, "s", GREY, "Tie")] * view.experiment.allow_ties:
        if (rows := choices == choice).any():
            area = size if choice else 1.4 * size
            marks = scatter(xs[rows], ys[rows], area, color, marker=marker, edgecolors="white", linewidths=size / 80)
            marks.set_alpha(opacity[rows].tolist())
        axes.plot([], [], marker, color=color, markeredgewidth=0, label=label)
