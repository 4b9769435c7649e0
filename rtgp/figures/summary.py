"""One participant's results as text and images, for the report and the dashboard."""

import base64
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_number, format_values
from rtgp.design.response_types import TIE
from rtgp.design.results import Estimate, FitCheck, Interval, Psychometric, QualityWarning
from rtgp.design.types import FrozenModel
from rtgp.figures.methods import format_methods
from rtgp.figures.model import arrange_charts, list_charts
from rtgp.figures.style import encode_figure, to_png
from rtgp.figures.timing import select_timed_trials
from rtgp.figures.view import Model, View


class RenderedFigure(FrozenModel):
    title: str
    caption: str
    wide: bool
    url: str
    """The PNG itself, as a data URL."""


class Table(FrozenModel):
    title: str
    header: list[str]
    rows: list[list[str]]


class Summary(FrozenModel):
    experiment: Experiment
    estimate: Estimate
    headline: str
    facts: dict[str, str]
    flags: list[QualityWarning]
    pictures: list[RenderedFigure]
    tables: list[Table]
    curves: list[str]
    """The JND, slope and asymptotes of each category, as a sentence."""
    methods: str
    figure_files: dict[str, bytes] = Field(default_factory=dict, exclude=True)
    """By file name, such as "curve.svg"."""


def summarize(
    model: Model,
    waits_s: Mapping[int, float] | None = None,
    along: str | None = None,
    *,
    probability: float | None = None,
    level: float | None = None,
    corrected: bool = False,
    figure_formats: Sequence[str] = (),
) -> Summary:
    """Render a model's charts and format its results. This is the slow part of a report, and can run in parallel."""
    view = View(model, along, probability, corrected, level)
    charts, curves = list_charts(view, waits_s), _format_curves(view)
    figures = {chart.name: chart.create_figure(has_title=False) for chart in charts if figure_formats}
    tables = [
        *_iterate_estimate_tables(view, curves),
        *_iterate_fit_tables(model.check_fit()),
        _create_model_table(model),
    ]
    return Summary(
        experiment=model.experiment,
        estimate=view.estimate,
        headline=view.estimate.summary,
        facts=_list_facts(view) | curves.get("", {}),
        flags=model.check_quality(),
        pictures=[
            RenderedFigure(
                title=chart.title, caption=chart.caption, wide=chart.wide, url=encode_data_url(chart.create_figure())
            )
            for row in arrange_charts(charts)
            for chart in row
        ],
        tables=tables if len(view.answered) else [],
        curves=[
            f"{label and f'At {label}: '}{'; '.join(f'{name} {text}' for name, text in cells.items())}."
            for label, cells in curves.items()
        ],
        methods=format_methods(view),
        figure_files={
            f"{name}.{file_format}": encode_figure(figure, file_format)
            for name, figure in figures.items()
            for file_format in figure_formats
        },
    )


def encode_data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(to_png(figure)).decode()


def _format_range(low: float | None, high: float | None) -> str:
    return (
        "" if low is None or high is None else f"{format_number(low, high - low)} to {format_number(high, high - low)}"
    )


def _format_curves(view: View) -> dict[str, dict[str, str]]:
    """For each category, or else under the empty string, the quantities of its psychometric function."""
    estimate = view.estimate
    if not (estimate.psychometric and estimate.parameter):
        return {}
    parameter = view.space.ranges[estimate.parameter]
    distance_unit, slope_unit = ("decades", "decade") if parameter.scale == "log" else (parameter.unit, parameter.unit)

    def format_estimate(interval: Interval, unit: str | None = None) -> str:
        value = format_number(interval.value, interval.high - interval.low)
        return f"{value}{f' {unit}' if unit else ''} ({_format_range(interval.low, interval.high)})"

    def format_curve(curve: Psychometric) -> dict[str, str]:
        return {
            "JND": format_estimate(curve.jnd, distance_unit),
            "Slope": format_estimate(curve.slope, f"per {slope_unit or 'unit'}"),
            "Lower asymptote": _format_probability(curve.lower_asymptote),
            "Upper asymptote": _format_probability(curve.upper_asymptote),
        }

    by_category = {
        format_values(each.labels): format_curve(each.psychometric) for each in estimate.categories if each.psychometric
    }
    return by_category or {"": format_curve(estimate.psychometric)}


def _format_probability(interval: Interval) -> str:
    return f"{interval.value:.3f} ({interval.low:.3f} to {interval.high:.3f})"


