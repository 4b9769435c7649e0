"""Assign each row of a trial file to a participant and a session.

The evidence is a column with a conventional name, then a BIDS file name, then the part that the row came from: a file,
a JSON array, a worksheet, or a table under a repeated header. Different parts share a session only if `merge` is set.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rtgp.analysis.participants import SessionKey
from rtgp.design.column_names import get_column_name
from rtgp.io.columns import find_column, require_column, split_words, to_identifiers, to_text
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.options import ReadOptions
from rtgp.io.text import format_list, quote_text

MIN_ROWS_PER_VALUE = 4
"""A column whose values cover fewer rows on average numbers or timestamps trials, not participants or sessions."""

DESIGN_COLUMNS = ("group", "condition")
"""They label participants and sessions for a study model, and are parameters only if they are named as such."""

_JATOS_RESULT_ID = r"jatos study result id"
_ID_SUFFIX = r"( ?(id|idx|index|nr|no|n|num|number|code|name|label))?"
_STIMULUS_ATTRIBUTE = re.compile(r"(stim|image|item|trial)\w*\.(id|name|code)$", re.IGNORECASE)
_BIDS_NAME = re.compile(r"sub-[A-Za-z0-9]+")


@dataclass(frozen=True)
class _NamePatterns:
    """Regular expressions for the `split_words` form of a column name, from the most to the least conclusive."""

    conventional: str
    """The column is used."""
    possible: str
    """The file is ambiguous if the column's values repeat."""
    generic: str
    """The file is ambiguous if the column's values come in consecutive rows."""


_PATTERNS = {
    "participant": _NamePatterns(
        rf"(participant|subject|subj|sbj|observer|listener|respondent|worker|ppt)( private| public)?{_ID_SUFFIX}"
        r"|(sub|pp|vp|user|person|patient|prolific|sona|mturk|rater) ?(id|nr|no|num|number|code)|prolific ?pid|srid"
        rf"|{_JATOS_RESULT_ID}",
        rf"(sub|pp|vp|vpn|obs|user|rater){_ID_SUFFIX}|[psu]?id|uuid|initials|pseudonym"
        r"|.*\b(participant|subject|subj|worker|prolific)\b.*\b(p?id|code|nr|number)",
        rf"(person|patient|child|student|animal|monkey|mouse|rat){_ID_SUFFIX}|name|code|s|ss",
    ),
    "session": _NamePatterns(
        rf"(session|sess|ses|visit|day){_ID_SUFFIX}",
        rf"(time ?point|occasion|sitting|week){_ID_SUFFIX}|((session|visit|test) ?)?date|exp start|run id"
        r"|.*\b(session|visit|result|assignment|submission) ?id|(test|testing|study) ?(session|day)"
        r"|schedule id|repeat key",
        rf"(wave|retest){_ID_SUFFIX}",
    ),
}


def _match_name(column: str, *patterns: str) -> bool:
    """Match the whole name, or the last key of a nested name such as `url.srid`, but never that of `stimulus.id`."""
    if _STIMULUS_ATTRIBUTE.match(column):
        return False
    names = {split_words(column), split_words(column.rpartition(".")[2])}
    return any(re.fullmatch(pattern, name) for pattern in patterns for name in names)


def is_identity_column(column: str) -> bool:
    """Whether `column` is a conventional name for participants or sessions."""
    return _match_name(column.removeprefix("rtgp_"), *(patterns.conventional for patterns in _PATTERNS.values()))


def is_identity_candidate(column: str) -> bool:
    return is_identity_column(column) or any(
        _match_name(column, patterns.possible, patterns.generic) for patterns in _PATTERNS.values()
    )


def fill_identifiers(table: pd.DataFrame, parts: pd.Series, options: ReadOptions) -> pd.DataFrame:
    """Copy an identifier that a part states once, as on its first record, to the part's other rows."""
    explicit = [find_column(table, options.columns[field]) for field in _PATTERNS if field in options.columns]
    filled = {}
    for name in table.columns:
        if (name in explicit or is_identity_column(name) or name.casefold() == "group") and table[name].hasnans:
            groups = table[name].groupby(parts)
            filled[name] = table[name].fillna(groups.transform("first").where(groups.transform("nunique") == 1))
    return table.assign(**filled) if filled else table


