from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rtgp_cli._errors import CommandError, print_notes
from rtgp_cli._read_options import Parameters, TaskName, load_study
lazy from rtgp.io.aepsych.conversion import convert_config, is_config_file
lazy from rtgp.io.options import ReadOptions
lazy from rtgp.io.template import create_example_experiment, format_commented_toml


def command(
    file: Annotated[Path, Argument(help="The file to write.")] = Path("experiment.toml"),
    task: Annotated[TaskName | None, Option(help="What a response means; yes_no by default.")] = None,
    source: Annotated[
        Path | None,
        Option("--from", help="An AEPsych configuration to convert, or a file of trials to take the parameters from."),
    ] = None,
    parameter: Parameters = None,
) -> None:
    """Write a commented experiment file to start from."""
    if file.exists():
        raise CommandError(f"{file} exists already; name another file")
    if file.suffix.lower() != ".toml":
        raise CommandError(f"the file will be TOML, so call it {file.with_suffix('.toml')}")
    is_config = source is not None and is_config_file(source)
    if parameter and (is_config or not source):
        raise CommandError("--parameter names a column of the table given with --from")
    experiment = create_example_experiment(task or "yes_no")
    if source and is_config:
        experiment, notes = convert_config(source, task)
        print_notes(notes)
    elif source:
        study = load_study(ReadOptions(task=task, rt=False, merge="all"), [source], None, parameter)
        study.parse_sessions()  # validates the rows
        experiment = study.experiment
    file.write_text(format_commented_toml(experiment), encoding="utf-8")
    print(f"Wrote {file}. Edit it, then give it to `rtgp create` or the dashboard, or to `rtgp fit`.")
