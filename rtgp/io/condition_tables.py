"""Summarize the conditions of each session in a set of trial files, as `rtgp ddm` does."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from rtgp.analysis.conditions import summarize_conditions
from rtgp.analysis.participants import SessionKey, map_sessions
from rtgp.diffusion.condition import MIN_TIMED_ANSWERS
from rtgp.io.columns import require_column
from rtgp.io.errors import OptionName, TrialFileError
from rtgp.io.identity import DESIGN_COLUMNS
from rtgp.io.options import ReadOptions
from rtgp.io.schema_inference import find_parameters
from rtgp.io.task_inference import find_position_columns
from rtgp.io.text import format_list


def select_condition_columns(table: pd.DataFrame, by: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns in `by`, or else the stimulus columns if each stimulus has enough trials to be a condition."""
    if by:
        columns = [require_column(table, name, t", which {OptionName.BY} names") for name in by if name != "none"]
        return [name for name in columns if name not in SessionKey._fields]
    positions = find_position_columns(table)
    columns = [name for name in find_parameters(table) if name not in (options.choice, options.rt, *positions)]
    columns += [name for name in DESIGN_COLUMNS if name in table and name not in columns and table[name].nunique() > 1]
    if not columns:
        return []
    condition_count = table.groupby([*table.filter(SessionKey._fields), *columns], dropna=False).ngroups
    if options.choice is None and len(table) >= MIN_TIMED_ANSWERS * condition_count:
        return columns
    value_counts = table[columns].nunique().sort_values(kind="stable")
    candidates = format_list(f"{name!r} ({count:,} values)" for name, count in value_counts.items())
    raise TrialFileError(
        t"name the columns that make a condition with {OptionName.BY}, or pool with {OptionName.BY} none. "
        t"Candidates: {candidates}"
    )


def summarize_session_conditions(
    sessions: Mapping[SessionKey, pd.DataFrame], job_count: int | None, **arguments: Any
) -> pd.DataFrame:
    """Apply `summarize_conditions(rows, **arguments)` to each session. Key fields that are always empty are omitted."""
    summaries = map_sessions(partial(_summarize_session, arguments), sessions, job_count)
    table = pd.concat(summaries, names=list(SessionKey._fields)).reset_index(SessionKey._fields)
    return table.drop(columns=[field for field in SessionKey._fields if (table[field] == "").all()])


def _summarize_session(arguments: dict[str, Any], _: SessionKey, rows: pd.DataFrame) -> pd.DataFrame:
    return summarize_conditions(rows, **arguments)
