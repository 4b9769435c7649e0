"""Read a file of trials, in rtgp's own table format or as PsychoPy, jsPsych or a BIDS tool saved it."""

import codecs
import logging
import re
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rtgp.design.column_names import PREFIX, get_column_name
from rtgp.design.experiment import Experiment, TaskKind
from rtgp.design.response_types import OPTION_NAMES
from rtgp.design.trials import Source, TimingFlag
from rtgp.io import responses
from rtgp.io.answers import AnswerColumn, find_answer_column, find_target_column, list_answer_columns, read_answers
from rtgp.io.cells import CellOptions, Cells
from rtgp.io.columns import (
    count_labels,
    find_column,
    infer_dtype,
    require_column,
    to_identifiers,
    to_labels,
    to_text,
)
from rtgp.io.counts import expand_counts
from rtgp.io.errors import OptionName, TrialFileError, render_message
from rtgp.io.export import TEXT_COLUMNS, find_exported_parameters
from rtgp.io.formats import read_cells
from rtgp.io.identity import DESIGN_COLUMNS, fill_identifiers, identify_rows, is_identity_candidate
from rtgp.io.options import Labels, MergeLevel, ReadLog, ReadOptions, parse_labels
from rtgp.io.text import find_matches, format_list, quote_text

logger = logging.getLogger(__name__)

_SLOT_SUFFIXES = ("", *(f"_{name}" for name in OPTION_NAMES))
_IDENTIFIER_COLUMNS = ("session_id", *(f"item{suffix}" for suffix in _SLOT_SUFFIXES))
_ALLOWED_WORDS = {"source": get_args(Source), "flags": get_args(TimingFlag)}
_STANDARD_COLUMNS = (*_IDENTIFIER_COLUMNS, *_ALLOWED_WORDS, *DESIGN_COLUMNS, "excluded")
_SUMMARY_ROW = re.compile(r"((grand |sub)?totals?|sum|mean|average|median):?", re.IGNORECASE)


def read_trials(
    path: str | PathLike[str],
    *,
    choice: str | None = None,
    rating: str | None = None,
    value: str | None = None,
    selected: str | None = None,
    target: str | None = None,
    confidence: str | None = None,
    labels: Labels = None,
    rt: str | Literal[False] | None = None,
    rt_unit: Literal["s", "ms"] | None = None,
    positive: Labels = None,
    negative: Labels = None,
    timeout: Labels = None,
    where: Mapping[str, Labels] | None = None,
    columns: Mapping[str, str] | None = None,
    task: TaskKind | None = None,
    press: Literal["first", "last"] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    total: str | None = None,
    merge: MergeLevel | None = None,
) -> pd.DataFrame:
    """Read a text table, workbook, JSON file or AEPsych database as its answers, `rt_s` and its other columns.

        read_trials("p01.csv", choice="resp.keys", rt="resp.rt", rt_unit="s", positive=["f"], negative=["j"])

    The table has `participant` and `session` if the file identifies them. Rows that are not responses are dropped,
    logged, and counted by label in the table's `attrs`. A malformed or ambiguous file raises `TrialFileError`, a
    `ValueError`.

    Args:
        choice: The column of responses. A file without a header has the columns "1", "2" and so on.
        rating: In place of `choice`, a column of ratings.
        value: In place of `choice`, a column of continuous responses.
        selected: In place of `choice`, the column of the position that was selected in a forced choice.
        target: The column of the correct position.
        confidence: The column of confidence ratings.
        labels: One label for each rating from 1, position from 0, or option from a. A pair's third label is a tie.
        rt: The column of response times, or their key in AEPsych's extra data, or False to ignore them.
        rt_unit: Their unit, unless the column's name ends in it. It is never inferred from the values.
        positive: The labels that mean 1 (yes, or correct), or side a of a pair. Labels match as text.
        negative: The labels that mean 0, or side b.
        timeout: The labels that mean a timeout. Such rows are kept, with the `outcome` timeout.
        where: Keep only the rows with this label, or one of these, in each of these columns. "" is an empty cell.
        columns: New names for columns, as `{"participant": "Pseudonym", "angle_a": "left_angle"}`.
        task: The experiment's task, where the file leaves it open. "pair" makes the choices "a" and "b".
        press: Which key counts in a cell that lists several.
        decimal: The decimal mark, for a file in which it is ambiguous.
        encoding: The file's text encoding.
        total: The column of trial counts, if `choice` holds the number or proportion of positive responses.
        merge: Treat all "participants", each participant's "sessions", or "all" rows as one.
    """
    options = ReadOptions(
        *(choice, rating, value, selected, target, confidence, labels),
        *(rt, rt_unit, positive, negative, timeout, where or {}, columns or {}),
        *(task, press, decimal, encoding, total, merge),
    )
    table, log = read_file(Path(path), options)
    summary = render_message(log.format_summary())
    logger.log(logging.WARNING if log.dropped_counts or log.notes else logging.INFO, "%s: %s", path, summary)
    table = table.reset_index(drop=True)
    table.attrs = {"rows": log.row_count, "used": log.used_count, "left_out": log.dropped_counts, "summary": summary}
    return table


