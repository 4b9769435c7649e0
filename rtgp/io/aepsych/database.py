"""Read the trials in an AEPsych database as a table of cells."""

import json
import math
import re
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from rtgp.design.column_names import get_column_name
from rtgp.design.experiment import MAX_SCALE_LEVELS
from rtgp.design.response_types import Answer
from rtgp.io.aepsych.config import OUTCOME_TYPE_BY_FIELD, Config
from rtgp.io.aepsych.pickles import decode_plain_pickle
from rtgp.io.cells import CellOptions, Cells, check_width
from rtgp.io.errors import TrialFileError
from rtgp.io.text import format_list, parse_number, quote_text

type Row = dict[str, Any]

_TABLES = ("master", "replay_data", "config_data", "raw_data", "param_data", "outcome_data")
_BOUND_TOLERANCE = 1e-6  # fraction of the larger bound; AEPsych may have rounded to single precision


@dataclass
class _StoredTrial:
    row: Row
    """Of `raw_data`, or of `replay_data` in a database that predates that table."""
    tell: Row
    """The request's row of `replay_data`. Empty if there is none."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """Each parameter's value for each stimulus. AEPsych splits a text value into its characters."""
    outcomes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Design:
    parameters: dict[str, dict[str, Any]]
    stimulus_count: int
    outcome_types: Sequence[str] = ()
    """Empty if the database does not say."""


class _InvalidTrialError(Exception):
    """Its text completes "Left out: 3 ..."."""


def read_database(path: Path, options: CellOptions) -> Cells:
    """Rows are numbered by `raw_data.unique_id`. Invalid and misfiled trials are counted and omitted."""
    tables = _load_tables(path)
    masters = {row["unique_id"]: row for row in tables["master"]}
    setups = _select_requests(tables, "setup")
    setups_by_master = {row["master_table_id"]: row for row in setups}
    true_master_ids = _find_true_master_ids(tables["config_data"], setups)
    trials_by_master = defaultdict(list)
    for trial in _collect_trials(tables):
        trials_by_master[trial.row["master_table_id"]].append(trial)

    records, parameters, dropped_counts = {}, dict[str, None](), Counter[str]()
    for stored_id, trials in trials_by_master.items():
        master_id = true_master_ids.get(stored_id, stored_id)
        master = masters.get(master_id, {})
        filed_under, participant = (str(masters.get(each, {}).get("participant_id")) for each in (stored_id, master_id))
        if filed_under != participant:
            reason = (
                f"filed under {quote_text(filed_under)} after a failed setup, but sent for {quote_text(participant)}"
            )
            dropped_counts[reason] += len(trials)
            continue
        design = _parse_design(setups_by_master.get(master_id, {})) or _infer_design(trials)
        identity = {
            "participant": master.get("participant_id"),
            get_column_name("session", design.parameters): master_id,
        }
        metadata = {"experiment_name": master.get("experiment_name")} | _extract_scalars(master.get("extra_metadata"))
        for trial in trials:
            try:
                stimulus, answer = _parse_stimulus(trial, design), _parse_answer(trial, design, options)
            except _InvalidTrialError as error:
                dropped_counts[str(error)] += 1
                continue
            parameters |= dict.fromkeys(stimulus)
            record = identity | stimulus | answer | {"timestamp": trial.row["timestamp"]}
            extra_data = (
                metadata
                | _extract_scalars(trial.tell.get("extra_info"))
                | _extract_scalars(trial.row.get("extra_data"))
            )
            records[trial.row["unique_id"]] = {
                name: None if value is None else str(value) for name, value in (record | extra_data | record).items()
            }
    if not records:
        reasons = format_list(f"{count:,} {reason}" for reason, count in dropped_counts.items())
        raise TrialFileError(f"this AEPsych database has no usable trials. Left out: {reasons or 'none'}")
    check_width(len(set().union(*records.values())))
    table = pd.DataFrame(list(records.values()), index=list(records), dtype=object).sort_index()
    return Cells(table, ".", pd.Series(1, index=table.index), dropped_counts, parameters=list(parameters))


