"""Read a file's response labels, outcomes and response times."""

import re
from functools import partial
from typing import NamedTuple, get_args

import pandas as pd

from rtgp.design.trials import Outcome
from rtgp.io.columns import count_labels, find_columns_with_words, map_distinct, require_column, split_words, to_numbers
from rtgp.io.errors import OptionName, TrialFileError
from rtgp.io.options import ReadLog, ReadOptions
from rtgp.io.text import format_list, normalize_cell, parse_list, quote_text, to_label

_UNITS_PER_SECOND = {"s": 1, "ms": 1000}
RT_WORDS = r"rts?|latency|(response|reaction|resp).?times?"


class TimeColumn(NamedTuple):
    name: str
    unit: str


def find_rt_column(table: pd.DataFrame, options: ReadOptions) -> TimeColumn | None:
    """The column of response times and their unit. None if the file has none, or `rt` is False."""
    if options.rt is False:
        return None
    candidates = find_columns_with_words(table, RT_WORDS)
    if options.rt:
        name = require_column(table, options.rt, suggestions=candidates)
    else:
        standard = [name for name in table.columns if split_words(name) in ("rt s", "rt ms")]
        standard = [name for name in standard if name in candidates] or standard[:1]
        if not (standard or candidates or options.rt_unit):
            return None
        if len(standard) != 1:
            raise TrialFileError(
                t"name the column of response times as {OptionName.RT} and their {OptionName.RT_UNIT}, "
                t"or fit choices alone with {OptionName.NO_RT}. "
                t"Candidates: {format_list(map(quote_text, candidates or table.columns), 30)}"
            )
        name = standard[0]
    unit_suffix = re.search(r"[_ (\[](m?s)[)\]]?$", name.lower())
    if unit_suffix and options.rt_unit not in (None, unit_suffix[1]):
        raise TrialFileError(
            t"{OptionName.RT_UNIT} is {options.rt_unit}, but the column {quote_text(name)} says {unit_suffix[1]}"
        )
    unit = unit_suffix[1] if unit_suffix else options.rt_unit
    if unit is None:
        raise TrialFileError(
            t"give the unit of {quote_text(name)} as {OptionName.RT_UNIT}: "
            t"s (as PsychoPy and BIDS write) or ms (as jsPsych does)"
        )
    return TimeColumn(name, unit)


def read_labels(column: pd.Series, options: ReadOptions) -> pd.Series:
    """Each row's response as text, or the selected item if the cell is a list of key presses."""
    return map_distinct(column, lambda cell: to_label(select_press(str(cell), options.press)), "category")


def select_press(cell: str, press: str | None) -> str:
    text = normalize_cell(cell)
    items = parse_list(text)
    if len(items) == 1 or (items and press):
        return items[-1 if press == "last" else 0]
    return text


def record_other_labels(labels: pd.Series, log: ReadLog) -> None:
    counts = count_labels(labels)
    for label, row_count in counts.items():
        log.record_dropped(f"with the response {quote_text(label)}" if label else "with no response", row_count)
    if any(len(parse_list(label)) > 1 for label in counts):
        log.notes.append(t"To use the rows with several key presses, give {OptionName.PRESS} as first or last.")


def read_outcomes(column: pd.Series) -> pd.Series | None:
    """Parse the standard `outcome` column. None if the column has another meaning, such as a reward."""
    outcomes = map_distinct(column, lambda cell: normalize_cell(str(cell)).strip().lower() or "answered")
    return outcomes if set(outcomes[column.notna()].unique()) & set(get_args(Outcome)) else None


def read_times(column: pd.Series, unit: str, decimal: str, options: ReadOptions, log: ReadLog) -> pd.Series:
    """Response times in seconds."""
    seconds = to_numbers(column, decimal, partial(select_press, press=options.press)) / _UNITS_PER_SECOND[unit]
    negative = seconds[seconds < 0]
    if len(negative) and not options.rt:
        raise TrialFileError(
            f"row {negative.index[0]}, column {quote_text(str(column.name))}: a time cannot be negative; "
            f"got {negative.iloc[0]:g} s"
        )
    if len(negative):  # PsychoPy logs a negative time for a key that was pressed before the stimulus
        log.notes.append(f"Negative response times: {len(negative):,}, the first in row {negative.index[0]}.")
    return seconds.mask(seconds < 0)
