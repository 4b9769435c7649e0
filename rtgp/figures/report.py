"""A report of one or many participants, as one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from rtgp.design.formatting import format_values
from rtgp.design.parameters import Range
from rtgp.design.results import Estimate
from rtgp.figures.methods import describe_parameter, describe_task
from rtgp.figures.model import WIDTH_IN
from rtgp.figures.style import BLUE, add_legend, add_panels, add_title, create_figure, escape_label
from rtgp.figures.summary import RenderedFigure, Summary, encode_data_url
from rtgp.figures.view import ParameterAxis, format_held_values

MAX_NAMED_ROWS = 40
MAX_COMPARED_PARAMETERS = 4


def write_report(path: str | PathLike[str], summaries: Mapping[str, Summary], notes: Sequence[str] = ()) -> None:
    """Write each participant's `summarize(model)` under their name, with `notes` at the top."""
    Path(path).write_text(render_report(summaries, notes), encoding="utf-8")


def render_report(summaries: Mapping[str, Summary], notes: Sequence[str] = ()) -> str:
    if not summaries:
        raise ValueError("a report needs at least one participant")
    directory = files("rtgp.figures")
    experiment = next(iter(summaries.values())).experiment
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string((directory / "report.html").read_text(encoding="utf-8"))
    return template.render(
        experiment=experiment,
        task=describe_task(experiment),
        parameters={name: describe_parameter(parameter) for name, parameter in experiment.parameters.items()},
        summaries=summaries,
        overview=_render_overview(summaries) if len(summaries) > 1 else None,
        notes=notes,
        style=(directory / "results.css").read_text(encoding="utf-8"),
        methods=dict.fromkeys(summary.methods for summary in summaries.values()),
    )


def _list_rows(name: str, estimate: Estimate) -> dict[str, dict[str, tuple[object, object, object]]]:
    """By row label, the value and interval of each numeric parameter. Each category has its own row."""
    if estimate.parameter:
        labels = [f"{name}, {format_values(category.labels)}" for category in estimate.categories] or [name]
        return {
            label: {estimate.parameter: (threshold.value, threshold.low, threshold.high)}
            for label, threshold in zip(labels, estimate.thresholds, strict=True)
        }
    best = estimate.best
    return {name: {key: (best.stimulus[key], *ends) for key, ends in best.intervals.items()} if best else {}}


def _render_overview(summaries: Mapping[str, Summary]) -> RenderedFigure | None:
    """Every participant's estimate."""
    first = next(iter(summaries.values()))
    rows = {label: row for name, each in summaries.items() for label, row in _list_rows(name, each.estimate).items()}
    parameter_axes = [
        ParameterAxis(name, parameter)
        for name, parameter in first.experiment.parameters.items()
        if isinstance(parameter, Range) and any(name in row for row in rows.values())
    ][:MAX_COMPARED_PARAMETERS]
    if not parameter_axes:
        return None
    title = "Thresholds" if first.experiment.has_threshold else "Best settings"
    is_named, positions = len(rows) <= MAX_NAMED_ROWS, np.arange(1, len(rows) + 1)
    figure = create_figure(2 * WIDTH_IN, 1.8 + 0.22 * min(len(rows), MAX_NAMED_ROWS))
    panels = add_panels(figure, len(parameter_axes))
    for axes, axis in zip(panels, parameter_axes, strict=True):
        value, low, high = np.array([row.get(axis.name, (None,) * 3) for row in rows.values()], dtype=np.float64).T
        axes.hlines(positions, low, high, color=BLUE, linewidth=1.5 if is_named else 0.6, label="95% interval")
        axes.plot(value, positions, "o", color=BLUE, ms=6 if is_named else 2.5, clip_on=False, label="Estimate")
        axes.set_ylim(len(rows) + 0.6, 0.4)
        axes.tick_params(labelleft=axes is panels[0])
        if is_named:
            axes.set_yticks(positions, [escape_label(label, 70) for label in rows])
        axis.configure_axis(axes, "x")
    panels[0].set_ylabel("Participant")
    context = first.estimate.threshold.context if first.estimate.threshold and len(parameter_axes) == 1 else {}
    held = {name: value for name, value in context.items() if name in first.experiment.space.ranges}
    add_legend(figure, panels[0], format_held_values(first.experiment.space, held))
    add_title(figure, f"{title} of {len(summaries)} participants")
    caption = "Each participant is fitted separately. A row with no dot has no estimate within the bounds."
    return RenderedFigure(title=title, caption=caption, wide=True, url=encode_data_url(figure))