def identify_rows(
    path: Path,
    table: pd.DataFrame,
    trial_index: pd.Index,
    parts: pd.Series,
    options: ReadOptions,
    parameters: Collection[str],
) -> tuple[pd.DataFrame, list[Message]]:
    """Return the columns `participant` and `session` where the file has them, and notes on their origin.

    Args:
        table: All of the file's cells, since a row that is not a trial may hold an identifier.
        trial_index: The rows to identify.
        parts: Each row's part label.
        parameters: Names of stimulus columns, which identify nobody.
    """
    reserved = {
        name.casefold() for name in (*parameters, *options.column_by_new_name.values(), options.answer_column or "")
    }
    candidates = [
        name
        for name in table.columns
        if is_identity_candidate(name) and name.casefold() not in reserved and f"rtgp_{name}" not in table
    ]
    trials = table.loc[trial_index, candidates]
    merged = {"participant": options.merges_participants, "session": options.merges_sessions}
    identity, notes = pd.DataFrame(index=trial_index), list[Message]()
    for field in (field for field in _PATTERNS if not merged[field]):
        if field in options.columns:
            column: str | None = require_column(table, options.columns[field], t", which {OptionName.COLUMNS} names")
        else:
            column = _select_column(field, table, trials)
        if column and _has_values(table[column]):
            trials = trials.drop(columns=column, errors="ignore")
            identity[field] = _read_identifiers(field, table[column], trial_index, parts)
            if column.casefold() != field and field not in options.columns:
                notes.append(f"The column {quote_text(column)} names the {field}s.")
        elif label := _parse_bids_entity(path, field):
            identity[field] = label

    if parts.nunique() > 1 and parts.loc[trial_index].nunique() > 1:
        labels = f"{path.stem} " + parts.loc[trial_index].astype(str)
        identity, part_notes = separate_parts(identity, labels, options, "session", "array, sheet or table in the file")
        notes += part_notes
    for field in _PATTERNS:
        if not merged[field] and field not in options.columns:
            _check_unambiguous(field, trials, identity)
    return identity, notes


def _has_values(column: pd.Series) -> bool:
    return any(map(pd.notna, column.array))  # stops at the first value, unlike `column.notna().any()`


def _select_column(field: str, table: pd.DataFrame, trials: pd.DataFrame) -> str | None:
    """The column named `field`, or else the conventional one that is complete and has the most distinct values."""
    names = [
        name
        for name in trials.columns
        if _match_name(name.removeprefix("rtgp_"), _PATTERNS[field].conventional) and _has_values(table[name])
    ]
    if exact := [name for name in names if name.casefold() in (field, f"rtgp_{field}")]:
        return exact[0]
    if result_ids := [name for name in names if _match_name(name, _JATOS_RESULT_ID)]:
        # OSWeb draws `subject_nr` at random for counterbalancing. A result is a participant unless one is named.
        names = [name for name in names if name not in (*result_ids, "subject_nr")] or result_ids
    return max(names, key=lambda name: (not trials[name].hasnans, trials[name].nunique()), default=None)


def _read_identifiers(field: str, column: pd.Series, trial_index: pd.Index, parts: pd.Series) -> pd.Series:
    """The trials' identifiers. They may be missing only in a part that has none."""
    identifiers = to_identifiers(column.loc[trial_index])
    if identifiers.hasnans:
        missing = identifiers.isna() & column.notna().groupby(parts).transform("any").loc[trial_index]
        if missing.any():
            raise TrialFileError(
                f"row {missing.idxmax()} names no {field} in the column {quote_text(str(column.name))}"
            )
    return identifiers


