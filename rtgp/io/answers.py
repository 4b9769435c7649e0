"""Find a file's column of answers, and convert its cells to choices, ratings, values or selected positions."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from rtgp.design.column_names import PREFIX, find_standard_column, get_column_name
from rtgp.design.experiment import MAX_ALTERNATIVES, MAX_SCALE_LEVELS
from rtgp.design.response_types import OPTION_NAMES, TIE, Choice
from rtgp.io.columns import count_labels, find_column, find_columns_with_words, map_distinct, require_column, to_numbers
from rtgp.io.counts import check_not_counts
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.options import ReadOptions, parse_labels
from rtgp.io.responses import RT_WORDS, read_labels, select_press
from rtgp.io.text import find_matches, format_list, is_blank, parse_list, quote_text

TIMEOUT, OTHER = -1, -2
"""The codes of rows without an answer. Any other code is an index into the list of choices."""
_CHOICE_WORDS = r"keys?|resp|respcat|response|choice|answer|button|corr|correct|accuracy"

type LabelsByChoice = Mapping[Choice, list[str]]


class AnswerColumn(NamedTuple):
    name: str
    field: str
    """What it holds: "choice", "rating", "value" or "selected"."""


class Answers(NamedTuple):
    table: pd.DataFrame
    """The answer's field or, for selected positions, `choice`, `target` and `selected`."""
    is_answer: pd.Series
    is_timeout: pd.Series


def list_answer_columns(options: ReadOptions, parameters: Collection[str]) -> list[AnswerColumn]:
    """The columns that may hold the answers, in order of precedence."""
    fields = options.list_answer_fields()
    if options.answer_column:
        return [AnswerColumn(options.answer_column, fields[0])]
    prefixed = [AnswerColumn(PREFIX + field, field) for field in fields if field != "choice"]
    plain = [AnswerColumn(get_column_name(field, parameters), field) for field in fields]
    return list(dict.fromkeys([plain[0], *prefixed, *plain] if fields[0] == "choice" else [*prefixed, *plain]))


def find_answer_column(table: pd.DataFrame, options: ReadOptions, parameters: Collection[str]) -> AnswerColumn:
    expected = list_answer_columns(options, parameters)
    time_columns = find_columns_with_words(table, f"{RT_WORDS}|started|stopped|duration")
    candidates = [name for name in find_columns_with_words(table, _CHOICE_WORDS) if name not in time_columns]
    found = [AnswerColumn(match, field) for name, field in expected if (match := find_column(table, name))]
    # A column such as `value` may describe the stimulus, so it holds the answers only if no other column could.
    is_stated = options.task or options.answer_column
    if found and (is_stated or found[0].field == "choice" or found[0].name.startswith(PREFIX)):
        return found[0]
    if len(found) == 1 and not candidates:
        return found[0]
    field = expected[0].field
    advice: Message = "" if options.answer_column else t"; name the one with the responses as {OptionName(field)}"
    if found:
        advice = t"{advice}, {OptionName.RATING} or {OptionName.VALUE}"
    name = options.answer_column or get_column_name(field, parameters)
    return AnswerColumn(require_column(table, name, advice, [*candidates, *(each.name for each in found)]), field)


def count_slots(columns: Collection[str]) -> int:
    """The length of the longest series of columns NAME_a, NAME_b, ...; 0 if there is none."""
    names = {name.casefold() for name in columns}
    stems = [name.removesuffix("a") for name in names if name.endswith("_a")]
    series = (takewhile(names.__contains__, [stem + slot for slot in OPTION_NAMES]) for stem in stems)
    return max((len(list(each)) for each in series), default=0)


def read_answers(
    table: pd.DataFrame, column: AnswerColumn, labels: pd.Series, decimal: str, options: ReadOptions, has_outcomes: bool
) -> Answers:
    """`labels` is the answer column as text. With `has_outcomes`, a file may have no answer at all."""
    is_labelled = column.field == "choice" or options.labels is not None
    if is_labelled:
        choices = _list_choice_labels(table, column.field, labels, decimal, options)
        codes = _encode_labels(labels, choices, options)
        answers, is_timeout = _decode_choices(codes, list(choices)), codes == TIMEOUT
    else:
        is_timeout = _encode_labels(labels, {}, options) == TIMEOUT
        answers = _read_numbers(table[column.name].mask(is_timeout), decimal, options)
    if not (answers.notna().any() or is_timeout.any() or (has_outcomes and all(map(is_blank, labels.unique())))):
        expected = "a number"
        if is_labelled:
            expected = (
                f"one of the labels {format_list(quote_text(label) for each in choices.values() for label in each)}"
            )
        raise TrialFileError(f"no row has {expected}. {_describe_labels(labels)}")
    fields = {column.field: answers}
    if column.field == "selected":
        targets = _read_targets(table, answers.notna(), decimal, options)
        fields = {"choice": (answers == targets).astype(np.int64).where(answers.notna()), "target": targets, **fields}
    return Answers(pd.DataFrame(fields), answers.notna(), is_timeout)


def find_target_column(table: pd.DataFrame, options: ReadOptions) -> str:
    name = options.column_by_new_name.get("target") or find_standard_column(table.columns, "target", ()) or "target"
    return require_column(table, name, t"; name the one with the correct position as {OptionName.TARGET}")


