"""The options of the commands that read trial files."""

import glob
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from rtgp_cli._errors import CommandError, print_notes
from rtgp_server.workers.process import limit_to_one_thread
lazy from rtgp.design.experiment import Experiment
lazy from rtgp.io.options import ReadOptions
lazy from rtgp.io.study import Study, read_study


def _expand_patterns(paths: list[Path]) -> list[Path]:
    """Windows shells pass a pattern such as data/*.csv unexpanded. Excel's lock files, ~$NAME, are not matched."""
    expanded = []
    for path in paths:
        if path.exists() or not re.search(r"[*?]", str(path)):
            expanded.append(path)
            continue
        pattern = str(path.expanduser()).replace("[", "[[]")  # Windows has no character classes
        matches = sorted(match for match in map(Path, glob.glob(pattern)) if not match.name.startswith("~$"))  # noqa: PTH207
        if not matches:
            raise CommandError(f"no file matches {path}")
        expanded += matches
    return expanded


TaskName = Literal["yes_no", "forced_choice", "pair", "best_of", "rating", "continuous"]
Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        callback=_expand_patterns,
        help="Text tables, workbooks, JSON or AEPsych databases.",
        show_default=False,
    ),
]
ExperimentFile = Annotated[
    Path | None, Option("--experiment", "-e", help="The experiment file. Without one, bounds come from the data.")
]
Parameters = Annotated[
    list[str] | None,
    Option(
        "--parameter", "-p", metavar="COLUMN", help="A stimulus column, if there is no experiment file. Repeatable."
    ),
]
Chance = Annotated[
    float | None, Option(help="Of a correct guess in forced choice, if there is no experiment file; 0.5 by default.")
]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Fits that run at once; by default one a core.")]
type ParsedReadOptions = ReadOptions
"""For signatures that Typer reads. `ReadOptions` itself would load numpy for --help, and before its threads are set."""


def _create_column_option(contents: str) -> Any:
    return Option(metavar="COLUMN", help=f"The column of {contents}.")


def _create_labels_option(meaning: str) -> Any:
    return Option(metavar="LABEL,...", help=f"The responses that mean {meaning}.")


def _parse_read_options(
    choice: Annotated[str | None, _create_column_option("responses")] = None,
    rating: Annotated[str | None, _create_column_option("ratings, in place of --choice")] = None,
    value: Annotated[str | None, _create_column_option("continuous responses, in place of --choice")] = None,
    selected: Annotated[str | None, _create_column_option("selected positions, in place of --choice")] = None,
    target: Annotated[str | None, _create_column_option("correct positions")] = None,
    confidence: Annotated[str | None, _create_column_option("confidence ratings")] = None,
    labels: Annotated[
        list[str] | None, _create_labels_option("each rating, position or option, in order; for pairs a, b and a tie")
    ] = None,
    positive: Annotated[list[str] | None, _create_labels_option("1 (yes, or correct), or side a of a pair")] = None,
    negative: Annotated[list[str] | None, _create_labels_option("0, or side b")] = None,
    timeout: Annotated[list[str] | None, _create_labels_option("that time ran out")] = None,
    rt: Annotated[str | None, _create_column_option("response times")] = None,
    rt_unit: Annotated[Literal["s", "ms"] | None, Option(help="Their unit, which is never guessed.")] = None,
    no_rt: Annotated[bool, Option("--no-rt", help="Use the choices alone.")] = False,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=LABEL,...", help="Keep only these rows. Repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NEW=OLD", help="Rename a column, as in participant=Pseudonym. Repeatable.")
    ] = None,
    task: Annotated[TaskName | None, Option(help="What a response means.")] = None,
    press: Annotated[Literal["first", "last"] | None, Option(help="Which of several key presses counts.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark, if it is ambiguous in a file.")] = None,
    encoding: Annotated[str, Option(help="The files' text encoding.")] = "utf-8",
    total: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of trial counts, if --choice holds counts or proportions."),
    ] = None,
    merge: Annotated[
        Literal["participants", "sessions", "all"] | None,
        Option(help="Treat these as one. By default they are separate."),
    ] = None,
) -> ParsedReadOptions:
    if no_rt and (rt or rt_unit):
        raise CommandError("--no-rt cannot be combined with --rt or --rt-unit")
    conditions: dict[str, list[str]] = {}
    for name, allowed in _parse_assignments(where, "--where COLUMN=LABEL"):
        conditions.setdefault(name, []).extend(split_commas([allowed]))
    return ReadOptions(
        choice=choice,
        rating=rating,
        value=value,
        selected=selected,
        target=target,
        confidence=confidence,
        labels=split_commas(labels) or None,
        rt=False if no_rt else rt,
        rt_unit=rt_unit,
        positive=split_commas(positive) or None,
        negative=split_commas(negative) or None,
        timeout=split_commas(timeout) or None,
        where=conditions,
        columns=dict(_parse_assignments(column, "--column NEW=OLD")),
        task=task,
        press=press,
        decimal=decimal,
        encoding=encoding,
        total=total,
        merge=merge,
    )


def split_commas(values: Iterable[str] | None) -> list[str]:
    """Flatten an option that may be repeated or comma-separated. A single comma is the label of the comma key."""
    return [part for value in values or () for part in ([value] if value == "," else value.split(","))]


def _parse_assignments(values: list[str] | None, syntax: str) -> Iterable[tuple[str, str]]:
    for value in values or ():
        name, equals_sign, assigned = value.partition("=")
        if not (name and equals_sign):
            raise CommandError(f"write {syntax}, not {value!r}")
        yield name, assigned


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the first parameter of `command` with the options of `_parse_read_options`, whose result it receives."""
    shared_parameters = inspect.signature(_parse_read_options).parameters
    command_parameters = list(inspect.signature(command).parameters.values())[1:]

    def run_command(**arguments: Any) -> None:
        limit_to_one_thread()
        command(_parse_read_options(**{name: arguments.pop(name) for name in shared_parameters}), **arguments)

    parameters = [*command_parameters, *shared_parameters.values()]
    run_command.__doc__ = command.__doc__
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def load_study(
    options: ReadOptions,
    files: list[Path],
    experiment_path: Path | None,
    parameters: list[str] | None,
    chance: float | None = None,
) -> Study:
    """Read the files and print the notes on them. A TOML file among `files` is the experiment."""
    trial_paths = [path for path in files if path.suffix.lower() != ".toml"]
    experiment_paths = [path for path in (*files, experiment_path) if path and path not in trial_paths]
    if len(experiment_paths) > 1 or not trial_paths:
        raise CommandError(
            "give at least one file of trials, and at most one experiment file; "
            f"got {len(trial_paths)} and {len(experiment_paths)}"
        )
    experiment = Experiment.from_file(experiment_paths[0]) if experiment_paths else None
    study = read_study(trial_paths, options, experiment, split_commas(parameters), chance)
    print_notes(study.notes)
    return study
