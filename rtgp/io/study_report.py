"""A study's result as tidy tables of its people, groups and contrasts, and the files that hold them and the report."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rtgp.design.column_names import get_column_name
from rtgp.design.experiment import Experiment
from rtgp.design.results import Estimate, Interval, Psychometric, Threshold
from rtgp.design.study_results import StudyEstimate
from rtgp.design.types import ParameterValues
from rtgp.figures.study import StudySummary, render_study_report
from rtgp.io.fit_report import get_figure_directory
from rtgp.io.writing import write_chunks, write_csv

Cells = dict[str, object]


class TidyTable(NamedTuple):
    header: list[str]
    rows: list[list[object]]


def create_participant_table(experiment: Experiment, estimate: StudyEstimate) -> TidyTable:
    """A row for each person, condition, category or item, and `fit`, which is "pooled" or "own"."""
    return _create_table(
        experiment,
        (
            {
                "participant": person.participant,
                "group": person.group,
                "condition": person.condition,
                "session": "; ".join(person.sessions),
                "flags": "; ".join(person.flags),
                "fit": fit,
                **cells,
            }
            for person in estimate.participants
            for fit, answer in (("pooled", person.pooled), ("own", person.own))
            for cells in _iterate_answer_cells(answer)
        ),
    )


def create_group_table(experiment: Experiment, estimate: StudyEstimate) -> TidyTable:
    """The population, whose labels are empty, and then each group in each condition."""
    parts = [(None, None, estimate.participant_count, estimate.population, estimate.spread)]
    groups = [
        (each.group, each.condition, each.participant_count, each.estimate, each.spread) for each in estimate.groups
    ]
    return _create_table(
        experiment,
        (
            {
                "group": group,
                "condition": condition,
                "participants": participant_count,
                **cells,
                # The spread of thresholds is known at the headline's context only.
                **_create_interval_cells("threshold_sd", None if answer.categories or index else spread.threshold_sd),
                **_create_interval_cells("agreement", spread.agreement),
            }
            for group, condition, participant_count, answer, spread in [*parts, *groups]
            for index, cells in enumerate([*_iterate_answer_cells(answer), *_iterate_curve_cells(answer)])
        ),
    )


def create_contrast_table(experiment: Experiment, estimate: StudyEstimate) -> TidyTable:
    """`difference` is the `measure` of `second` minus that of `first`."""
    curve = [each for each in estimate.contrast_curve if each not in estimate.contrasts]
    return _create_table(
        experiment,
        (
            {
                **contrast.model_dump(include={"factor", "first", "second", "measure"}),
                **_create_context_cells(contrast.context),
                **_create_interval_cells("difference", contrast.difference),
            }
            for contrast in [*estimate.contrasts, *curve]
        ),
    )


STUDY_TABLES: dict[str, Callable[[Experiment, StudyEstimate], TidyTable]] = {
    "participants": create_participant_table,
    "groups": create_group_table,
    "contrasts": create_contrast_table,
}


def get_study_paths(report_path: Path) -> list[Path]:
    """Beside the sessions' report: the study's report, and then each of `STUDY_TABLES`."""
    return [report_path.with_suffix(suffix) for suffix in (".study.html", *(f".{name}.csv" for name in STUDY_TABLES))]


def write_study_report(report_path: Path, summary: StudySummary, notes: Sequence[str]) -> list[Path]:
    """Write the report and the tables that have rows, and return their paths."""
    html_path, *table_paths = get_study_paths(report_path)
    write_chunks(html_path, [render_study_report(summary, notes).encode()])
    tables = (create_table(summary.experiment, summary.estimate) for create_table in STUDY_TABLES.values())
    filled = {path: table for path, table in zip(table_paths, tables, strict=True) if table.rows}
    for path, table in filled.items():
        write_csv(path, *table)
    for name, content in summary.figure_files.items():
        get_figure_directory(report_path).mkdir(exist_ok=True)
        write_chunks(get_figure_directory(report_path) / f"study_{name}", [content])
    return [html_path, *filled]


def _create_table(experiment: Experiment, rows: Iterable[Cells]) -> TidyTable:
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    labels = ("session", "group", "condition")
    header = [get_column_name(name, experiment.parameters) if name in labels else name for name in names]
    return TidyTable(header, [[row.get(name) for name in names] for row in rows])


def _iterate_answer_cells(estimate: Estimate) -> Iterator[Cells]:
    common: Cells = {"trials": estimate.trials_seen}
    if estimate.threshold:
        curves: list[tuple[Threshold, Psychometric | None]] = [
            (each.threshold, each.psychometric) for each in estimate.categories
        ]
        for threshold, psychometric in curves or [(estimate.threshold, estimate.psychometric)]:
            yield common | _create_threshold_cells(estimate, threshold, psychometric)
    elif estimate.ranking:
        yield from (common | {"rank": rank} | each.model_dump() for rank, each in enumerate(estimate.ranking, 1))
    elif best := estimate.best:
        for name, value in best.stimulus.items():
            common[f"best_{name}"] = value
            common |= dict(zip((f"best_{name}_low", f"best_{name}_high"), best.intervals.get(name, ()), strict=False))
        yield common
    else:
        yield common | {"precision": estimate.precision}


def _iterate_curve_cells(estimate: Estimate) -> Iterator[Cells]:
    listed = [estimate.threshold, *(each.threshold for each in estimate.categories)]
    for threshold in estimate.curve:
        if threshold not in listed:
            yield {"trials": estimate.trials_seen} | _create_threshold_cells(estimate, threshold, None)


def _create_threshold_cells(estimate: Estimate, threshold: Threshold, psychometric: Psychometric | None) -> Cells:
    return {
        "parameter": estimate.parameter,
        **({"probability": estimate.probability} if estimate.level is None else {"level": estimate.level}),
        **_create_context_cells(threshold.context),
        **_create_interval_cells("threshold", threshold),
        **_create_interval_cells("jnd", psychometric.jnd if psychometric else None),
        **_create_interval_cells("slope", psychometric.slope if psychometric else None),
        "note": threshold.note,
    }


def _create_context_cells(context: ParameterValues) -> Mapping[str, object]:
    return {f"at_{name}": value for name, value in context.items()}


def _create_interval_cells(name: str, interval: Interval | Threshold | None) -> Cells:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high} if interval else {}
