from pathlib import Path
from typing import Annotated

from typer import Option
lazy import pandas as pd
lazy from joblib import cpu_count

from rtgp_cli._errors import print_notes
from rtgp_cli._output import prepare_output, print_and_save_table
from rtgp_cli._read_options import (
    Chance,
    ExperimentFile,
    Files,
    Jobs,
    Parameters,
    ParsedReadOptions,
    load_study,
    split_commas,
    with_read_options,
)
lazy import rtgp
lazy from rtgp.design.tables import create_trial_table
lazy from rtgp.io.identity import describe_sessions


@with_read_options
def command(
    options: ParsedReadOptions,
    files: Files,
    experiment: ExperimentFile = None,
    parameter: Parameters = None,
    chance: Chance = None,
    model: Annotated[
        list[str] | None, Option("--model", "--models", metavar="NAME,...", help="By default, all that suit the task.")
    ] = None,
    folds: Annotated[int, Option(min=2, help="Folds that each session's trials are split into.")] = 5,
    seed: Annotated[int, Option(min=0, help="Seed of the split.")] = 0,
    out: Annotated[Path | None, Option("--out", "-o", help="Also write the scores to this CSV file.")] = None,
    jobs: Jobs = None,
) -> None:
    """Score models by how well they predict held-out responses."""
    study = load_study(options, files, experiment, parameter, chance)
    if out:
        prepare_output(out, [*files, experiment])
    sessions = study.parse_sessions()
    # `rtgp.compare` fits each value of `participant` separately.
    tables = [
        create_trial_table(study.experiment, trials).assign(participant=key.label) for key, trials in sessions.items()
    ]
    table = pd.concat(tables, ignore_index=True)
    models, jobs = split_commas(model) or None, jobs or cpu_count()
    scores = rtgp.compare(study.experiment, table, models, folds=folds, seed=seed, jobs=jobs, progress=True)
    print_notes([f"Fitted {describe_sessions(sessions)}."])
    print_and_save_table(scores, out)
    best, others = scores.iloc[0], scores.iloc[1:]
    tied_models = others.model[others.log_loss_gap <= 2 * others.log_loss_gap_se]
    tie_note = f" Within two standard errors of it: {', '.join(tied_models)}." if len(tied_models) else ""
    print(f"Lower is better. {best.model} has the lowest log loss.{tie_note}")
