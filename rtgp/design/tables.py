"""Between lists of trials and pandas tables, which have a column for each parameter (`NAME_a`, ... for options)."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from rtgp.design.column_names import find_standard_column, get_column_name, match_column
from rtgp.design.errors import FieldError, extract_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.space import ITEM, Space
from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.design.trials import UNFITTED_SOURCES, Response, Source, Trial
from rtgp.design.types import ParameterValues, Stimulus, WholeNumber

Stimuli = pd.DataFrame | Sequence[Mapping[str, Any]]

_BOOLEAN = TypeAdapter(bool)
_SOURCE: TypeAdapter[Source] = TypeAdapter(Source)
_RT_COLUMN_NAME = re.compile(r"(.*[._ ])?(rt|(response|reaction)[._ ]?time)([._ ].*)?", re.IGNORECASE)
_TARGET: TypeAdapter[int | None] = TypeAdapter(WholeNumber | None)
_RESPONSE_COLUMNS = ("rt_s", "rt_ms", "outcome", "flags", "source", "excluded")


def parse_trial_table(experiment: Experiment, table: pd.DataFrame) -> list[Trial]:
    """Validate every row. An error names the row, by its label in the table's index, and the column."""
    if not isinstance(table, pd.DataFrame):
        raise FieldError(("trials",), f"must be a pandas table, not a {type(table).__name__}; read_trials reads a file")
    if table.empty:
        return []
    answer_columns = _find_answer_columns(experiment, table)
    rt_columns = [name for name in table if _RT_COLUMN_NAME.fullmatch(str(name)) and name not in experiment.parameters]
    if rt_columns and not {"rt_s", "rt_ms"} & set(table):
        raise FieldError(
            (str(rt_columns[0]),), "response times need their unit: name this column rt_s or rt_ms, or drop it"
        )
    if "participant" in table and (count := table["participant"].nunique()) > 1:
        raise FieldError(("participant",), f"the table holds {count} people; fit each separately, or drop this column")
    stimuli = _read_stimuli(experiment.space, table, experiment.layout)
    rows = _get_filled_cells(table, answer_columns | {name: name for name in _RESPONSE_COLUMNS})
    trials = []
    for label, stimulus, row in zip(table.index, stimuli, rows, strict=True):
        try:
            trials.append(_parse_row(experiment, stimulus, row))
        except FieldError as error:
            raise _add_row_label(error, label, experiment.layout) from None
    return trials


def _find_answer_columns(experiment: Experiment, table: pd.DataFrame) -> dict[str, str]:
    """The column of each of `experiment.answer_fields` that the table has."""
    names, stimulus_columns = experiment.answer_fields, experiment.space.columns
    found = {name: column for name in names if (column := find_standard_column(table.columns, name, stimulus_columns))}
    if names[0] not in found and not {"target", "selected"} <= set(found):
        expected = get_column_name(names[0], stimulus_columns)
        raise FieldError((expected,), f"no such column; the table has {list(table.columns)}")
    return found


def _parse_row(experiment: Experiment, stimulus: Stimulus, row: dict[str, Any]) -> Trial:
    source = _validate_cell(_SOURCE, "source", row.pop("source", "imported"))
    excluded = _validate_cell(_BOOLEAN, "excluded", row.pop("excluded", False))
    stimulus = experiment.space.validate_stimulus(stimulus, bounded=not excluded and source not in UNFITTED_SOURCES)
    if row.get("outcome", "answered") != "answered":  # programs write a placeholder, such as -1, in these cells
        row = {name: cell for name, cell in row.items() if name not in ("confidence", "selected")}
    try:
        target = _validate_cell(_TARGET, "target", row.pop("target", None))
        response = Response.model_validate({**row, "flags": str(row.get("flags", "")).split()})
        return replace(response.create_trial(experiment, stimulus, source, target), excluded=excluded)
    except (ValidationError, FieldError) as error:
        if excluded:  # an invalid response is a common reason to exclude a row
            return Trial(stimulus, None, outcome="skipped", source=source, excluded=True)
        raise (extract_field_errors(error)[0] if isinstance(error, ValidationError) else error) from None


def _validate_cell(adapter: TypeAdapter[Any], column: str, value: object) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise extract_field_errors(error)[0].with_path_prefix(column) from None


def validate_stimuli(space: Space, stimuli: Stimuli) -> list[Stimulus]:
    """Stimuli from a table or a list."""
    return _validate_rows(space, stimuli, space.layout, space.validate_stimulus)


