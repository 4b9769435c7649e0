"""Write the report and the tables of `rtgp fit`."""

import re
from collections.abc import Sequence
from pathlib import Path

from rtgp.analysis.participants import SessionFit
from rtgp.design.column_names import get_column_name
from rtgp.design.experiment import Experiment
from rtgp.figures.report import write_report
from rtgp.figures.summary import Summary
from rtgp.io.estimates import (
    RANKING_COLUMNS,
    create_curve_rows,
    create_estimate_rows,
    create_failure_row,
    create_ranking_rows,
    get_curve_columns,
    get_estimate_columns,
)
from rtgp.io.writing import write_csv


def get_table_paths(report_path: Path) -> list[Path]:
    """The paths of the estimates, the threshold curves and the rankings."""
    return [report_path.with_suffix(f".{name}.csv") for name in ("estimates", "thresholds", "ranking")]


def get_figure_directory(report_path: Path) -> Path:
    return report_path.with_suffix(".figures")


def write_fit_report(
    report_path: Path, experiment: Experiment, fits: Sequence[SessionFit[Summary]], notes: Sequence[str]
) -> list[Path]:
    """Write the HTML report and the tables beside it, and return their paths. At least one fit must have a summary."""
    estimate_rows, curve_rows, ranking_rows = [], [], []
    for fit in fits:
        if fit.summary:
            rows = create_estimate_rows(experiment, fit.summary.estimate, fit.summary.flags)
            estimate_rows += [[*fit.key, *row] for row in rows]
            curve_rows += [[*fit.key, *row] for row in create_curve_rows(experiment, fit.summary.estimate)]
            ranking_rows += [[*fit.key, *row] for row in create_ranking_rows(fit.summary.estimate)]
        else:
            estimate_rows.append([*fit.key, *create_failure_row(experiment, fit.describe_error())])
    failures = [fit.key.add_label(fit.describe_error()) for fit in fits if fit.error]
    write_report(report_path, {fit.key.label: fit.summary for fit in fits if fit.summary}, [*notes, *failures])
    key_columns = ["participant", get_column_name("session", experiment.parameters)]
    headers = (get_estimate_columns(experiment), get_curve_columns(experiment), RANKING_COLUMNS)
    tables = zip(get_table_paths(report_path), headers, (estimate_rows, curve_rows, ranking_rows), strict=True)
    paths = [report_path]
    for path, header, rows in tables:
        if rows:
            write_csv(path, [*key_columns, *header], rows)
            paths.append(path)
    if any(fit.summary and fit.summary.figure_files for fit in fits):
        paths.append(get_figure_directory(report_path))
        _write_figures(paths[-1], fits)
    return paths


def _write_figures(directory: Path, fits: Sequence[SessionFit[Summary]]) -> None:
    """With several sessions, a file's name starts with the session's number, so labels cannot collide."""
    directory.mkdir(exist_ok=True)
    for number, fit in enumerate(fits, start=1):
        label = re.sub(r"[^\w-]+", "_", fit.key.label)[:48]
        prefix = f"{number}_{label}_" if len(fits) > 1 else ""
        for name, content in fit.summary.figure_files.items() if fit.summary else ():
            (directory / f"{prefix}{name}").write_bytes(content)
