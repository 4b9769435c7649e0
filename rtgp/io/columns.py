"""Find columns by name, and convert their cells to typed values."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.text import (
    find_matches,
    format_list,
    is_blank,
    normalize_cell,
    parse_list,
    parse_number,
    quote_text,
    to_label,
)

_BOOLEANS = {"true": True, "false": False}


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column of that name, in any letter case."""
    matches = find_matches(normalize_cell(name), table.columns)
    if len(matches) > 1:
        raise TrialFileError(f"{quote_text(name)} could be the column {' or '.join(map(quote_text, matches))}")
    return matches[0] if matches else None


def require_column(table: pd.DataFrame, name: str, advice: Message = "", suggestions: Iterable[str] = ()) -> str:
    """Like `find_column`, but raise an error that lists the candidates."""
    if (match := find_column(table, name)) is not None:
        return match
    duplicates = [column for column in table.columns if column.startswith(f"{name} (column ")]
    if duplicates:
        raise TrialFileError(t"{format_list(map(quote_text, duplicates))} share a name, so say which is meant{advice}")
    close_matches = get_close_matches(name, list(table.columns), cutoff=0.7)
    candidates = dict.fromkeys([*close_matches, *suggestions]) or table.columns
    raise TrialFileError(
        t"no column {quote_text(name)}{advice}. Candidates: {format_list(map(quote_text, candidates), 30)}"
    )


def split_words(name: str) -> str:
    """Convert a name such as `subjectID` or `Subject_id` to lower-case words separated by spaces."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def find_columns_with_words(table: pd.DataFrame, words: str) -> list[str]:
    """The non-empty columns whose name contains a match of the pattern `words`, by descending count of values."""
    pattern = re.compile(rf"(?<![a-z])({words})(?![a-z])")
    names = [name for name in table.columns if pattern.search(split_words(name))]
    value_counts = {name: table[name].count() for name in names}
    return sorted((name for name in names if value_counts[name]), key=lambda name: -value_counts[name])


def map_distinct(column: pd.Series, convert: Callable[[Any], Any], dtype: Any = None) -> pd.Series:
    """Convert each distinct cell once, since most columns repeat a few values. An empty cell is passed as ""."""
    codes, distinct = pd.factorize(column.array if column.dtype == "category" else np.asarray(column))
    converted = pd.Series(
        [*map(convert, distinct.tolist()), *([convert("")] if (codes < 0).any() else [])], dtype=dtype
    )
    return pd.Series(converted.array.take(codes), index=column.index, name=column.name, copy=False)


def to_labels(column: pd.Series) -> pd.Series:
    return map_distinct(column, lambda cell: to_label(normalize_cell(str(cell))), "category")


def count_labels(labels: pd.Series) -> dict[str, int]:
    """Count each label, in descending order of frequency."""
    return {str(label): count for label, count in labels.value_counts().items() if count}


def to_text(column: pd.Series) -> pd.Series:
    return map_distinct(column, lambda cell: normalize_cell(str(cell)) or np.nan)


def to_identifiers(column: pd.Series) -> pd.Series:
    """Convert to integers only if that is lossless, so that 007 and 1e5 stay text."""
    is_lossless = all(re.fullmatch(r"0|[1-9][0-9]{0,14}", normalize_cell(str(name))) for name in column.unique())
    return map_distinct(column, int, np.int64) if is_lossless else to_text(column)


def to_numbers(column: pd.Series, decimal: str, normalize: Callable[[str], str] = normalize_cell) -> pd.Series:
    """Finite numbers and blanks, or an error that names the first cell that is neither."""
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
    else:
        numbers = map_distinct(column, lambda cell: _parse_number_or_infinity(normalize(str(cell)), decimal), float)
    invalid_cells = column[np.isinf(numbers)]
    if len(invalid_cells):
        cell = str(invalid_cells.iloc[0])
        advice: Message = ""
        if re.fullmatch(r"-?\d+[.,]\d+", cell.strip()):
            advice = t"; if its decimal mark is as meant, give that as {OptionName.DECIMAL}"
        elif len(parse_list(cell.strip())) > 1:
            advice = t"; for several presses, give {OptionName.PRESS} as first or last"
        raise TrialFileError(
            t"row {invalid_cells.index[0]}, column {quote_text(str(column.name))}: "
            t"{quote_text(cell)} is not a number{advice}"
        )
    return numbers


def _parse_number_or_infinity(text: str, decimal: str) -> float:
    number = parse_number(text, decimal)
    return np.inf if number is None else number


def infer_dtype(column: pd.Series, decimal: str) -> pd.Series:
    """Convert to integers, floats, booleans or text, whichever the cells hold."""
    if column.dtype.kind == "O":
        column = _parse_text_column(column, decimal)
    if column.dtype.kind == "f":
        numbers = column.to_numpy()
        if (np.abs(numbers) < 2**53).all() and (numbers == numbers.round()).all():
            return column.astype(np.int64)
    return column


def _parse_text_column(column: pd.Series, decimal: str) -> pd.Series:
    texts = (normalize_cell(str(cell)) for cell in np.asarray(column) if cell == cell and cell is not None)
    sample = list(islice((text for text in texts if not is_blank(text)), 20))
    if sample and all(text.lower() in _BOOLEANS for text in sample):
        return map_distinct(column, _parse_boolean_or_text)
    if 2 * sum(parse_number(text, decimal) is not None for text in sample) > len(sample):
        # A non-numeric cell stays text among the numbers, so that validation reports its row and not the first.
        return map_distinct(column, lambda cell: _parse_number_or_text(normalize_cell(str(cell)), decimal))
    return to_text(column) if column.notna().any() else pd.Series(np.nan, index=column.index)


def _parse_boolean_or_text(cell: object) -> bool | float | str:
    text = normalize_cell(str(cell))
    return np.nan if is_blank(text) else _BOOLEANS.get(text.lower(), text)


def _parse_number_or_text(text: str, decimal: str) -> float | str:
    number = parse_number(text, decimal)
    return text if number is None else int(number) if number.is_integer() and abs(number) < 2**53 else number
