"""The figures of a study: its groups' curves, their contrasts, and every member's estimate."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rtgp.analysis.study import Study
from rtgp.analysis.study_measures import get_headline_slice
from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array, Range
from rtgp.design.results import Estimate, Interval, Threshold
from rtgp.design.study_results import MEASURE_NAMES, Contrast, StudyEstimate
from rtgp.design.types import ParameterValues
from rtgp.figures.style import (
    COLORS,
    GREY,
    TEXT_COLOR,
    add_legend,
    add_panels,
    add_title,
    create_figure,
    escape_label,
    use_log_scale,
)
from rtgp.models.posterior import summarize_draws

WIDTH_IN = 5.6
MAX_NAMED_ROWS = 60
MAX_PANELS = 4
MAX_LEGEND_ENTRIES = 6


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


class Series(NamedTuple):
    """A group in a condition, or the whole population."""

    group: str | None
    condition: str | None
    label: str
    color: str
    estimate: Estimate


def format_cell(group: str | None, condition: str | None) -> str:
    return ", ".join(filter(None, [group, condition])) or "Population"


class StudyPlotter:
    def __init__(self, study: Study, result: StudyEstimate) -> None:
        self.study, self.result, self.space = study, result, study.experiment.space
        self.series = [
            Series(
                each.group,
                each.condition,
                f"{escape_label(format_cell(each.group, each.condition), 28)} (n = {each.participant_count})",
                color,
                each.estimate,
            )
            for each, color in zip(result.groups, cycle(COLORS))
        ] or [Series(None, None, f"Population (n = {result.participant_count})", COLORS[0], result.population)]
        population = result.population
        [centre] = self.space.decode_settings(np.full((1, self.space.dimension), 0.5))
        held = (
            population.best.stimulus
            if population.best
            else population.threshold.context
            if population.threshold
            else {}
        )
        self.setting: ParameterValues = {name: held.get(name, centre[name]) for name in self.space.varied}

    def create_plots(self) -> Iterator[Plot]:
        if self.result.population.ranking:
            yield self._plot_ranking()
        elif self.space.ranges:
            yield self._plot_curves()
        if name := self._get_context_parameter():
            yield self._plot_threshold_curves(name)
        if self.result.contrasts:
            yield self._plot_contrasts()
        if self.result.population.parameter or (self.result.population.best and self.space.ranges):
            yield self._plot_participants()

    def _plot_curves(self) -> Plot:
        population, is_comparison = self.result.population, self.space.layout.is_comparison
        names = [population.parameter] if population.parameter else list(self.space.ranges)[:MAX_PANELS]
        figure = create_figure(WIDTH_IN * min(len(names), 2), 4.4)
        panels = add_panels(figure, len(names))
        for axes, name in zip(panels, names, strict=True):
            values = self.space.ranges[name].from_unit(np.linspace(0, 1, 161))
            settings = self.space.encode_settings([{**self.setting, name: value} for value in values])
            points = torch.from_numpy(self.space.clear_items(settings))
            for series in self.series:
                posterior = self.study.get_posterior(series.group, series.condition)
                draws = posterior.sample_utilities(points) if is_comparison else posterior.sample_responses(points)
                _draw_band(axes, values, np.array(summarize_draws(draws)), series.color, series.label)
                if self.space.dimension == 1 and not is_comparison:
                    axes.plot(*self._bin_responses(series, name), "o", color=series.color, markersize=4, clip_on=False)
            if (line := get_headline_slice(population)) and not line.corrected:
                axes.axhline(line.target, color=GREY, linewidth=0.7, linestyle=":")
            self._label_axis(axes, "x", name)
        panels[0].set_ylabel(
            "Utility (log-odds)" if is_comparison else self.study.experiment.response_type.quantity_label
        )
        held = {name: value for name, value in self.setting.items() if names != [name]}
        caption = "The curve of the typical person, with its 95% interval."
        if held:
            caption += f" Parameters that are not on the axis are at {format_values(held)}."
        elif not is_comparison:
            caption += " Points are the answers of all people, whose differences make them shallower than the curve."
        return _finish_plot(figure, panels[0], "curves", "Typical curves", caption)

    def _bin_responses(self, series: Series, name: str) -> tuple[Array, Array]:
        response_type = self.study.experiment.response_type
        encode = response_type.encode_choice if response_type.is_binary else float
        table = pd.DataFrame(
            (trial.stimulus[name], encode(trial.choice))
            for session in self.study.sessions
            if series.group in (None, session.group) and series.condition in (None, session.condition)
            for trial in session.trials
            if trial.fitted and trial.choice is not None
        )
        bins = table[0] if table[0].nunique() <= 15 else np.ceil(table[0].rank(pct=True) * min(13, len(table) // 10))
        # A median, where there may be typing errors.
        means = table.groupby(bins.to_numpy()).agg("mean" if response_type.choices else "median")
        return means[0].to_numpy(), means[1].to_numpy()

    def _get_context_parameter(self) -> str | None:
        """The parameter that thresholds vary along, if there is exactly one."""
        others = [name for name in self.space.varied if name != self.result.population.parameter]
        return (
            others[0] if self.result.population.curve and len(others) == 1 and others[0] in self.space.ranges else None
        )

    def _plot_threshold_curves(self, name: str) -> Plot:
        parameter = str(self.result.population.parameter)
        figure = create_figure(WIDTH_IN, 4.4)
        [axes] = add_panels(figure, 1)
        for series in self.series:
            curve = list({each.context[name]: each for each in reversed(series.estimate.curve)}.values())
            values = np.array([each.context[name] for each in curve])
            _draw_band(axes, values, _stack_intervals(curve), series.color, series.label)
        self._label_axis(axes, "x", name)
        self._label_axis(axes, "y", parameter)
        caption = (
            f"The typical person's threshold in {parameter}, with its 95% interval, where it is within the bounds."
        )
        return _finish_plot(figure, axes, "thresholds", f"Thresholds along {escape_label(name)}", caption)

    def _plot_ranking(self) -> Plot:
        items = [each.item for each in self.result.population.ranking[:MAX_NAMED_ROWS]]
        figure = create_figure(2 * WIDTH_IN, 1.6 + 0.1 * len(items) * (1 + min(len(self.series), 3)))
        [axes] = add_panels(figure, 1)
        for index, series in enumerate(self.series):
            ranked = {
                each.item: (each.utility, each.utility_low, each.utility_high) for each in series.estimate.ranking
            }
            rows = np.arange(len(items), dtype=np.float64) + 0.7 * ((index + 0.5) / len(self.series) - 0.5)
            _draw_intervals(axes, rows, np.array([ranked[item] for item in items]).T, series.color, series.label)
        _label_rows(axes, items)
        response_type = self.study.experiment.response_type
        axes.set_xlabel("Utility (log-odds)" if response_type.choices else response_type.quantity_label)
        return _finish_plot(figure, axes, "ranking", "Ranking", "The typical person's utilities, with 95% intervals.")

    def _plot_contrasts(self) -> Plot:
        contrasts, name = self.result.contrasts, self._get_context_parameter()
        measures = list(dict.fromkeys(each.measure for each in contrasts))
        varies = len({tuple(each.context.values()) for each in contrasts}) > 1
        labels = [f"{_format_pair(each)}{f', {format_values(each.context)}' * varies}" for each in contrasts]
        rows = {label: row for row, label in enumerate(list(dict.fromkeys(labels))[:MAX_NAMED_ROWS])}
        has_curve = bool(name and self.result.contrast_curve)
        figure = create_figure(2 * WIDTH_IN, max(1.5 + 0.25 * len(rows), 3.4 * has_curve))
        panels = add_panels(figure, len(measures) + has_curve)
        for axes, measure in zip(panels, measures, strict=False):
            pairs = zip(labels, contrasts, strict=True)
            shown = {rows[label]: each.difference for label, each in pairs if each.measure == measure and label in rows}
            _draw_intervals(axes, np.array(list(shown)), _stack_intervals(list(shown.values())), TEXT_COLOR)
            axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
            axes.spines["left"].set_visible(False)
            axes.tick_params(axis="y", length=0)
            axes.set_xlabel(self._format_difference(measure))
            axes.locator_params(axis="x", nbins=4)
            _label_rows(axes, list(rows), is_labelled=axes is panels[0], width=26, line_count=3 if len(rows) < 4 else 1)
        if name and has_curve:
            self._draw_contrast_curves(panels[-1], name)
        add_title(figure, "Contrasts")
        context = "" if varies or not contrasts[0].context else f", at {format_values(contrasts[0].context)}"
        return Plot(
            "contrasts", "Contrasts", f"Differences between typical people{context}, with 95% intervals.", figure
        )

    def _draw_contrast_curves(self, axes: Axes, name: str) -> None:
        pairs = dict.fromkeys(map(_format_pair, self.result.contrast_curve))
        for pair, color in zip(pairs, cycle([TEXT_COLOR, *COLORS[2:]])):
            curve = [each for each in self.result.contrast_curve if _format_pair(each) == pair]
            values = np.array([each.context[name] for each in curve])
            _draw_band(axes, values, _stack_intervals([each.difference for each in curve]), color, escape_label(pair))
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_ylabel(self._format_difference("threshold"))
        self._label_axis(axes, "x", name)
        if 1 < len(pairs) <= MAX_LEGEND_ENTRIES:
            axes.legend(fontsize=7, frameon=False)

    def _plot_participants(self) -> Plot:
        parameter = self.result.population.parameter
        names = [parameter, None] if parameter else [*self.space.ranges][:MAX_PANELS]
        cells = {(each.group, each.condition): index for index, each in enumerate(self.series)}
        people = sorted(
            self.result.participants,
            key=lambda each: (
                cells.get((each.group, each.condition), len(cells)),
                _get_answer(each.pooled, names[0])[0],
            ),
        )
        series_indices = np.array([cells.get((each.group, each.condition), -1) for each in people])
        figure = create_figure(2 * WIDTH_IN, 1.9 + 0.16 * min(len(people), MAX_NAMED_ROWS))
        panels, rows = add_panels(figure, len(names)), np.arange(len(people), dtype=np.float64)
        for axes, name in zip(panels, names, strict=True):
            own = np.array([_get_answer(each.own, name) for each in people]).T
            pooled = np.array([_get_answer(each.pooled, name) for each in people]).T
            _draw_intervals(axes, rows + 0.2, own, "#aab1bb", "Alone")
            for index in np.unique(series_indices):
                color, label = (self.series[index].color, self.series[index].label) if index >= 0 else (TEXT_COLOR, "")
                _draw_intervals(
                    axes, rows[series_indices == index] - 0.15, pooled[:, series_indices == index], color, label
                )
            _label_rows(axes, [each.participant for each in people], is_labelled=axes is panels[0])
            if name is None:
                axes.set_xlabel(f"JND ({self._get_distance_unit()})")
                axes.set_xlim(np.nanmin(pooled[1], initial=1e9) / 1.3, np.nanmax(pooled[2], initial=1e-9) * 1.3)
                use_log_scale(axes, "x")
            else:
                self._label_axis(axes, "x", name, "Threshold " if parameter else "Best ", is_bounded=False)
        panels[0].set_ylabel("Participant")
        caption = "Each person's estimate and 95% interval: partially pooled, in colour, and from their trials alone."
        if (threshold := self.result.population.threshold) and threshold.context:
            caption += f" They are read at {format_values(threshold.context)}."
        return _finish_plot(figure, panels[0], "participants", "Participants", caption)

    def _label_axis(
        self, axes: Axes, which: Literal["x", "y"], name: str, prefix: str = "", is_bounded: bool = True
    ) -> None:
        parameter: Range = self.space.ranges[name]
        axes.set(
            **{f"{which}label": escape_label(f"{prefix}{name}{f' ({parameter.unit})' if parameter.unit else ''}", 40)}
        )
        if is_bounded:
            axes.set(**{f"{which}lim": (parameter.low, parameter.high)})
        if parameter.scale == "log":
            use_log_scale(axes, which)

    def _get_distance_unit(self) -> str:
        name = str(self.result.population.parameter)
        parameter = self.space.ranges[name]
        return "decades" if parameter.scale == "log" else escape_label(parameter.unit or name, 16)

    def _format_difference(self, measure: str) -> str:
        unit = "" if measure in ("log_odds", "mean") else f" ({'1/' * (measure == 'slope')}{self._get_distance_unit()})"
        return f"Δ {MEASURE_NAMES[measure]}{unit}"


def _finish_plot(figure: Figure, axes: Axes, name: str, title: str, caption: str) -> Plot:
    add_title(figure, title)
    add_legend(figure, axes)
    return Plot(name, title, caption, figure)


def _format_pair(contrast: Contrast) -> str:
    return f"{contrast.second} \N{MINUS SIGN} {contrast.first}"


def _get_answer(estimate: Estimate, name: str | None) -> Array:
    """The value and interval of the threshold or the best setting in `name`; for None, of the JND."""
    if name and estimate.best:
        return np.array([estimate.best.stimulus[name], *estimate.best.intervals[name]], dtype=np.float64)
    interval = estimate.threshold if name else estimate.psychometric and estimate.psychometric.jnd
    return _stack_intervals([interval])[:, 0] if interval else np.full(3, np.nan)


def _stack_intervals(intervals: Sequence[Interval | Threshold]) -> Array:
    """`3 x n`: values, lows and highs."""
    return np.array([(each.value, each.low, each.high) for each in intervals], dtype=np.float64).reshape(-1, 3).T


def _draw_band(axes: Axes, positions: Array, intervals: Array, color: str, label: str) -> None:
    axes.fill_between(positions, intervals[1], intervals[2], color=color, alpha=0.2, linewidth=0)
    axes.plot(positions, intervals[0], color=color, linewidth=1.8, label=label)


def _draw_intervals(axes: Axes, rows: ArrayLike, intervals: Array, color: str, label: str = "") -> None:
    scale = 1.0 if np.asarray(rows).max(initial=0) <= MAX_NAMED_ROWS else 0.4
    axes.hlines(rows, intervals[1], intervals[2], color=color, linewidth=1.4 * scale)
    axes.plot(intervals[0], rows, "o", color=color, markersize=4 * scale, label=label)


def _label_rows(
    axes: Axes, names: Sequence[str], is_labelled: bool = True, width: int = 24, line_count: int = 1
) -> None:
    shown = names if is_labelled and len(names) <= MAX_NAMED_ROWS else []
    axes.set_yticks(range(len(shown)), [escape_label(name, width, line_count) for name in shown], size=8.5)
    axes.set_ylim(len(names) - 0.3, -0.7)