def validate_settings(space: Space, settings: Stimuli) -> list[ParameterValues]:
    """Single settings from a table or a list, whatever the experiment's layout."""
    return _validate_rows(space, settings, SINGLE, space.validate_setting)


def _validate_rows(
    space: Space, stimuli: Stimuli, layout: StimulusLayout, validate_row: Callable[[object], Stimulus]
) -> list[Stimulus]:
    if isinstance(stimuli, Mapping):
        raise FieldError(("stimuli",), "must be a list or a table, also for one stimulus")
    rows = _read_stimuli(space, stimuli, layout) if isinstance(stimuli, pd.DataFrame) else stimuli
    validated = []
    for index, row in enumerate(rows):
        try:
            validated.append(validate_row(row))
        except FieldError as error:
            if isinstance(stimuli, pd.DataFrame):
                raise _add_row_label(error, stimuli.index[index], layout) from None
            raise error.with_path_prefix("stimuli", index) from None
    return validated


def _read_stimuli(space: Space, table: pd.DataFrame, layout: StimulusLayout) -> list[Stimulus]:
    if table.columns.has_duplicates:
        raise FieldError((str(table.columns[table.columns.duplicated()][0]),), "the table has this column twice")
    slots = [_read_settings(space, table, suffix) for suffix in layout.column_suffixes]
    return [layout.join_settings(settings) for settings in zip(*slots, strict=True)]


def _read_settings(space: Space, table: pd.DataFrame, suffix: str) -> list[ParameterValues]:
    columns = {name: match_column(table.columns, name + suffix) for name in space.names}
    present = {name: column for name, column in columns.items() if column is not None}
    missing = [name + suffix for name in space.varied or [ITEM] if columns[name] is None]
    if missing and columns.get(ITEM) is None:
        raise FieldError((missing[0],), f"no such column; the table has {list(table.columns)}")
    settings = _get_filled_cells(table, present)
    for name in present:
        if labels := space.get_labels(name):
            _restore_labels(settings, name, labels)
    return settings


def _restore_labels(settings: list[ParameterValues], name: str, labels: list[str]) -> None:
    """Restore labels that a CSV reader or a spreadsheet has changed, such as 01 to 1 or true to TRUE."""
    matches = defaultdict(list)
    for label in labels:
        matches[_normalize_label(label)].append(label)
    for setting in settings:
        if name in setting:
            text = str(setting[name])
            candidates = matches[_normalize_label(text)]
            setting[name] = candidates[0] if len(candidates) == 1 else text


def _normalize_label(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.casefold()


def _get_filled_cells(table: pd.DataFrame, column_by_field: Mapping[str, str]) -> list[dict[str, Any]]:
    """Each row's cells by field, without the empty ones."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for name, column in column_by_field.items():
        if column in table:
            for row, value, filled in zip(rows, table[column].tolist(), table[column].notna().tolist(), strict=True):
                if filled:
                    row[name] = value
    return rows


def _add_row_label(error: FieldError, label: object, layout: StimulusLayout) -> FieldError:
    """The error with its row, and with a path such as `a.size` as the column `size_a`."""
    is_in_slot = len(error.path) == 2 and error.path[0] in layout.slot_names
    path = [f"{error.path[1]}_{error.path[0]}"] if is_in_slot else error.path
    return FieldError((f"row {label}", *path), error.problem)


def create_trial_table(experiment: Experiment, trials: Sequence[Trial]) -> pd.DataFrame:
    space, has_labels = experiment.space, any(isinstance(choice, str) for choice in experiment.response_type.choices)
    table = pd.DataFrame([space.layout.flatten_stimulus(trial.stimulus) for trial in trials], columns=space.columns)
    answer_name, *details = experiment.answer_fields
    answers = {
        answer_name: pd.Series([trial.choice for trial in trials], dtype=object if has_labels else None),
        **{name: pd.Series([getattr(trial, name) for trial in trials], dtype="Int64") for name in details},
    }
    return table.assign(
        **{get_column_name(name, space.columns): column for name, column in answers.items()},
        rt_s=pd.Series([trial.rt_s for trial in trials], dtype=float),
        outcome=[trial.outcome for trial in trials],
        source=[trial.source for trial in trials],
        flags=[" ".join(trial.flags) for trial in trials],
        excluded=pd.Series([trial.excluded for trial in trials], dtype=bool),
    )