def read_file(
    path: Path, options: ReadOptions, experiment: Experiment | None = None, parameters: Collection[str] = ()
) -> tuple[pd.DataFrame, ReadLog]:
    """Return the trials, indexed by their row numbers in the file.

    The categories of `experiment`, such as 01, stay text. Columns named in `parameters` never identify a session.
    """
    categorical = [name for name in experiment.parameters if experiment.space.get_labels(name)] if experiment else []
    text_columns = [name + suffix for name in categorical for suffix in _SLOT_SUFFIXES]
    text_columns += [f"proposed_{name}" for name in (*text_columns, *_IDENTIFIER_COLUMNS)]
    text_columns += [get_column_name(name, parameters) for name in TEXT_COLUMNS]
    stimulus_columns = experiment.space.columns if experiment else parameters
    answer_columns = [column.name for column in list_answer_columns(options, stimulus_columns)]
    unparsed = [*options.where, *options.columns.values(), *_IDENTIFIER_COLUMNS, *text_columns]
    if options.has_labels or options.labels is not None or options.timeout is not None:
        unparsed += answer_columns

    def is_text_column(name: str) -> bool:
        return bool(find_matches(name, unparsed)) or is_identity_candidate(name)

    try:
        answer_field, encoding = options.list_answer_fields()[0], _resolve_encoding(options.encoding)
        cells = read_cells(path, CellOptions(answer_columns, answer_field, is_text_column, options.decimal, encoding))
        return _parse_cells(path, cells, options, text_columns, parameters)
    except TrialFileError as error:
        raise error.with_prefix(path) from None


def _resolve_encoding(encoding: str) -> str:
    """Map UTF-8 to the codec that also skips a byte order mark."""
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise TrialFileError(t"{quote_text(encoding)} is no known {OptionName.ENCODING}") from None


