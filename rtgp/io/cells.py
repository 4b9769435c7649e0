"""A file's table of cells, before they are interpreted as trials. Each format's reader returns one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from rtgp.io.errors import TrialFileError

MAX_BYTES = 1_000_000_000
MAX_COLUMNS = 5000


@dataclass(frozen=True)
class CellOptions:
    answer_columns: Sequence[str]
    """The header is the row that holds the first of these names that any row holds."""
    answer_field: str
    """What the responses are, for a format that does not say."""
    is_text_column: Callable[[str], bool]
    """Text columns keep such values as 007."""
    decimal: str | None
    encoding: str


@dataclass(frozen=True)
class Cells:
    table: pd.DataFrame
    """Indexed by row number, as a spreadsheet shows it. Columns of plain numbers are parsed, and the rest are text."""
    decimal: str
    parts: pd.Series
    """For each row, the label of the JSON array, worksheet or concatenated table that holds it."""
    dropped_counts: dict[str, int] = field(default_factory=dict)
    """The number of rows that the table omits, by reason."""
    notes: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    """The stimulus parameters, if the format declares them."""


def check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise TrialFileError(f"larger than the limit of {MAX_BYTES:,} bytes; split it by participant")


def check_width(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise TrialFileError(f"{column_count:,} columns are more than the limit of {MAX_COLUMNS:,}")
