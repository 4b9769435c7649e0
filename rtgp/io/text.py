"""Parse, escape and quote the text of one cell."""

import math
import re
import unicodedata
from collections.abc import Iterable

BLANKS = ("", " ", "none", "null", "nan", "na", "n/a", "undefined", "[]")
"""How PsychoPy, jsPsych, BIDS, R and MATLAB write a missing number, in lower case."""

_FORMULA_START = r"=+\-@\uff1d\uff0b\uff0d\uff20"  # also in full width
_LEADING_FORMULA = re.compile(rf"'*[{_FORMULA_START}\s]")
# A spreadsheet that splits on semicolons or tabs ignores our quoting, so a cell may also start after one of those or
# after a line break, and may lose leading quotes and spaces.
_AFTER_DELIMITER = r"(?<=[;\t\r\n])"
_BEFORE_FORMULA = rf"""(?=(?:['"]|[^\S\t\r\n])*+[{_FORMULA_START}])"""
_EMBEDDED_FORMULA = re.compile(_AFTER_DELIMITER + _BEFORE_FORMULA)
_EMBEDDED_ESCAPE = re.compile(f"{_AFTER_DELIMITER}'{_BEFORE_FORMULA}")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def escape_csv_formula(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet could start a formula. `normalize_cell` is the inverse."""
    text = _EMBEDDED_FORMULA.sub("'", text)
    return f"'{text}" if _needs_prefix(text) else text


def _needs_prefix(text: str) -> bool:
    """Whether `text` starts like a formula, or would be changed by stripping or Unicode normalization."""
    return bool(_LEADING_FORMULA.match(text)) or text[-1:].isspace() or not unicodedata.is_normalized("NFC", text)


def normalize_cell(text: str) -> str:
    """Undo `escape_csv_formula`, or else strip whitespace. A single space is jsPsych's space bar, and is kept."""
    if text.startswith("'") and _needs_prefix(text[1:]):
        text = text[1:]
    else:
        text = unicodedata.normalize("NFC", text.strip() or text[:1])
    return _EMBEDDED_ESCAPE.sub("", text) if "'" in text else text


def is_blank(text: str) -> bool:
    return text.lower() in BLANKS


def parse_number(text: str, decimal: str = ".") -> float | None:
    """NaN for a blank, and None for text that is not a number."""
    if decimal == "," and "." in text:  # 1.234 may mean 1234
        return None
    normalized = text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-")
    return float(normalized) if _NUMBER.fullmatch(normalized) else math.nan if is_blank(text) else None


def to_label(value: object) -> str:
    """A cell or an option as text, in which 1, 1.0 and "1" are equal."""
    if value is None or value != value:
        return ""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", str(value))


def parse_list(text: str) -> list[str]:
    """The keys or times in a cell such as `['f', 'j']`. Any other cell is its one item."""
    if not (text.startswith("[") and text.endswith("]")):
        return [text]
    return ["".join(groups) for groups in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""", text[1:-1])]


def find_matches(expected: str, candidates: Iterable[str]) -> list[str]:
    """The candidate that equals `expected`, or else those that differ from it only in letter case."""
    matches = [candidate for candidate in candidates if candidate.casefold() == expected.casefold()]
    return [expected] if expected in matches else matches


def format_list(items: Iterable[str], max_count: int = 12) -> str:
    """Join at most `max_count` items for a message."""
    items = list(items)
    return ", ".join(items[:max_count]) + (f" and {len(items) - max_count} more" if len(items) > max_count else "")


def quote_text(text: str) -> str:
    """Quote a file's text for a message, truncated and with control characters escaped."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
