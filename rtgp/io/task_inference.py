"""Infer the task and its response settings from a table of trials."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rtgp.design.column_names import find_standard_column
from rtgp.design.experiment import MAX_ALTERNATIVES, MAX_SCALE_LEVELS
from rtgp.design.response_types import OPTION_NAMES, TIE
from rtgp.design.stimulus_layouts import COMPARISONS, PAIR, SINGLE, StimulusLayout
from rtgp.io.answers import count_slots
from rtgp.io.columns import split_words
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.options import ReadOptions, parse_labels
from rtgp.io.text import format_list, quote_text

_ACCURACY_WORDS = re.compile(r"\b((is|n|num|p)?corr(ect)?|correctness|incorrect|acc|accuracy|accurate|success|score)\b")


@dataclass
class InferredTask:
    settings: dict[str, Any]
    """`task` and the other keys of an experiment that describe its responses."""
    layout: StimulusLayout = SINGLE
    answer_columns: list[str] = field(default_factory=list)
    """Columns that hold responses, and so are no parameters."""
    notes: list[Message] = field(default_factory=list)


def infer_task(
    table: pd.DataFrame,
    answer_fields: Collection[str],
    options: ReadOptions,
    parameters: Collection[str],
    chance: float | None,
) -> InferredTask:
    """`answer_fields` holds each file's `ReadLog.answer_field`."""
    fields = {"choice" if name == "selected" else name for name in answer_fields}
    if len(fields) > 1:
        raise TrialFileError(f"the files hold different kinds of response: {format_list(sorted(fields))}")
    if (answer_field := fields.pop()) != "choice":
        column = find_standard_column(table.columns, answer_field, parameters) or answer_field
        task = _infer_ratings(table[column], options) if answer_field == "rating" else _infer_values(options)
        task.answer_columns.append(column)
    else:
        is_comparison = options.task in ("pair", "best_of") or table["choice"].isin([*OPTION_NAMES, TIE]).any()
        task = _infer_comparison(table, options) if is_comparison else _infer_choice(table, options, parameters, chance)
        if confidence_column := find_standard_column(table.columns, "confidence", parameters):
            _add_confidence(task, table.loc[table["choice"].notna(), confidence_column].dropna())
    if chance is not None:
        task.settings["chance"] = chance
    return task


def find_position_columns(table: pd.DataFrame, parameters: Collection[str] = ()) -> list[str]:
    """The columns `target` and `selected`, if `choice` says whether they are equal; else none."""
    target, selected = (find_standard_column(table.columns, name, parameters) for name in ("target", "selected"))
    if target is None or selected is None:
        return []
    answered = table[[target, selected, "choice"]].dropna()
    is_consistent = (answered[target] == answered[selected]) == (answered["choice"] == 1)
    return [target, selected] if len(answered) and is_consistent.all() else []


def _infer_ratings(ratings: pd.Series, options: ReadOptions) -> InferredTask:
    if not _is_scale(ratings.dropna()):
        raise TrialFileError(
            t"ratings must be whole numbers from 1 to at most {MAX_SCALE_LEVELS}, and these run from "
            t"{format(ratings.min(), 'g')} to {format(ratings.max(), 'g')}. "
            t"List the scale's {OptionName.LABELS} in order, or name the column as {OptionName.VALUE}"
        )
    level_count = len(parse_labels(options.labels)) or max(int(ratings.fillna(1).max()), 2)
    note = f"The responses are taken as ratings from 1 to {level_count}."
    return InferredTask({"task": "rating", "rating_levels": level_count}, notes=[note])


def _infer_values(options: ReadOptions) -> InferredTask:
    notes: list[Message] = [] if options.task or options.value else ["The column 'value' is taken as the response."]
    return InferredTask({"task": "continuous"}, notes=notes)


def _infer_comparison(table: pd.DataFrame, options: ReadOptions) -> InferredTask:
    slot_count = count_slots(table.columns)
    if options.task == "pair" or (options.task is None and slot_count < 3):
        return InferredTask({"task": "pair", "allow_ties": bool((table["choice"] == TIE).any())}, PAIR)
    option_count = max(slot_count, len(parse_labels(options.labels)), 3)
    return InferredTask({"task": "best_of", "option_count": option_count}, COMPARISONS[option_count])


def _infer_choice(
    table: pd.DataFrame, options: ReadOptions, parameters: Collection[str], chance: float | None
) -> InferredTask:
    if options.task != "yes_no" and (columns := find_position_columns(table, parameters)):
        return _infer_alternatives(table.loc[table["choice"].notna(), columns], options, chance)
    if options.task == "forced_choice" and chance is None:
        note = t"A guess is taken to be right half the time. With more than two options, give the {OptionName.CHANCE}."
        return InferredTask({"task": options.task}, notes=[note])
    if options.task:
        return InferredTask({"task": options.task})
    for name in (options.choice or "", *parse_labels(options.positive), *parse_labels(options.negative)):
        if _ACCURACY_WORDS.search(split_words(name)):
            raise TrialFileError(
                t"{quote_text(name)} suggests that the responses mean correct or not, so that a guess is often right. "
                t"Give {OptionName.TASK} forced_choice, or yes_no if they mean yes or no"
            )
    note = t"The choices are taken as yes or no. If they mean correct or not, the {OptionName.TASK} is forced_choice."
    return InferredTask({"task": "yes_no"}, notes=[note])


def _infer_alternatives(positions: pd.DataFrame, options: ReadOptions, chance: float | None) -> InferredTask:
    """Positions that are not numbered from 0 give only the probability of a correct guess."""
    labels = {label for _, column in positions.items() for label in column.dropna().unique()}
    is_from_zero = 0 in labels and labels <= set(range(MAX_ALTERNATIVES))
    count = len(parse_labels(options.labels)) or max(int(max(labels)) + 1 if is_from_zero else len(labels), 2)
    task = InferredTask({"task": "forced_choice"}, answer_columns=list(positions.columns))
    if chance is None:
        task.notes.append(f"The task is taken as a forced choice among {count} alternatives.")
    if labels <= set(range(count)) and (chance is None or round(1 / chance) == count):
        task.settings["alternatives"] = count
    else:
        task.settings["chance"] = 1 / count
    return task


def _add_confidence(task: InferredTask, confidences: pd.Series) -> None:
    task.answer_columns.append(str(confidences.name))
    if not _is_scale(confidences):
        task.notes.append(f"Confidence is not used, as it is not in whole numbers from 1 to {MAX_SCALE_LEVELS}.")
    elif len(confidences):
        task.settings["confidence_levels"] = level_count = max(int(confidences.max()), 2)
        task.notes.append(f"Confidence is taken to run from 1 to {level_count}.")


def _is_scale(numbers: pd.Series) -> bool:
    return bool(numbers.isin(range(1, MAX_SCALE_LEVELS + 1)).all())
