"""Find the header, the numeric columns and the decimal mark in the first rows of a table."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rtgp.io.errors import TrialFileError
from rtgp.io.text import is_blank, normalize_cell, parse_number

SAMPLE_ROWS = 100
type Rows = list[list[str]]


class Header(NamedTuple):
    names: list[str]
    data_start: int
    """The index of the first row below the header and any title."""
    has_answer_column: bool
    """Whether the file itself names the column of responses."""
    is_numbered: bool = False
    """True for a table without a header."""


def find_header(rows: Rows, answer_columns: Sequence[str]) -> Header:
    """The first wide row that holds an answer column. Without a header, the columns are "1", "2" and so on."""
    cells = [[normalize_cell(cell).casefold() for cell in row if cell.strip()] for row in rows]
    searches = ([index for index, row in enumerate(cells) if name.casefold() in row] for name in answer_columns)
    matches = next(filter(None, searches), [])
    is_positional = answer_columns[0].isdecimal()
    data_indices = _find_data_rows(rows) if is_positional or not matches else []
    matches = [index for index in matches if index not in data_indices]
    # Without a match, the widest row serves as the header, so that the error can list the columns.
    candidates = matches or range(len(rows))
    max_width = max(len(cells[index]) for index in candidates)
    index = next(index for index in candidates if len(cells[index]) >= 0.75 * max_width)
    if matches or not (is_positional or (data_indices and index >= data_indices[0])):
        return Header([normalize_cell(name).strip() for name in rows[index]], index + 1, bool(matches))
    index = data_indices[0] if data_indices else index
    if len(cells[index]) > 3 and cells[index] == [str(number) for number in range(len(cells[index]))]:
        raise TrialFileError(f"row {index + 1} counts up from 0, so it may be a header or a trial; name the columns")
    return Header([str(number + 1) for number in range(max(map(len, rows[index:])))], index, False, is_numbered=True)


def _find_data_rows(rows: Rows) -> list[int]:
    """The indices of the rows that have a number in the first, or in most, of the columns that mostly hold numbers."""
    flags = [[is_number(cell) if not is_blank(cell.strip()) else None for cell in row] for row in rows]
    numeric = [index for index, column in enumerate(zip_longest(*flags)) if column.count(True) > column.count(False)]
    flags = [[row[index] for index in numeric if index < len(row)] for row in flags]
    return [
        index
        for index, row in enumerate(flags)
        if 2 * len(row) > len(numeric) and (row[0] or row.count(True) > row.count(False))
    ]


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return not is_blank(text := cell.strip().replace(",", ".")) and parse_number(text) is not None


def find_decimal(rows: Rows) -> str:
    """The more frequent decimal mark, ignoring cells such as 1,234, where the mark may group thousands."""
    cells = [cell.strip() for row in rows for cell in row]
    unambiguous = [cell for cell in cells if not re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell)]
    marks = [match[1] for cell in unambiguous if (match := re.fullmatch(r"-?\d+([.,])\d+([eE][+-]?\d+)?", cell))]
    return "," if marks.count(",") > marks.count(".") else "."


def find_numeric_columns(rows: Rows, decimal: str) -> set[int]:
    """The columns whose sampled cells are numbers, so that the C parser can treat their blanks as missing."""
    columns = [[cell for cell in column if not is_blank(cell)] for column in zip_longest(*rows, fillvalue="")]
    return {
        index
        for index, cells in enumerate(columns)
        if cells and all(parse_number(cell, decimal) is not None for cell in cells)
    }
