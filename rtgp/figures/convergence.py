"""The estimate against the number of trials."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rtgp.design.formatting import format_values
from rtgp.design.parameters import Range
from rtgp.figures.style import BLUE, COLORS, add_legend, add_panels, escape_label, use_log_scale
from rtgp.figures.view import View


def draw_convergence(figure: FigureBase, view: View) -> None:
    history = view.model.estimate_prefixes(view.estimate)
    counts, estimates, note = list(history), list(history.values()), ""
    numeric = [axis for axis in view.parameter_axes if isinstance(axis.parameter, Range)][:3]
    if view.threshold:
        panels = add_panels(figure, 1)
        for index, (category, color) in enumerate(zip(view.categories, cycle(COLORS))):
            thresholds = [each.thresholds[index] for each in estimates]
            label = (
                escape_label(format_values(category.labels), 24, lines=3)
                if len(view.categories) <= len(COLORS)
                else "_"
            )
            _draw_band(panels[0], counts, [(each.value, each.low, each.high) for each in thresholds], color, label)
        data_limits = panels[0].dataLim.intervaly.copy()
        view.parameter_axes[0].configure_axis(panels[0], "y")
        if np.isfinite(data_limits).all():
            panels[0].autoscale(axis="y")
            if panels[0].get_yscale() == "log":
                use_log_scale(panels[0], "y")  # ticks for the new limits
        note = view.format_anchor(view.categories[0].select_axes(start=1))
    elif view.estimate.best and numeric:
        panels = add_panels(figure, len(numeric), columns=1)
        bests = [each.best for each in estimates if each.best]
        for axes, axis in zip(panels, (axis for axis in view.select_axes() if axis in numeric), strict=True):
            rows = np.array([(best.stimulus[axis.name], *best.intervals[axis.name]) for best in bests], dtype=float)
            if period := view.space.ranges[axis.name].period:  # each estimate at the turn nearest to the last one
                rows -= period * np.round((rows[:, :1] - rows[-1, 0]) / period)
            _draw_band(axes, counts, rows.tolist())
            axes.yaxis.set_major_locator(MaxNLocator(6 // len(numeric) + 1, steps=[1, 2, 5, 10]))
            axis.configure_axis(axes, "y", width=33 // len(numeric))
            if period:
                axes.set_ylim(rows[-1, 0] - period / 2, rows[-1, 0] + period / 2)
            axes.yaxis.label.set_fontsize(12 - len(numeric))
    else:
        panels = add_panels(figure, 1)
        panels[0].plot(counts, [each.precision for each in estimates], "o-", color=BLUE, markersize=4, label="Mean")
        panels[0].set(ylabel="Width of the 95% interval", ylim=(0, 1.02))
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels:
        axes.set_xlim(0, 1.03 * counts[-1])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel("Trials")
    add_legend(figure, panels[0], note)


def _draw_band(
    axes: Axes, counts: list[int], rows: list[tuple[object, object, object]], color: str = BLUE, label: str = ""
) -> None:
    value, low, high = np.array(rows, dtype=np.float64).T  # a missing threshold becomes NaN, and leaves a gap
    axes.plot(counts, value, "o-", color=color, markersize=4, clip_on=False, label=label or "Estimate")
    axes.fill_between(counts, low, high, color=color, alpha=0.16, linewidth=0, label="" if label else "95% interval")
    axes.vlines(counts[-1], low[-1], high[-1], color=color, linewidth=1.2)
