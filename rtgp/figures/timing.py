"""Response times, against difficulty and through the session, and the wait between trials."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from rtgp.design.parameters import Array
from rtgp.design.response_times import find_impossible_times
from rtgp.figures.curves import bin_values
from rtgp.figures.style import BLUE, GREY, TEXT_COLOR, VERMILION, add_legend, add_panels, draw_points, use_log_scale
from rtgp.figures.view import View
from rtgp.models.predictive import predict_rt_s

MIN_BIN_SIZE = 6  # the range of fewer times is no 95% interval of their median


def select_timed_trials(view: View) -> pd.DataFrame:
    """The trials whose response times were fitted."""
    trials = view.answered[view.answered.rt_s.notna()]
    is_impossible = find_impossible_times(trials.rt_s.to_numpy(dtype=np.float64))
    return trials[(trials.rt_s > 0) & (trials["flags"] == "") & ~is_impossible]


def draw_chronometric(figure: FigureBase, view: View) -> None:
    trials, residuals = select_timed_trials(view), view.model.residuals
    rows = view.answered.index.get_indexer(trials.index)
    fitted, times_s = residuals.fitted[rows], trials.rt_s.to_numpy(dtype=np.float64)
    predicted_s = predict_rt_s(view.model.posterior.ensemble, torch.from_numpy(residuals.points[rows]))
    table = pd.DataFrame({"fitted": fitted, "observed": times_s, "predicted": predicted_s})
    is_binary = view.experiment.response_type.is_binary
    low, high = (view.experiment.guess_rate, 1) if is_binary else (fitted.min(), fitted.max())
    span = high - low or 1
    table["group"] = bin_values(((fitted - low) / span).clip(0, 1))
    sizes = table.groupby("group")["observed"].transform("size")
    groups = table[sizes >= min(MIN_BIN_SIZE, sizes.max())].groupby("group")
    medians = groups.median()
    ends = [_compute_median_interval(group.observed.to_numpy()) for _, group in groups]

    (axes,) = add_panels(figure, 1)
    draw_points(axes, fitted, times_s, label="Trial")
    axes.vlines(medians.fitted, *np.transpose(ends), color=TEXT_COLOR, linewidth=1.2, zorder=4)
    axes.plot(medians.fitted, medians.observed, "o", color=TEXT_COLOR, ms=5, zorder=4, label="Observed median")
    if medians.predicted.notna().any():
        marker = "s" if len(medians) == 1 else ""
        axes.plot(medians.fitted, medians.predicted, color=BLUE, marker=marker, lw=2.2, label="Predicted median")
    axes.set(xlabel=residuals.fitted_label, xlim=(low - 0.015 * span, high + 0.015 * span))
    # A few very slow trials would flatten the medians; the figure of the whole session shows them.
    spread = np.concatenate([np.quantile(times_s, [0.02, 0.98]), medians.predicted.dropna()])
    _label_time(axes, spread, "Response time (s)")
    add_legend(figure, axes)


def draw_times(figure: FigureBase, view: View) -> None:
    trials, fitted = view.model.trials, select_timed_trials(view)
    others = trials[(trials.rt_s > 0) & ~trials.index.isin(fitted.index)]
    (axes,) = add_panels(figure, 1)
    draw_points(axes, fitted.index.to_numpy(), fitted.rt_s.to_numpy(), label="Trial")
    rolling_median = fitted.rt_s.rolling(max(11, len(fitted) // 10), center=True, min_periods=1).median()
    axes.plot(rolling_median.index, rolling_median, color=BLUE, linewidth=2.2, label="Running median")
    if len(others):
        axes.plot(others.index, others.rt_s, "x", color=VERMILION, markersize=4, label="Not fitted as an RT")
    _label_time(axes, np.concatenate([fitted.rt_s, others.rt_s]), "Response time (s)")
    _label_trials(axes)
    add_legend(figure, axes)


def draw_waits(figure: FigureBase, view: View, waits_s: Mapping[int, float]) -> None:
    waits_ms = (1000 * pd.Series(waits_s, dtype=float)).clip(lower=1)
    is_fallback = view.model.trials.source.reindex(waits_ms.index) == "fallback"
    deadline_ms = 1000 * view.experiment.deadline_s
    (axes,) = add_panels(figure, 1)
    axes.plot(
        waits_ms[~is_fallback], ".", color=BLUE, markersize=5, label=f"Trial (median {waits_ms.median():,.0f} ms)"
    )
    if is_fallback.any():
        axes.plot(waits_ms[is_fallback], "x", color=VERMILION, markersize=5, label="Fallback trial")
    axes.axhline(deadline_ms, color=GREY, linestyle="--", linewidth=1, label="Deadline")
    _label_time(axes, np.append(waits_ms, deadline_ms), "Wait (ms)")
    _label_trials(axes)
    add_legend(figure, axes)


def _compute_median_interval(values: Array) -> Array:
    """The true median lies between the quantiles 1/2 ± 0.98 / √n of n values, 95 times in 100."""
    half_width = min(0.5, 0.98 / len(values) ** 0.5)
    return np.asarray(np.quantile(values, [0.5 - half_width, 0.5 + half_width]))


def _label_time(axes: Axes, times: Array, label: str) -> None:
    axes.set(ylabel=label, ylim=(times.min() / 1.15, times.max() * 1.15))
    use_log_scale(axes, "y")


def _label_trials(axes: Axes) -> None:
    axes.set_xlabel("Trial")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
