"""A study's results as text, figures and tables, and as one HTML file that needs nothing else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Unpack

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field

from rtgp import __version__
from rtgp.analysis.study import Study, ThresholdOptions
from rtgp.analysis.study_summary import format_bounds, format_measure
from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_values
from rtgp.design.results import Estimate, Interval, QualityWarning, Threshold
from rtgp.design.study_results import Contrast, StudyEstimate
from rtgp.design.types import FrozenModel
from rtgp.figures.study_plots import WIDTH_IN, StudyPlotter, format_cell
from rtgp.figures.style import encode_figure
from rtgp.figures.summary import RenderedFigure, Table, encode_data_url


class StudySummary(FrozenModel):
    """Its fields mean what they do in a session's `Summary`."""

    experiment: Experiment
    estimate: StudyEstimate
    headline: str
    facts: dict[str, str]
    flags: list[QualityWarning]
    pictures: list[RenderedFigure]
    tables: list[Table]
    figure_files: dict[str, bytes] = Field(default_factory=dict, exclude=True)


def summarize_study(
    study: Study, figure_formats: Sequence[str] = (), **options: Unpack[ThresholdOptions]
) -> StudySummary:
    result = study.summarize(**options)
    plots = list(StudyPlotter(study, result).create_plots())
    facts = {
        "Participants": result.participant_count,
        "Sessions": result.session_count,
        "Trials fitted": result.population.trials_seen,
    }
    return StudySummary(
        experiment=study.experiment,
        estimate=result,
        headline=result.summary,
        facts={name: f"{count:,}" for name, count in facts.items()},
        flags=list(_list_warnings(result)),
        pictures=[
            RenderedFigure(
                title=title, caption=caption, wide=bool(figure.get_figwidth() > WIDTH_IN), url=encode_data_url(figure)
            )
            for _, title, caption, figure in plots
        ],
        tables=[table for table in _create_tables(study.experiment, result) if table.rows],
        figure_files={
            f"{plot.name}.{file_format}": encode_figure(plot.figure, file_format)
            for plot in plots
            for file_format in figure_formats
        },
    )


def render_study_report(summary: StudySummary, notes: Sequence[str] = ()) -> str:
    environment = Environment(
        loader=PackageLoader("rtgp.figures", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("study.html").render(summary=summary, notes=notes, version=__version__)


def _list_warnings(result: StudyEstimate) -> Iterator[QualityWarning]:
    if count := len({each.participant for each in result.participants if each.flags}):
        flags = Counter(
            flag for _, flag in {(each.participant, flag) for each in result.participants for flag in each.flags}
        )
        listed = "; ".join(f"{flag} ({flag_count})" for flag, flag_count in sorted(flags.items()))
        detail = f"{count} of {result.participant_count}: {listed}. All are included, and the last table names them."
        yield QualityWarning(kind="flagged_participants", label="Flagged participants", detail=detail)


def _create_tables(experiment: Experiment, result: StudyEstimate) -> Iterator[Table]:
    cells = [
        (format_cell(None, None), result.participant_count, result.population, result.spread),
        *(
            (format_cell(each.group, each.condition), each.participant_count, each.estimate, each.spread)
            for each in result.groups
        ),
    ]
    yield _create_table(
        "Groups" if result.groups else "Population",
        [
            {
                "": name,
                "People": f"{count:,}",
                **_format_answer(estimate),
                "SD of thresholds": _format_interval(spread.threshold_sd),
                "Agreement": "" if result.spread.threshold_sd else _format_interval(spread.agreement),
            }
            for name, count, estimate, spread in cells
        ],
    )
    yield _create_table("Contrasts", _format_contrasts(experiment, result, result.contrasts))
    yield _create_table(
        "Ranking",
        [
            {
                "Item": each.item,
                "Utility": _format_interval(Interval(value=each.utility, low=each.utility_low, high=each.utility_high)),
                "Chance of being the best": f"{each.probability_best:.0%}",
            }
            for each in result.population.ranking
        ],
    )
    yield _create_table("Contrasts along the context", _format_contrasts(experiment, result, result.contrast_curve))
    yield _create_table(
        "Participants",
        [
            {
                "Participant": each.participant,
                "Group": each.group or "",
                "Condition": each.condition or "",
                "Trials": f"{each.own.trials_seen:,}",
                **{
                    f"{name}, {fit}": text
                    for fit, estimate in (("pooled", each.pooled), ("alone", each.own))
                    for name, text in _format_answer(estimate).items()
                    if name != "Slope"
                },
                "Flags": "; ".join(each.flags),
            }
            for each in result.participants
        ],
    )


def _create_table(title: str, rows: Sequence[dict[str, str]]) -> Table:
    """Without the columns that are empty in every row."""
    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name) for row in rows)]
    return Table(title=title, header=header, rows=[[row.get(name, "") for name in header] for row in rows])


def _format_answer(estimate: Estimate) -> dict[str, str]:
    if estimate.best:
        return {"Best": estimate.ranking[0].item if estimate.ranking else format_values(estimate.best.stimulus)}
    curve = estimate.psychometric
    intervals = {"Threshold": estimate.threshold, **({"JND": curve.jnd, "Slope": curve.slope} if curve else {})}
    return {name: _format_interval(interval) for name, interval in intervals.items()}


def _format_contrasts(
    experiment: Experiment, result: StudyEstimate, contrasts: Sequence[Contrast]
) -> list[dict[str, str]]:
    return [
        {
            "Contrast": f"{each.second} minus {each.first}",
            "Measure": format_measure(experiment, result.population, each.measure),
            "At": format_values(each.context),
            "Difference": _format_interval(each.difference),
        }
        for each in contrasts
    ]


def _format_interval(interval: Interval | Threshold | None) -> str:
    if interval is None:
        return ""
    if interval.value is None or interval.low is None or interval.high is None:
        return "none within the bounds"
    return "{} [{}, {}]".format(*format_bounds(interval.value, interval.low, interval.high))