def _list_facts(view: View) -> dict[str, str]:
    trials, answered, times_s = view.model.trials, view.answered, select_timed_trials(view).rt_s
    facts = {"Answers fitted": f"{len(answered):,} of {len(trials):,} trials"}
    if len(answered):
        facts |= _describe_answers(view)
    if len(times_s):
        facts["Median RT"] = f"{format_number(times_s.median())} s"
    if len(times_s) and not view.is_graded:
        facts["Weight of RT models"] = f"{view.model.rt_weight:.0%}"
    if "confidence" in view.model.weights:
        facts["Weight of confidence"] = f"{view.model.weights['confidence']:.0%}"
    if score := view.estimate.validation:
        name = "Brier score" if view.experiment.response_type.choices else "Mean squared error"
        facts[f"{name} of {score.trials:,} validation trials"] = (
            f"{score.brier:.3f} (base rate {score.base_rate_brier:.3f})"
        )
    counts = {"Timeouts": (trials.outcome == "timeout").sum(), "Excluded": trials.excluded.sum()}
    return facts | {name: f"{count:,}" for name, count in counts.items() if count}


def _describe_answers(view: View) -> dict[str, str]:
    response_type = view.experiment.response_type
    answers = pd.Series([trial.choice for trial in view.model.predicted_answers.trials])
    if view.is_graded:
        return {f"Median {response_type.field_name}": format_number(answers.median())}
    names = {"Chose a": "a"} if view.is_comparison else {view.choice_labels[-1]: response_type.choices[-1]}
    names |= {"Ties": TIE} if view.experiment.allow_ties else {}
    return {name: f"{(answers == choice).mean():.0%}" for name, choice in names.items()}


def _iterate_estimate_tables(view: View, curves: dict[str, dict[str, str]]) -> Iterator[Table]:
    estimate = view.estimate
    if estimate.categories and curves:
        rows = [[label, *cells.values()] for label, cells in curves.items()]
        yield Table(title="Psychometric functions", header=["Category", *next(iter(curves.values()))], rows=rows)
    if estimate.curve and estimate.parameter:
        unit = view.space.ranges[estimate.parameter].unit
        header = [
            *estimate.curve[0].context,
            f"Threshold {estimate.parameter}{f' ({unit})' if unit else ''}",
            "95% interval",
            "",
        ]
        rows = [
            [
                *map(format_number, each.context.values()),
                each.format_value(),
                _format_range(each.low, each.high),
                each.note or "",
            ]
            for each in estimate.curve
        ]
        yield (Table(title="Thresholds", header=header, rows=rows))
    if best := estimate.best:
        ranges = {name: _format_range(*ends) for name, ends in best.intervals.items()}
        ranges |= {name: ", ".join(map(format_number, values)) for name, values in best.plausible.items()}
        rows = [[name, format_number(value), ranges.get(name, "")] for name, value in best.stimulus.items()]
        if mean := best.mean_response:
            rows.append(
                [
                    view.quantity_label,
                    format_number(mean.value, mean.high - mean.low),
                    _format_range(mean.low, mean.high),
                ]
            )
        yield (Table(title="Best setting", header=["Parameter", "Best", "95% interval"], rows=rows))
    if estimate.ranking:
        rows = [
            [
                each.item,
                format_number(each.utility),
                _format_range(each.utility_low, each.utility_high),
                f"{each.probability_best:.0%}",
            ]
            for each in estimate.ranking
        ]
        header = ["Item", "Utility", "95% interval", "Probability of being the best"]
        yield (Table(title="Ranking", header=header, rows=rows))


def _iterate_fit_tables(check: FitCheck) -> Iterator[Table]:
    tests = {
        "Deviance": check.deviance,
        "Overdispersion (variance ratio)": check.overdispersion,
        "Shift over time (largest z)": check.shift,
        "Change of sensitivity (largest z)": check.sensitivity_change,
    }
    if rows := [[name, format_number(test.statistic), test.format_p_value()] for name, test in tests.items() if test]:
        yield Table(title="Goodness of fit", header=["Test", "Statistic", "p-value"], rows=rows)


def _create_model_table(model: Model) -> Table:
    members = model.parameters
    names = dict.fromkeys(name for values in members.values() for name in values)
    weights = ["weight", *(f"{model.weights[member]:.0%}" for member in members)]
    rows = [[name, *(format_number(values.get(name, "")) for values in members.values())] for name in names]
    return Table(title="Models and their parameters", header=["", *members], rows=[weights, *rows])
