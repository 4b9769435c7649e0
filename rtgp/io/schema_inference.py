"""Infer an experiment from a table of trials."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from rtgp.design.column_names import RESERVED_NAMES
from rtgp.design.errors import extract_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.parameters import MAX_CATEGORIES
from rtgp.design.space import ITEM
from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.io.columns import find_column, find_columns_with_words, require_column, to_labels
from rtgp.io.errors import OptionName, TrialFileError
from rtgp.io.export import find_exported_parameters
from rtgp.io.identity import DESIGN_COLUMNS, is_identity_column
from rtgp.io.task_inference import InferredTask
from rtgp.io.text import format_list, parse_number, quote_text

MAX_INFERRED_PARAMETERS = 12
_MEASUREMENT = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)? ?\D{0,4}")  # 0.5, or 0.5 deg
_NON_STIMULUS_NAME = re.compile(
    r"((trial|block|run|session|row|rep)([ _.]?(n|no|nr|num|number|index|id))?|index|id|date|timestamp|time|onset"
    r"|notes?|remarks?|comments?|correct|accuracy|confidence|response|\(column \d+\)|.*_in_file|rtgp_.*"
    r"|.*\.(started|stopped|this\w+))",  # PsychoPy's clocks and loop counters
    re.IGNORECASE,
)


def find_parameters(table: pd.DataFrame, layout: StimulusLayout = SINGLE, declared: Sequence[str] = ()) -> list[str]:
    """The columns of a table in rtgp's own format that describe the stimulus and vary.

    `declared` lists the stimulus columns, if the file's format states them.
    """
    exported = [name for name in declared if name in table] or find_exported_parameters(table.columns)
    names = exported or [name for name in table.columns if name.casefold() not in DESIGN_COLUMNS]
    if layout.is_comparison:
        stems = [name[:-2] for name in names if name.lower().endswith("_a")]
        names = [stem for stem in stems if all(find_column(table, stem + suffix) for suffix in layout.column_suffixes)]
    time_columns = find_columns_with_words(table, "rts?")
    return [
        name
        for name in names
        if name.lower() not in RESERVED_NAMES
        and (exported or not (name in time_columns or is_identity_column(name) or _NON_STIMULUS_NAME.fullmatch(name)))
        and _get_values(table, name, layout).nunique() > 1
    ]


def infer_experiment(table: pd.DataFrame, parameters: Sequence[str], task: InferredTask, name: str) -> Experiment:
    """Each parameter spans the values that it has in the table, and `item` alone gives a pool.

    Errors name a row by its label in the index.
    """
    stimuli: dict[str, Any]
    if list(parameters) == [ITEM]:
        stimuli = {"pool": sorted(to_labels(_get_values(table, ITEM, task.layout).dropna()).unique())}
    else:
        definitions = {
            column: _infer_parameter(_get_values(table, column, task.layout).dropna(), column) for column in parameters
        }
        has_range = any("low" in definition for definition in definitions.values())
        goal = {} if has_range or task.layout.is_comparison else {"kind": "optimum"}  # categories have no threshold
        stimuli = {"parameters": definitions, "goal": goal}
    try:
        return Experiment.model_validate({"name": name[:200], **task.settings, **stimuli})
    except ValidationError as error:
        raise TrialFileError(
            f"cannot infer an experiment from the columns {list(parameters)}: {extract_field_errors(error)[0]}"
        ) from None


def _get_values(table: pd.DataFrame, name: str, layout: StimulusLayout) -> pd.Series:
    values: pd.Series = pd.concat([table[require_column(table, name + suffix)] for suffix in layout.column_suffixes])
    return values


def _infer_parameter(values: pd.Series, name: str) -> dict[str, Any]:
    if values.dtype.kind not in "iuf":
        return _infer_categories(to_labels(values), name)
    numbers = np.unique(values[np.isfinite(values)]).tolist()
    if len(numbers) < 2:
        raise TrialFileError(t"{quote_text(name)} never varies, so it cannot be a {OptionName.PARAMETER}")
    low, high, median = numbers[0], numbers[-1], float(np.median(numbers))
    # Values that span decades and have a median near the geometric mean of the bounds are log-spaced.
    is_log_spaced = 0 < 20 * low <= high and abs(np.log(median / low) / np.log(high / low) - 0.5) < abs(
        (median - low) / (high - low) - 0.5
    )
    return {"low": low, "high": high, "scale": "log" if is_log_spaced else "linear"}


def _infer_categories(labels: pd.Series, name: str) -> dict[str, Any]:
    """Raise for a label that is probably a typing error, which would otherwise become one more category."""
    distinct_labels = labels.drop_duplicates()
    if labels.isin([label for label in distinct_labels if _MEASUREMENT.fullmatch(label)]).mean() >= 0.5:
        non_numeric_labels = distinct_labels[
            [parse_number(label) is None and parse_number(label, ",") is None for label in distinct_labels]
        ]
        row, label = next(iter((non_numeric_labels if len(non_numeric_labels) else distinct_labels).items()))
        raise TrialFileError(
            t"row {row}, column {quote_text(name)}: {quote_text(label)} is not a plain number. "
            t"If it is a category, list it in an {OptionName.EXPERIMENT} file"
        )
    spellings: dict[str, str] = {}
    for row, label in distinct_labels.items():
        earlier = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if earlier != label:
            raise TrialFileError(
                t"row {row}, column {quote_text(name)}: is {quote_text(label)} the same as {quote_text(earlier)}? "
                t"Spell them alike, or list both as categories in an {OptionName.EXPERIMENT} file"
            )
    if not 2 <= len(distinct_labels) <= MAX_CATEGORIES:
        raise TrialFileError(
            t"{quote_text(name)} has {len(distinct_labels)} different labels, and a {OptionName.PARAMETER} needs 2 to "
            t"{MAX_CATEGORIES}: {format_list(map(quote_text, distinct_labels), 5)}"
        )
    return {"categories": sorted(distinct_labels)}