def _read_targets(table: pd.DataFrame, is_answer: pd.Series, decimal: str, options: ReadOptions) -> pd.Series:
    column = table[find_target_column(table, options)]
    labels = read_labels(column, options)
    if options.labels is None:
        targets = _read_numbers(column, decimal, options)
    else:
        positions = _list_choice_labels(table, "selected", labels, decimal, options)
        targets = _decode_choices(_encode_labels(labels, positions, options), list(positions))
    if len(invalid := labels[is_answer & targets.isna()]):
        location = f"row {invalid.index[0]}, column {quote_text(str(column.name))}"
        raise TrialFileError(
            t"{location}: {quote_text(invalid.iloc[0])} is no position; list them as {OptionName.LABELS}"
        )
    return targets


def _read_numbers(column: pd.Series, decimal: str, options: ReadOptions) -> pd.Series:
    """A word or a list of key presses is no answer, but a malformed number, such as 3O, is an error."""

    def select_number(cell: str) -> str:
        text = select_press(cell, options.press)
        return text if re.search(r"\d", text) and len(parse_list(text)) == 1 else ""

    return to_numbers(column, decimal, select_number)


def _list_choice_labels(
    table: pd.DataFrame, field: str, labels: pd.Series, decimal: str, options: ReadOptions
) -> LabelsByChoice:
    """The labels that mean each answer."""
    slot_count = count_slots([*table.columns, *options.columns])
    is_best_of = options.task == "best_of" or (options.task is None and slot_count > 2)
    if listed := parse_labels(options.labels):
        choices = _list_ordered_choices(field, is_best_of, options.task == "pair" or slot_count == 2)
        if not 2 <= len(listed) <= len(choices):
            raise TrialFileError(t"{OptionName.LABELS} needs 2 to {len(choices)} labels, got {len(listed)}")
        return {choice: [label] for choice, label in zip(choices, listed, strict=False)}
    if options.has_labels:
        if options.positive is None or options.negative is None:
            raise TrialFileError(
                t"give both the {OptionName.POSITIVE} and the {OptionName.NEGATIVE} labels. {_describe_labels(labels)}"
            )
        sides: tuple[Choice, Choice] = ("a", "b") if options.task == "pair" else (1, 0)
        return dict(zip(sides, map(parse_labels, (options.positive, options.negative)), strict=True))

    present = {label.lower() for label in count_labels(labels)}
    letters = OPTION_NAMES[: slot_count or None] if is_best_of else ("a", "b", *[TIE] * options.allows_ties)
    is_comparison = options.task in ("pair", "best_of") if options.task else not present.isdisjoint(letters)
    defaults: LabelsByChoice = {1: ["1", "true"], 0: ["0", "false"]}
    advice = t"1 (yes, or correct) and 0, as {OptionName.POSITIVE} and {OptionName.NEGATIVE}"
    if is_comparison:
        defaults = {letter: [letter] for letter in letters}
        advice = t"side a and side b, as {OptionName.POSITIVE} and {OptionName.NEGATIVE}"
    if is_comparison and is_best_of:
        advice = t"each option, as {OptionName.LABELS}"
    else:
        check_not_counts(table, labels.mask(labels.isin(parse_labels(options.timeout))).dropna(), decimal)
    # A file coded 1 and 2 must not read as one in which every answer was yes.
    codes = _encode_labels(
        pd.Series([label for label in count_labels(labels) if not is_blank(label)]), defaults, options
    )
    if (codes == OTHER).any() and codes[codes >= 0].nunique() < 2:
        raise TrialFileError(t"say which labels mean {advice}. {_describe_labels(labels)}")
    return defaults


def _list_ordered_choices(field: str, is_best_of: bool, is_pair: bool) -> tuple[Choice, ...]:
    """The answers that the option `labels` lists, in its order."""
    if field in ("rating", "selected"):
        return tuple(range(1, MAX_SCALE_LEVELS + 1) if field == "rating" else range(MAX_ALTERNATIVES))
    if field == "choice" and (is_best_of or is_pair):
        return OPTION_NAMES if is_best_of else ("a", "b", TIE)
    raise TrialFileError(
        t"{OptionName.LABELS} needs {OptionName.RATING}, {OptionName.SELECTED}, or {OptionName.TASK} pair or best_of"
    )


def _encode_labels(labels: pd.Series, choices: LabelsByChoice, options: ReadOptions) -> pd.Series:
    code_by_label: dict[str, int] = {}
    for code, synonyms in [*enumerate(choices.values()), (TIMEOUT, parse_labels(options.timeout))]:
        for label in synonyms:
            if code_by_label.setdefault(label, code) != code:
                raise TrialFileError(f"the label {quote_text(label)} is given two meanings")
    return map_distinct(labels, partial(_get_code, code_by_label), np.int8)


def _get_code(code_by_label: dict[str, int], label: str) -> int:
    """Letter case is ignored, as for a key pressed with Caps Lock, unless the labels differ only in case."""
    matches = {code_by_label[match] for match in find_matches(label, code_by_label)}
    return matches.pop() if len(matches) == 1 else OTHER


def _decode_choices(codes: pd.Series, choices: list[Choice]) -> pd.Series:
    return map_distinct(codes, lambda code: choices[code] if code >= 0 else np.nan)


def _describe_labels(labels: pd.Series) -> str:
    counts = format_list(f"{quote_text(label)} ({count:,})" for label, count in count_labels(labels).items())
    return f"The column {quote_text(str(labels.name))} holds {counts}"
