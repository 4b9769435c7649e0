"""Parse JSON records as jsPsych, lab.js and OSWeb save them, alone or concatenated by JATOS."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rtgp.io.cells import Cells, check_width
from rtgp.io.errors import TrialFileError
from rtgp.io.text import normalize_cell, quote_text

_DECODER = json.JSONDecoder()
_VALUE_START = re.compile(r"\S")
_UNFINISHED_ARRAY = re.compile(r'\[\s*((?:\{.*\},[\r\n]+)*)(?=\s*(?:\Z|\[|\{"data":.*\}\s*$))', re.MULTILINE)
"""OSWeb appends each trial and a comma as a line, so a participant who quits leaves an array that is never closed."""


def read_json(text: str, decimal: str) -> Cells:
    """Read one array of records, several arrays, or one record per line."""
    notes: list[str] = []
    try:
        arrays = [_extract_records(value) for value in _split_results(_decode_values(text, notes))]
    except json.JSONDecodeError as error:
        excerpt = quote_text(text[max(0, error.pos - 20) : error.pos + 20])
        raise TrialFileError(f"line {error.lineno} is not valid JSON: {error.msg}, near {excerpt}") from None
    except RecursionError:
        raise TrialFileError("this JSON is nested too deeply") from None
    records = list(chain.from_iterable(arrays))
    check_width(len(set().union(*records)))
    table = pd.DataFrame(records, index=pd.RangeIndex(1, len(records) + 1), dtype=object)
    lengths = [len(array) for array in arrays]
    parts = 1 if max(lengths) < 2 else np.repeat(np.arange(1, len(arrays) + 1), lengths)
    return Cells(table, decimal, pd.Series(parts, index=table.index), notes=notes)


def _decode_values(text: str, notes: list[str]) -> Iterator[Any]:
    end = 0
    while start := _VALUE_START.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if not (match := _UNFINISHED_ARRAY.match(text, start.start())):
                raise
            try:
                value, end = json.loads(f"[{match[1].rstrip().removesuffix(',')}]"), match.end()
            except json.JSONDecodeError:
                raise error from None
            line_number = text.count("\n", 0, match.start()) + 1
            notes.append(f"The array at line {line_number} is unfinished, and has {len(value):,} records.")
        yield value


def _split_results(values: Iterator[Any]) -> Iterator[Any]:
    """An array whose elements each hold a list of trials is a list of results, not of trials."""
    for value in values:
        is_nested = (
            isinstance(value, list)
            and value
            and all(isinstance(each, list) or _find_trials_key(each) for each in value)
        )
        yield from value if is_nested else [value]


def _find_trials_key(value: Any) -> str | None:
    keys = ("trials", "data") if isinstance(value, dict) else ()
    return next((key for key in keys if _is_record_list(value.get(key)) and value[key]), None)


def _extract_records(value: Any) -> list[dict[str, str | None]]:
    """The flat records of a top-level JSON value. Keys beside an object's list of trials are copied to each record."""
    shared = {}
    if isinstance(value, dict):
        key = _find_trials_key(value)
        shared, value = (value, value.pop(key)) if key else ({}, [value])
    if not _is_record_list(value):
        raise TrialFileError("this JSON is not a list of trials, each an object")
    shared = _flatten_record(shared)
    return [shared | _flatten_record(record) for record in value]


def _is_record_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(record, dict) for record in value)


def _flatten_record(record: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    """Each value as the text that a CSV would hold. Nested keys are joined by dots."""
    flat: dict[str, str | None] = {}
    for key, value in record.items():
        name = prefix + normalize_cell(key)
        if isinstance(value, dict):
            flat |= _flatten_record(value, f"{name}.")
        elif value is None or isinstance(value, str):
            flat[name] = value or None
        else:
            flat[name] = json.dumps(value, ensure_ascii=False)
    return flat
