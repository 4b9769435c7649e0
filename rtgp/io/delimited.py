"""Parse text whose cells are separated by commas, tabs, semicolons, bars or runs of whitespace."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import mode
from typing import Any, TextIO

import pandas as pd

from rtgp.io.cells import CellOptions, Cells, check_width
from rtgp.io.errors import TrialFileError
from rtgp.io.headers import SAMPLE_ROWS, Header, Rows, find_decimal, find_header, find_numeric_columns, is_number
from rtgp.io.text import quote_text

SAMPLE_CHARACTERS = 120_000  # under the csv module's limit for one field
_WHITESPACE = " "
_SEPARATORS = (",", "\t", ";", "|", _WHITESPACE)
_COMMENT = re.compile(r"(?!#[0-9a-fA-F]{6}$)[#%].*")  # but not a color
_R_ROW_NAMES = re.compile(r'".*"\r?\n"[^"]+"\s')  # write.table starts each row but the header with a quoted name
_COMMON_BLANKS = ["", "None", "null", "NaN", "NA", "n/a"]


def read_delimited(file: TextIO, sample: str, options: CellOptions) -> Cells:
    """`sample` is the start of `file`."""
    lines = list(io.StringIO(sample, newline=""))
    samples = {separator: list(islice(_split_lines(lines, separator), SAMPLE_ROWS)) for separator in _SEPARATORS}
    headers = {separator: find_header(rows, options.answer_columns) for separator, rows in samples.items()}
    headers[_WHITESPACE] = _find_whitespace_header(samples[_WHITESPACE], sample, options.answer_columns)
    separator = max(_SEPARATORS, key=lambda each: _score_separator(each, samples[each], headers[each]))
    header = headers[separator]
    if separator == _WHITESPACE:
        return read_rows(_validate_whitespace_rows(list(_split_lines(file, separator)), header), header, options)
    skips_spaces = f'{separator} "' in sample
    return _parse_table(file, separator, samples[separator], header, options, skips_spaces)


def read_rows(rows: Rows, header: Header, options: CellOptions) -> Cells:
    """Parse rows that are already split, by the same rules as a CSV file."""
    file = io.StringIO(newline="")
    csv.writer(file).writerows(rows)
    file.seek(0)
    return _parse_table(file, ",", rows[:SAMPLE_ROWS], header, options, skips_spaces=False)


def _split_lines(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    if separator == _WHITESPACE:
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _score_separator(separator: str, rows: Rows, header: Header) -> tuple[int, ...]:
    """Higher is better. Whitespace ranks last among separators that fit, since names and labels may contain spaces."""
    rows = [row for row in rows[header.data_start :] if any(row)]
    width = _count_cells(header.names)
    aligned_rows = [row for row in rows if _count_cells(row) <= len(header.names) and len(row) >= width > 1]
    return (
        header.has_answer_column,
        2 * len(aligned_rows) > len(rows),
        separator != _WHITESPACE if header.has_answer_column else separator == "\t" and width > 1,
        sum(is_number(cell) for row in rows[:10] for cell in row),
        separator != _WHITESPACE and width,
    )


def _count_cells(row: list[str]) -> int:
    """Without trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _find_whitespace_header(rows: Rows, sample: str, answer_columns: Sequence[str]) -> Header:
    """Only a row that is as wide as the trials can be the header."""
    widths = [len(row) for row in rows if row and not _COMMENT.fullmatch(row[0])]
    width = mode(widths[len(widths) // 2 :] or [0])  # the first half may be a preamble
    if _R_ROW_NAMES.match(sample) and len(rows[0]) == width - 1:
        rows = [["row", *rows[0]], *rows[1:]]
    return find_header([row if len(row) == width else [] for row in map(_uncomment_row, rows)], answer_columns)


def _uncomment_row(row: list[str]) -> list[str]:
    """NumPy and MATLAB users write the header as a comment."""
    return [*filter(None, [row[0].lstrip("#%")]), *row[1:]] if row else row


def _validate_whitespace_rows(rows: Rows, header: Header) -> Rows:
    """Replace titles and comments with empty rows. A missing cell would shift the cells after it, so it is an error."""
    validated = []
    for index, row in enumerate(rows):
        is_aligned = len(row) == len(header.names)
        if index < header.data_start and not (len(row) > 1 and all(map(is_number, row))):
            row = []
        elif row and _COMMENT.fullmatch(row[0]):
            row = header.names if _uncomment_row(row) == header.names else []
        elif not is_aligned and not any(map(is_number, row)):
            row = []
        elif not is_aligned:
            raise TrialFileError(
                f"row {index + 1} has {len(row)} cells separated by whitespace, and the table has {len(header.names)} "
                "columns; write NaN for a missing value, and start a comment with #"
            )
        validated.append(row)
    return validated


def _parse_table(
    file: TextIO, separator: str, sample_rows: Rows, header: Header, options: CellOptions, skips_spaces: bool
) -> Cells:
    names, start = header.names, header.data_start
    width = max(map(len, [names, *sample_rows[start:]]))
    check_width(width)
    decimal = options.decimal or find_decimal(sample_rows[start:])
    list(islice(_split_lines(iter(file.readline, ""), separator), start))
    text_indices = [column for column, name in enumerate(names) if options.is_text_column(name)]
    numeric = find_numeric_columns(sample_rows[start:], decimal).difference(text_indices)
    blanks: dict[Any, list[str]] = {column: _COMMON_BLANKS if column in numeric else [""] for column in range(width)}
    try:
        table = pd.read_csv(
            file,
            sep=separator,
            decimal=decimal,
            names=list(range(width)),
            dtype=dict.fromkeys(text_indices, object),
            keep_default_na=False,  # "None" and "NA" may be a label or somebody's initials
            na_values=blanks,
            skip_blank_lines=False,  # to keep the rows' numbers
            skipinitialspace=skips_spaces,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise _convert_parser_error(error, start) from None
    table.index = pd.RangeIndex(start + 1, start + 1 + len(table))
    for column in range(len(names), width):
        if len(overflow := _drop_blanks(table[column])):
            raise _create_overflow_error(overflow.index[0])
    table = _name_columns(table, names)
    headers = _find_repeated_headers(table, names)
    parts = pd.Series(1 + table.index.isin(headers).cumsum(), index=table.index)
    table = table.drop(index=headers) if len(headers) else table
    notes = [f"The columns are numbered, and the trials start in row {start + 1}."] if header.is_numbered else []
    return Cells(table, decimal, parts, {"repeating the header": len(headers)}, notes)


def _convert_parser_error(error: pd.errors.ParserError, header_row_count: int) -> TrialFileError:
    """pandas reports the cause and the row only in the text of its error."""
    if match := re.search(r"fields in line (\d+)", str(error)):
        return _create_overflow_error(header_row_count + int(match[1]))
    if match := re.search(r"inside string starting at row (\d+)", str(error)):
        return TrialFileError(f"row {header_row_count + int(match[1]) + 1} opens a quotation mark that is never closed")
    return TrialFileError(f"not a table: {str(error).strip()}")


def _drop_blanks(column: pd.Series) -> pd.Series:
    return column[column.notna() & (column != " ")]


def _create_overflow_error(row: int) -> TrialFileError:
    return TrialFileError(f"row {row} has more cells than the header; does a value hold the separator, unquoted?")


def _name_columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Suffix the index to columns with equal names and different values, so that neither is used by default."""
    last = {name: index for index, name in enumerate(names)}
    conflicting = {
        name for index, name in enumerate(names) if index != last[name] and not table[index].equals(table[last[name]])
    }
    columns = {}
    for index, name in enumerate(names):
        column = table[index]
        if name and name not in conflicting:
            columns[name] = column
        elif name or len(_drop_blanks(column)):
            columns[f"{name} (column {index + 1})".strip()] = column
    return pd.DataFrame(columns, index=table.index, copy=False)


def _find_repeated_headers(table: pd.DataFrame, names: list[str]) -> pd.Index:
    """The rows at which concatenated files repeat their header. Raise if one has the columns in another order."""
    if any(column.dtype.kind != "O" and column.notna().any() for _, column in table.items()):
        return table.index[:0]
    match_counts = sum((column.isin(names) for _, column in table.items()), pd.Series(0, index=table.index))
    headers = table[match_counts > max(1, len(table.columns) / 2)]
    for row, cells in headers.iterrows():
        moved = [name for name, cell in cells.items() if cell in names and not str(name).startswith(cell)]
        if moved:
            raise TrialFileError(f"row {row} is a second header, in which {quote_text(str(moved[0]))} has moved")
    return headers.index
