"""Read the sheets of an Excel or OpenDocument workbook."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rtgp.io.cells import CellOptions, Cells, check_size, check_width
from rtgp.io.delimited import read_rows
from rtgp.io.errors import TrialFileError
from rtgp.io.headers import SAMPLE_ROWS, find_decimal, find_header
from rtgp.io.text import format_list, quote_text


def read_workbook(path: Path, options: CellOptions) -> Cells:
    """Read each visible sheet that has an answer column, or else the largest. Formulas give their saved values."""
    values = _load_sheets(path)
    if not values:
        raise TrialFileError("the workbook has no visible sheet with cells")
    text_cells = [
        [cell for cell in row if isinstance(cell, str)] for rows in values.values() for row in rows[:SAMPLE_ROWS]
    ]
    decimal = options.decimal or find_decimal(text_cells)
    sheets = {name: [[_format_cell(cell, decimal) for cell in row] for row in rows] for name, rows in values.items()}
    headers = {name: find_header(rows[:SAMPLE_ROWS], options.answer_columns) for name, rows in sheets.items()}
    sheets_by_column = {
        column: [name for name, header in headers.items() if column.casefold() in map(str.casefold, header.names)]
        for column in options.answer_columns
    }
    answer_column = max(sheets_by_column, key=lambda column: bool(sheets_by_column[column]))
    names = sheets_by_column[answer_column]
    names = names or [max(sheets, key=lambda name: len(sheets[name]))]
    cells_by_sheet = {}
    for name in names:
        try:
            cells_by_sheet[name] = read_rows(sheets[name], headers[name], replace(options, decimal=decimal))
        except TrialFileError as error:
            raise error.with_prefix(f"sheet {quote_text(name)}") from None
    cells = _join_sheets(cells_by_sheet) if len(names) > 1 else cells_by_sheet[names[0]]
    if skipped := [quote_text(name) for name in sheets if name not in names]:
        cells.notes.append(f"Sheets without the column {quote_text(answer_column)}: {format_list(skipped)}.")
    return cells


def _load_sheets(path: Path) -> dict[str, list[list[Any]]]:
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                check_size(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            return {
                sheet.name: rows
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
                if (rows := _load_rows(workbook, sheet.name))
            }
    except (CalamineError, BadZipFile) as error:
        raise TrialFileError(f"not a readable workbook ({error}); save it as .xlsx without a password") from None


def _load_rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    """Cells that are merged down a column each get the value, which the file stores only in the first."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged_ranges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    check_width(sheet.total_width)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _format_cell(value: object, decimal: str) -> str:
    if isinstance(value, CellError):
        return "" if value.type == CellErrorType.NA else value.value
    return repr(value).removesuffix(".0").replace(".", decimal) if isinstance(value, float) else str(value)


def _join_sheets(sheets: dict[str, Cells]) -> Cells:
    """Each sheet is a part, and the column `sheet` holds its name."""
    tables, parts = [], []
    dropped_counts = Counter[str]()
    for name, cells in sheets.items():
        row_labels = pd.Index([f"{row} of sheet {quote_text(name)}" for row in cells.table.index])
        table = cells.table if "sheet" in cells.table else cells.table.assign(sheet=name)
        tables.append(table.set_axis(row_labels))
        labels = cells.parts.loc[table.index].map(lambda part, name=name: name if part == 1 else f"{name} {part}")
        parts.append(labels.set_axis(row_labels))
        dropped_counts.update(cells.dropped_counts)
    return Cells(pd.concat(tables), cells.decimal, pd.concat(parts), dropped_counts)
