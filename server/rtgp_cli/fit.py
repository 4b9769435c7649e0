from collections.abc import Sequence
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from rtgp_cli._errors import CommandError, format_message, print_notes
from rtgp_cli._output import prepare_output
from rtgp_cli._read_options import (
    Chance,
    ExperimentFile,
    Files,
    Jobs,
    Parameters,
    ParsedReadOptions,
    load_study,
    with_read_options,
)
lazy from rtgp.analysis.participants import fit_sessions
lazy from rtgp.analysis.study import fit_study
lazy from rtgp.design.experiment import Experiment
lazy from rtgp.figures.study import summarize_study
lazy from rtgp.figures.summary import summarize
lazy from rtgp.io.fit_report import get_figure_directory, get_table_paths, write_fit_report
lazy from rtgp.io.identity import describe_sessions
lazy from rtgp.io.study_report import get_study_paths, write_study_report

_NON_REPORT_SUFFIXES = (".pdf", ".png", ".svg", ".csv", ".tsv", ".xlsx", ".json")


class FigureFormat(StrEnum):
    SVG = auto()
    PDF = auto()
    PNG = auto()


@with_read_options
def command(
    options: ParsedReadOptions,
    files: Files,
    experiment: ExperimentFile = None,
    parameter: Parameters = None,
    chance: Chance = None,
    model: Annotated[str | None, Option(help="A model in place of the experiment's, such as wiener.")] = None,
    along: Annotated[
        str | None, Option(metavar="PARAMETER", help="The parameter along which the response rises or falls.")
    ] = None,
    direction: Annotated[
        Literal["increasing", "decreasing"] | None, Option(help="Of the response, along the --along parameter.")
    ] = None,
    probability: Annotated[float | None, Option(help="The threshold's target, such as 0.9.")] = None,
    level: Annotated[
        float | None, Option(help="For ratings and values: find the threshold at this mean response.")
    ] = None,
    corrected: Annotated[
        bool, Option("--corrected", help="Read the threshold from the curve scaled between its asymptotes.")
    ] = False,
    figures: Annotated[
        list[FigureFormat] | None, Option(help="Also save each figure in this format. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The HTML report, or a directory for it. The tables go beside it.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Fit each session's trials; write a report and a table of estimates. Several people also get a study's report.

    rtgp's own table format needs no options. For a lab's own file, start without any: each message says what to add.
    """
    study = load_study(options, files, experiment, parameter, chance)
    sessions = study.parse_sessions()
    changes: dict[str, object] = {"intensity": along, "direction": direction, "level": level}
    if level is not None:
        changes["kind"] = "threshold"
    goal = study.experiment.goal.model_dump() | {key: value for key, value in changes.items() if value is not None}
    fitted_experiment = study.experiment.replace(model=model or study.experiment.model, goal=goal)
    _validate_target(fitted_experiment, probability, corrected)
    report_path = _get_report_path(out, study.paths)
    is_study = len({key.participant for key in sessions}) > 1
    for path in (report_path, *get_table_paths(report_path), *(get_study_paths(report_path) if is_study else ())):
        prepare_output(path, [*files, experiment])
    if figures and (figure_directory := get_figure_directory(report_path)).is_file():
        raise CommandError(f"{figure_directory} is a file, and --figures needs that directory; choose another --out")

    summarize_fit = partial(summarize, probability=probability, corrected=corrected, figure_formats=figures or ())
    fits = fit_sessions(fitted_experiment, sessions, summarize_fit, jobs)
    for fit in fits:
        print(fit.key.add_label(fit.summary.headline if fit.summary else fit.describe_error()))
        for curve in fit.summary.curves if fit.summary else []:
            print(f"  {curve}")
        for warning in fit.summary.flags if fit.summary else []:
            print(f"  {warning.label}: {warning.detail}")
    notes = [*map(format_message, study.notes)]
    if fitted_keys := [fit.key for fit in fits if fit.summary]:
        notes.append(f"Fitted {describe_sessions(fitted_keys)}.")
        print(notes[-1])
        _print_paths(write_fit_report(report_path, fitted_experiment, fits, notes))
    if fitted_keys and is_study:  # last, so that the separate results are saved whatever happens here
        try:
            pooled = fit_study(fitted_experiment, study.table, jobs=jobs, progress=True)
            summary = summarize_study(pooled, figures or (), probability=probability, corrected=corrected)
        except (ValueError, ArithmeticError, RuntimeError) as error:
            print_notes([f"The participants were fitted separately, but not as a study: {error}"])
        else:
            print(summary.headline)
            paths = write_study_report(report_path, summary, notes)
            pointer = f"The study's result, with groups and contrasts, is in {paths[0].name}."
            write_fit_report(report_path, fitted_experiment, fits, [pointer, *notes])
            _print_paths(paths)
    if failure_count := len(fits) - len(fitted_keys):
        raise CommandError(f"{failure_count} of {len(fits)} fits failed")


def _print_paths(paths: Sequence[Path]) -> None:
    print("Wrote", ", ".join(map(str, paths)))


def _validate_target(experiment: Experiment, probability: float | None, corrected: bool) -> None:
    """Reject before any fit what every fit would reject."""
    if (probability is not None or corrected) and experiment.response_type.field_name != "choice":
        raise CommandError(f"--probability and --corrected apply to choices; for task {experiment.task} give --level")
    if (probability is not None or corrected) and not experiment.has_threshold:
        raise CommandError(f"--probability and --corrected need a threshold, and the goal is {experiment.goal_kind}")
    lowest = 0 if corrected else experiment.guess_rate
    if probability is not None and not lowest < probability < 1:
        raise CommandError(f"--probability must be above {lowest:g} and below 1, got {probability:g}")


def _get_report_path(out: Path | None, trial_paths: Sequence[Path]) -> Path:
    if out and not out.is_dir() and out.suffix.lower() in _NON_REPORT_SUFFIXES:
        raise CommandError(f"--out names an .html report or a directory, not {out.name}; the CSV tables go beside it")
    name = f"{trial_paths[0].stem}.html" if len(trial_paths) == 1 else "report.html"
    return out if out and out.suffix.lower() in (".html", ".htm") else (out or Path()) / name
