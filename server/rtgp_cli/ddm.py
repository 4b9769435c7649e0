from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from rtgp.io.errors import TrialFileError
from rtgp_cli._errors import CommandError, print_notes
from rtgp_cli._output import prepare_output, print_and_save_table
from rtgp_cli._read_options import Files, Jobs, ParsedReadOptions, split_commas, with_read_options
lazy from rtgp.analysis.quality_checks import check_response_times
lazy from rtgp.design.errors import FieldError
lazy from rtgp.io.condition_tables import select_condition_columns, summarize_session_conditions
lazy from rtgp.io.identity import describe_sessions, is_identity_column, split_sessions
lazy from rtgp.io.study import join_files, locate_error, read_files

_FLAGS_BY_PATH: dict[object, str] = {("timeout_s",): "--timeout-s", ("non_decision_s",): "--non-decision-s"}


@with_read_options
def command(
    options: ParsedReadOptions,
    files: Files,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN,...", help="The columns that make a condition; by default the stimulus. none for one."),
    ] = None,
    method: Annotated[Literal["likelihood", "forest"], Option(help="How to estimate.")] = "likelihood",
    non_decision_s: Annotated[float | None, Option(min=0, help="A known non-decision time.")] = None,
    timeout_s: Annotated[float | None, Option(min=0, help="The time allowed, for timeouts that do not say.")] = None,
    seed: Annotated[int, Option(min=0, help="Seed of the forest.")] = 0,
    out: Annotated[Path | None, Option("--out", "-o", help="Also write the table to this CSV file.")] = None,
    jobs: Jobs = None,
) -> None:
    """Estimate a drift-diffusion model for each session and condition."""
    by = split_commas(by)
    parameters = [name for name in by if not is_identity_column(name)]
    trial_files = read_files(files, replace(options, allows_ties=False), parameters=parameters)
    for file in trial_files:
        if (
            file.log.answer_field in ("rating", "value")
            or not file.table["choice"].dropna().isin([0, 1, "a", "b"]).all()
        ):
            raise CommandError(
                f"{file.path}: a diffusion has two answers; name their column with --choice, "
                "and their labels with --positive and --negative"
            )
    table, notes = join_files(trial_files, options)
    print_notes(notes)
    if out:
        prepare_output(out, files)
    sessions = dict(split_sessions(table))
    try:
        if table["rt_s"].isna().all():
            raise TrialFileError("a diffusion needs response times, and there are none")
        summary = summarize_session_conditions(
            sessions,
            jobs,
            by=select_condition_columns(table, by, options),
            method=method,
            seed=seed,
            non_decision_s=non_decision_s,
            timeout_s=timeout_s,
        )
    except (FieldError, TrialFileError) as error:
        if isinstance(error, FieldError) and error.path in _FLAGS_BY_PATH:
            raise CommandError(f"{_FLAGS_BY_PATH[error.path]}: {error.problem}") from None
        raise locate_error(files, error) from None
    print_notes([f"Fitted {describe_sessions(sessions)}."])
    print_and_save_table(summary, out)
    for key, rows in sessions.items():
        warnings = check_response_times(rows["rt_s"][rows["choice"].notna()].dropna().tolist())
        print_notes(key.add_label(f"{warning.label}: {warning.detail}") for warning in warnings)
