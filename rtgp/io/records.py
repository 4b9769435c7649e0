"""Convert a session's rows to the records that an import stores. For an export, this inverts `iterate_trial_rows`."""

import json
from typing import Any

import pandas as pd

from rtgp.design.column_names import get_column_name
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.tables import parse_trial_table
from rtgp.design.trials import Trial
from rtgp.io.export import get_prediction_column

_LOG_FIELDS = ("exclusion_reason", "trials_seen", "onset_s", "proposed_at", "answered_at", "compute_s", "metadata")


def create_trial_records(experiment: Experiment, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Validate the rows, and return each trial's fields under the names that the trial log uses."""
    records = [_create_record(experiment, trial) for trial in parse_trial_table(experiment, rows)]
    if not _is_export(experiment, rows):
        return records
    stimulus_columns = experiment.space.columns
    proposed_rows = rows.assign(
        **{name: rows[column].array for name in stimulus_columns if (column := f"proposed_{name}") in rows}
    )
    for record, proposed in zip(records, parse_trial_table(experiment, proposed_rows), strict=True):
        if proposed.stimulus != record["stimulus"]:
            record |= {"stimulus": proposed.stimulus, "shown": record["stimulus"]}
    field_by_column = {get_prediction_column(experiment): "probability", **{name: name for name in _LOG_FIELDS}}
    for name, field in field_by_column.items():
        if (column := get_column_name(name, stimulus_columns)) in rows:
            for record, (row, cell) in zip(records, rows[column].items(), strict=True):
                if pd.notna(cell):
                    record[field] = _parse_json(cell, row, column) if field == "metadata" else cell
    return records


def _create_record(experiment: Experiment, trial: Trial) -> dict[str, Any]:
    record = {name: value for name, value in vars(trial).items() if value is not None and name != "choice"}
    return record | {experiment.response_type.field_name: trial.choice}


def read_session_metadata(experiment: Experiment, rows: pd.DataFrame, session_label: str) -> Any:
    """An export's session metadata. For any other file, the session's label is kept as metadata."""
    if not _is_export(experiment, rows):
        return {"session": session_label} if session_label else {}
    cells = rows[get_column_name("session_metadata", experiment.space.columns)].dropna()
    return _parse_json(cells.iloc[0], cells.index[0], str(cells.name)) if len(cells) else {}


def _is_export(experiment: Experiment, rows: pd.DataFrame) -> bool:
    return all(get_column_name(name, experiment.space.columns) in rows for name in ("session_metadata", "trials_seen"))


def _parse_json(cell: str, row: object, column: str) -> Any:
    try:
        return json.loads(cell)
    except (json.JSONDecodeError, RecursionError) as error:
        raise FieldError((f"row {row}", column), f"is not valid JSON: {error}") from None