def _load_tables(path: Path) -> dict[str, list[Row]]:
    """Older databases lack some tables and columns."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not names >= {"master", "replay_data"}:
                advice = "use `rtgp export --database`" if "alembic_version" in names else "export its trials as CSV"
                raise TrialFileError(f"this is a SQLite database, but not one of AEPsych; {advice}")
            query = "SELECT * FROM {} ORDER BY unique_id"
            return {
                name: list(map(dict, connection.execute(query.format(name)))) if name in names else []
                for name in _TABLES
            }
    except sqlite3.Error as error:
        raise TrialFileError(f"cannot read this SQLite database: {error}") from None


def _select_requests(tables: dict[str, list[Row]], message_type: str) -> list[Row]:
    return sorted((row for row in tables["replay_data"] if row["message_type"] == message_type), key=_get_timestamp)


def _get_timestamp(row: Row) -> str:
    return str(row["timestamp"])


def _find_preceding_request(requests: list[Row], row: Row) -> Row:
    index = bisect_right(requests, _get_timestamp(row), key=_get_timestamp)
    return requests[index - 1] if index else {}


def _decode_message(request: Row) -> Row:
    contents = decode_plain_pickle(request.get("message_contents"))
    message = contents.get("message") if isinstance(contents, dict) else None
    return message if isinstance(message, dict) else {}


def _find_true_master_ids(configs: list[Row], setups: list[Row]) -> dict[int, int]:
    """After a failed setup, a server files configurations and trials under an earlier `master` row than their own.

    The setup request is filed correctly, just before its configuration.
    """
    return {
        row["master_table_id"]: max(
            row["master_table_id"], _find_preceding_request(setups, row).get("master_table_id") or 0
        )
        for row in configs
    }


def _collect_trials(tables: dict[str, list[Row]]) -> Iterator[_StoredTrial]:
    tells = _select_requests(tables, "tell")
    trials = {row["unique_id"]: _StoredTrial(row, _find_preceding_request(tells, row)) for row in tables["raw_data"]}
    for row in tables["param_data"]:
        if trial := trials.get(row["iteration_id"]):
            name = re.sub(r"_stimuli\d+$", "", str(row["param_name"]))
            trial.values.setdefault(name, []).append(str(row["param_value"]))
    for row in tables["outcome_data"]:
        if trial := trials.get(row["iteration_id"]):
            trial.outcomes[row["outcome_name"]] = row["outcome_value"]
    yield from trials.values()
    master_ids = {row["master_table_id"] for row in tables["raw_data"]}
    for tell in (row for row in tells if row["master_table_id"] not in master_ids):
        message = _decode_message(tell)
        stimulus = message["config"] if isinstance(message.get("config"), dict) else {}
        values = {str(name): str(value).strip("[]").split(", ") for name, value in stimulus.items()}
        extra_data = {key: value for key, value in message.items() if key not in ("outcome", "model_data")}
        row = tell | {"model_data": message.get("model_data", True), "extra_data": extra_data}
        row["unique_id"] += max(trials, default=0)
        yield _StoredTrial(row, tell, values, {"outcome": message.get("outcome")})


def _parse_design(setup: Row) -> _Design | None:
    """None if there is no valid setup request, as for a server that was started from a configuration file."""
    message = _decode_message(setup)
    if isinstance(source := message.get("config_str") or message.get("config_dict"), str | dict):
        with suppress(TrialFileError):
            config = Config(source)
            stimulus_count, outcome_types = config.get_trial_kind()
            return _Design(config.get_parameters(), stimulus_count, outcome_types)
    return None


def _infer_design(trials: list[_StoredTrial]) -> _Design:
    """The numeric parameters and the number of stimuli that most trials have."""
    lengths = dict(
        mode(
            tuple((name, len(values)) for name, values in trial.values.items() if None not in map(parse_number, values))
            for trial in trials
        )
    )
    return _Design({name: {} for name in lengths}, 2 if 2 in lengths.values() else 1)


def _parse_stimulus(trial: _StoredTrial, design: _Design) -> Row:
    if not trial.row.get("model_data", True):
        raise _InvalidTrialError("sent with model_data false")
    suffixes = ("_a", "_b") if design.stimulus_count == 2 else ("",)
    stimulus: Row = {}
    for name, definition in design.parameters.items():
        values = trial.values.get(name, [])
        if "fixed" in definition:
            values = [definition["fixed"]] * len(suffixes)
        elif "categories" in definition:
            values = values if len(suffixes) == 2 else ["".join(values)]
        else:
            _validate_numbers(name, values, definition)
        if len(values) != len(suffixes):
            raise _InvalidTrialError(f"with a missing or extra value of {quote_text(name)}")
        stimulus |= {name + suffix: value for suffix, value in zip(suffixes, values, strict=True)}
    return stimulus


def _validate_numbers(name: str, values: list[str], definition: Row) -> None:
    low, high = definition.get("low", -math.inf), definition.get("high", math.inf)
    tolerance = _BOUND_TOLERANCE * max(abs(low), abs(high))
    for number in map(parse_number, values):
        if number is None or math.isnan(number):
            raise _InvalidTrialError(f"in which {quote_text(name)} is not a number")
        if not low - tolerance <= number <= high + tolerance:
            raise _InvalidTrialError(f"in which {quote_text(name)} is outside its bounds")


def _parse_answer(trial: _StoredTrial, design: _Design, options: CellOptions) -> Row:
    """The first of `options.answer_columns` selects one of several outcomes."""
    name = options.answer_columns[0]
    if len(trial.outcomes) > 1 and name not in trial.outcomes:
        outcome_names = format_list(map(str, trial.outcomes))
        raise _InvalidTrialError(f"with several outcomes ({outcome_names}); name one as the choice, rating or value")
    fields = [field for field, outcome_type in OUTCOME_TYPE_BY_FIELD.items() if outcome_type in design.outcome_types]
    field = fields[0] if fields and options.answer_field not in fields else options.answer_field
    outcome = trial.outcomes.get(name, next(iter(trial.outcomes.values()), None))
    # AEPsych stores the text "1" as a number, and then refuses it.
    is_number = isinstance(outcome, int | float) and not isinstance(_decode_message(trial.tell).get("outcome"), str)
    answer = _convert_outcome(outcome if is_number else math.nan, field, design.stimulus_count)
    return {name if name in trial.outcomes else get_column_name(field, design.parameters): answer}


def _convert_outcome(outcome: Any, field: str, stimulus_count: int) -> Answer:
    """Ordinal outcomes count from 0. In a pair, outcome 0 means that the first stimulus won."""
    if field == "value":
        if not math.isfinite(outcome):
            raise _InvalidTrialError("whose outcome is not a number")
        return float(outcome)
    if field == "rating":
        if outcome not in range(MAX_SCALE_LEVELS):
            raise _InvalidTrialError(f"whose outcome is not a whole number from 0 to {MAX_SCALE_LEVELS - 1}")
        return int(outcome) + 1
    if outcome not in (0, 1):
        raise _InvalidTrialError("whose outcome is not the number 0 or 1")
    return "ab"[int(outcome)] if stimulus_count == 2 else int(outcome)


def _extract_scalars(cell: object) -> Row:
    """The scalar entries of a dictionary that is stored as JSON, as a pickle, or as a pickle of JSON."""
    value = cell if isinstance(cell, str | dict) else decode_plain_pickle(cell)
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    entries = value.items() if isinstance(value, dict) else ()
    return {str(key): entry for key, entry in entries if not isinstance(entry, dict | list)}