def _parse_cells(
    path: Path, cells: Cells, options: ReadOptions, text_columns: list[str], parameters: Collection[str]
) -> tuple[pd.DataFrame, ReadLog]:
    declared = cells.parameters or find_exported_parameters(cells.table.columns)
    parameters = [*parameters, *declared]
    answer_column = find_answer_column(cells.table, options, parameters)
    rt_column = None if options.total else responses.find_rt_column(cells.table, options)
    labels = responses.read_labels(cells.table[answer_column.name], options)
    all_rows = _drop_empty_rows(cells.table, labels)
    if all_rows.empty:
        raise TrialFileError("there is a header but no trials")
    log = ReadLog(len(all_rows) + sum(cells.dropped_counts.values()), notes=[*cells.notes], parameters=declared)
    log.answer_field = answer_column.field
    for reason, row_count in cells.dropped_counts.items():
        log.record_dropped(reason, row_count)
    table = all_rows = fill_identifiers(_drop_summary_rows(all_rows, cells.parts, log), cells.parts, options)
    for name, expected in options.where.items():
        table = _filter_rows(table, name, expected, log)

    if options.total:
        total_column = require_column(table, options.total, t", which {OptionName.TOTAL} names")
        is_positive = expand_counts(table[answer_column.name], table[total_column], cells.decimal)
        choices = is_positive.map({True: "a", False: "b"}) if options.task == "pair" else is_positive.astype(np.int64)
        parsed = pd.DataFrame({"choice": choices, "rt_s": np.nan})
        table = table.drop(columns=list({answer_column.name, total_column}))
        consumed: list[str] = []
        log.notes.append(f"The counts make {len(parsed):,} trials.")
    else:
        labels = labels.loc[table.index]
        parsed, consumed = _parse_responses(table, answer_column, labels, rt_column, cells.decimal, options, log)
        parsed = parsed.rename(columns=lambda name: _get_output_name(name, consumed, parameters))
        table = table.loc[parsed.index]

    identity, notes = identify_rows(path, all_rows, table.index, cells.parts, options, parameters)
    log.notes += notes
    session_column = get_column_name("session", parameters)
    table = _rename_columns(table, options, consumed, list(parsed.columns), parameters)
    identifiers = dict(identity.rename(columns={"session": session_column}).items())
    columns = {
        name: identifiers[name] if name in identifiers else _convert_column(table[name], cells.decimal, text_columns)
        for name in table.columns
        if name in identifiers or name not in ("participant", session_column)
    }
    trials = pd.DataFrame(columns | identifiers, index=table.index, copy=False)
    if options.total:
        trials = trials.loc[parsed.index]
    return trials.assign(**{str(name): column.array for name, column in parsed.items()}), log