def _check_unambiguous(field: str, trials: pd.DataFrame, identity: pd.DataFrame) -> None:
    """Raise if a column that may identify `field` varies within what would be fitted as one session."""
    keys = [identity[name] for name in identity] if field == "session" or "participant" in identity else []
    conflicts = {}
    for name in trials.columns:
        if _may_identify(_PATTERNS[field], trials[name]):
            values = to_text(trials[name])
            if values.groupby(keys or np.zeros(len(values)), dropna=False).nunique().max() > 1:
                conflicts[name] = values.nunique()
    if conflicts:
        listed = format_list(f"{quote_text(name)} ({count:,} values)" for name, count in conflicts.items())
        raise TrialFileError(
            t"the file may hold several {field}s. Name the column for {field} with {OptionName.COLUMNS}, "
            t"or fit them as one with {OptionName.MERGE} {field}s. Candidates: {listed}"
        )


def _may_identify(patterns: _NamePatterns, column: pd.Series) -> bool:
    name = str(column.name)
    if _match_name(name, patterns.conventional):
        return True
    if _match_name(name, patterns.possible):
        return MIN_ROWS_PER_VALUE * column.nunique() <= len(column)
    if _match_name(name, patterns.generic):
        values = column.dropna()
        return MIN_ROWS_PER_VALUE * int((values != values.shift()).sum()) <= len(column)
    return False


def separate_parts(
    table: pd.DataFrame, labels: pd.Series, options: ReadOptions, session_column: str, part_kind: str
) -> tuple[pd.DataFrame, list[Message]]:
    """Use each part's label as its participant if it names none, and as its session if it shares one."""
    notes: list[Message] = []
    identity = table.reindex(columns=["participant", session_column])
    participants, sessions = (_format_identifiers(identity[name]) for name in identity)
    if not options.merges_participants and (unnamed := participants == "").any():
        participants = participants.mask(unnamed, labels)
        table = table.assign(participant=participants)
        notes.append(t"Each {part_kind} that names nobody is one participant; {OptionName.MERGE} all joins them.")
    if not options.merges_sessions:
        shared = labels.groupby([participants, sessions]).transform("nunique") > 1
        if shared.any():
            sessions = sessions.mask(shared, (sessions + "_").where(sessions != "", "") + labels)
            table = table.assign(**{session_column: sessions.mask(sessions == "")})
            notes.append(t"Each {part_kind} is a separate session; {OptionName.MERGE} sessions joins them.")
    return table, notes


def _format_identifiers(column: pd.Series) -> pd.Series:
    return column.astype(object).fillna("").astype(str)


def _parse_bids_entity(path: Path, field: str) -> str | None:
    """The `sub-` or `ses-` entity of a BIDS file name."""
    prefix = "sub-" if field == "participant" else "ses-"
    entities = path.stem.split("_") if _BIDS_NAME.match(path.name) else []
    return next((entity for entity in entities if entity.startswith(prefix)), None)


def label_files(paths: Sequence[Path]) -> dict[Path, str]:
    """Label each file as a part. BIDS files that differ only in `run-` share a label, and so a session."""
    stem_counts = Counter(path.stem for path in paths)
    labels = {}
    for path in paths:
        if stem_counts[path.stem] > 1:
            labels[path] = str(path)
        elif _BIDS_NAME.match(path.name):
            entities = [part for part in path.stem.split("_") if not re.fullmatch(r"(sub|ses|run)-.+|events|beh", part)]
            labels[path] = "_".join(entities) or path.stem.partition("_")[0]
        else:
            labels[path] = path.stem
    return labels


def split_sessions(table: pd.DataFrame, parameters: Collection[str] = ()) -> Iterator[tuple[SessionKey, pd.DataFrame]]:
    """Yield each session's rows, in order of first appearance."""
    identity = table.reindex(columns=["participant", get_column_name("session", parameters)])
    keys = [_format_identifiers(identity[name]).to_numpy() for name in identity]
    positions_by_key: dict[Any, Any] = identity.groupby(keys).indices
    for (participant, session), positions in sorted(positions_by_key.items(), key=lambda item: item[1][0]):
        yield SessionKey(participant, session), table.iloc[positions]


def describe_sessions(keys: Iterable[SessionKey]) -> str:
    """For example, "2 participants and 3 sessions"."""
    participants = [key.participant for key in keys]
    counts = {"participant": len(set(participants)), "session": len(participants)}
    return " and ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