def _parse_responses(
    table: pd.DataFrame,
    answer_column: AnswerColumn,
    labels: pd.Series,
    rt_column: responses.TimeColumn | None,
    decimal: str,
    options: ReadOptions,
    log: ReadLog,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the answers, `rt_s` and `outcome` of the rows that are trials, and the columns that they came from."""
    consumed = [
        answer_column.name,
        *([find_target_column(table, options)] if answer_column.field == "selected" else []),
    ]
    outcome_column = find_column(table, "outcome")
    outcomes = responses.read_outcomes(table[outcome_column]) if outcome_column else None
    parsed, is_answer, is_timeout = read_answers(table, answer_column, labels, decimal, options, outcomes is not None)
    is_trial = is_answer | is_timeout
    if outcomes is not None:
        is_trial |= outcomes.isin(["timeout", "skipped"])
        consumed.append(str(outcome_column))
    if not is_trial.all():
        responses.record_other_labels(labels[~is_trial], log)
        table, parsed = table[is_trial], parsed[is_trial]
        is_answer, is_timeout = is_answer[is_trial], is_timeout[is_trial]

    whole_numbers = [name for name in parsed if name != "value" and parsed[name].dtype.kind == "f"]
    parsed = parsed.assign(**{str(name): infer_dtype(parsed[name], decimal) for name in whole_numbers}, rt_s=np.nan)
    if rt_column:
        # The time of a labelled timeout is a placeholder, such as 0.
        times = table[rt_column.name][~is_timeout]
        parsed["rt_s"] = responses.read_times(times, rt_column.unit, decimal, options, log).reindex(table.index)
        consumed.append(rt_column.name)
        if untimed_count := (parsed["rt_s"].isna() & is_answer).sum():
            log.notes.append(f"Answers with no response time, which are fitted without one: {untimed_count:,}.")
    elif options.rt is None:
        log.notes.append("There is no column of response times, so the answers are fitted without them.")
    if outcomes is not None or is_timeout.any():
        stated = pd.Series("answered", index=table.index) if outcomes is None else outcomes[is_trial]
        parsed["outcome"] = stated.mask(is_timeout, "timeout")
    return parsed, consumed


def _drop_empty_rows(table: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    empty_rows = table[labels.isin(["", " "])]
    for name in table.columns:
        if empty_rows.empty:
            return table
        empty_rows = empty_rows[to_labels(empty_rows[name]).isin(["", " "])]
    return table.drop(index=empty_rows.index)


def _drop_summary_rows(table: pd.DataFrame, parts: pd.Series, log: ReadLog) -> pd.DataFrame:
    """Drop each sheet's final row of totals, which could be parsed as a trial."""
    parts = parts.reindex(table.index)
    last_rows = table[~parts.duplicated(keep="last")].drop(columns=[*TEXT_COLUMNS], errors="ignore")
    labels_by_row = {
        row: cell
        for name, column in last_rows.items()
        for row, cell in column.items()
        if isinstance(cell, str) and _SUMMARY_ROW.fullmatch(cell.strip())
        if (table[name][parts == parts.at[row]] == cell).sum() == 1
    }
    for label in labels_by_row.values():
        log.record_dropped(f"marked {quote_text(label)}", 1)
    return table.drop(index=list(labels_by_row)) if labels_by_row else table


def _filter_rows(table: pd.DataFrame, name: str, expected: Labels, log: ReadLog) -> pd.DataFrame:
    labels = to_labels(table[require_column(table, name, t", which {OptionName.WHERE} names")])
    allowed = parse_labels([None] if expected is None else expected)
    present = labels.unique().tolist()
    is_match = labels.isin([match for label in allowed for match in find_matches(label, present)])
    condition = " or ".join(quote_text(label) if label else "empty" for label in allowed)
    if not is_match.any():
        raise TrialFileError(
            f"{quote_text(name)} is {condition} in no row. It holds {format_list(map(quote_text, present))}"
        )
    dropped_counts = count_labels(labels[~is_match])
    dropped_labels = format_list((quote_text(label) if label else "empty" for label in dropped_counts), 5)
    log.record_dropped(
        f"where {quote_text(name)} is not {condition} (but {dropped_labels})", sum(dropped_counts.values())
    )
    return table[is_match]


def _get_output_name(field: str, consumed: list[str], parameters: Collection[str]) -> str:
    """A field keeps the prefix that the file gave it, since the plain name is then a parameter's."""
    return PREFIX + field if PREFIX + field in consumed else get_column_name(field, parameters)


def _rename_columns(
    table: pd.DataFrame, options: ReadOptions, consumed: list[str], parsed_names: list[str], parameters: Collection[str]
) -> pd.DataFrame:
    """Apply `options.columns`. A column with a standard name but another meaning becomes NAME_in_file."""
    session_column = get_column_name("session", parameters)
    renames = {
        new if new in options.columns and new != "session" else get_column_name(new, parameters): old
        for new, old in options.column_by_new_name.items()
    }
    standard = [name for name in (*_STANDARD_COLUMNS, "participant", session_column) if name not in renames]
    new_names = {found: name for name in standard if (found := find_column(table, name))}
    new_names |= {
        require_column(table, old, t", which {OptionName.COLUMNS} names"): new for new, old in renames.items()
    }
    reserved = (*parsed_names, "rt_ms", "outcome")
    columns = {}
    for old in table.columns:
        name = new_names.get(old, old)
        if name.lower() in reserved and old in consumed:
            continue
        is_shadowed = name.lower() in reserved or (old not in new_names and find_matches(name, renames))
        columns[f"{name}_in_file" if is_shadowed or _has_other_meaning(name, table[old]) else name] = table[old]
    return pd.DataFrame(columns, index=table.index, copy=False)


def _convert_column(column: pd.Series, decimal: str, text_columns: list[str]) -> pd.Series:
    if column.name in _IDENTIFIER_COLUMNS:
        return to_identifiers(column)
    return to_text(column) if find_matches(str(column.name), text_columns) else infer_dtype(column, decimal)


def _has_other_meaning(name: str, column: pd.Series) -> bool:
    if name not in _ALLOWED_WORDS:
        return False
    words = {word for cell in column.dropna().unique() for word in str(cell).lower().split()}
    return bool(words) and words.isdisjoint(_ALLOWED_WORDS[name])
