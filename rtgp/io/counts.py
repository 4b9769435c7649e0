"""Read tables of counts, in which a row stands for several trials of one stimulus."""

import numpy as np
import pandas as pd

from rtgp.io.columns import find_columns_with_words, to_numbers
from rtgp.io.errors import OptionName, TrialFileError
from rtgp.io.text import format_list, is_blank, parse_number, quote_text

MAX_EXPANDED_TRIALS = 1_000_000
MAX_ERROR_CODE_FRACTION = 0.25
"""Numbers other than 0 and 1 are read as error codes, such as 99, in at most this fraction of rows."""
_TOTAL_WORDS = r"n|totals?|n?trials|ntot(al)?|count|reps|repeats|repetitions|presentations|out of"


def check_not_counts(table: pd.DataFrame, labels: pd.Series, decimal: str) -> None:
    """Raise if the unlabelled responses look like counts or proportions, which reading as 0 and 1 would drop."""
    numbers = {label: parse_number(label, decimal) for label in labels.unique() if not is_blank(label)}
    others = [label for label, number in numbers.items() if number is not None and number > 0 and number != 1]
    if not others:
        return
    largest = max(numbers[label] or 0 for label in others)
    candidates = [
        name
        for name in find_columns_with_words(table, _TOTAL_WORDS)
        if name != labels.name and pd.to_numeric(table[name], errors="coerce").min() >= 1
        if pd.to_numeric(table[name], errors="coerce").max() >= largest
    ]
    is_frequent = labels.isin(others).mean() > MAX_ERROR_CODE_FRACTION
    is_two_codes = len(numbers) == 2 and not candidates  # such as 1 and 2, which need labels
    if (is_frequent or len(others) > 2) and not is_two_codes:
        columns = candidates or [name for name in table.columns if name != labels.name]
        raise TrialFileError(
            t"the column {quote_text(str(labels.name))} holds {format_list(map(quote_text, others), 5)} "
            t"and not only 0 and 1. "
            t"If these are counts, name the column of totals as {OptionName.TOTAL}. "
            t"Candidates: {format_list(map(quote_text, columns), 30)}. "
            t"If they are response codes, give {OptionName.POSITIVE} and {OptionName.NEGATIVE}; "
            t"for ratings or other numbers, name the column as {OptionName.RATING} or {OptionName.VALUE}"
        )


def expand_counts(positive_column: pd.Series, total_column: pd.Series, decimal: str) -> pd.Series:
    """Return one boolean choice for each counted trial, indexed by the row that it came from.

    `positive_column` holds counts, or proportions if all are at most 1 and some are fractional. Counts have no trial
    order, so the result is shuffled with a fixed seed: sorted choices would look like a participant who repeats a key.
    """
    positives, totals = to_numbers(positive_column, decimal), to_numbers(total_column, decimal)
    if positives.max() <= 1 and (positives % 1 > 0).any():
        positives = (positives * totals).round()
    is_valid = (positives % 1 == 0) & (totals % 1 == 0) & (positives >= 0) & (positives <= totals)
    if not is_valid.all():
        row = is_valid.index[~is_valid][0]
        raise TrialFileError(
            f"row {row}: {quote_text(str(positive_column.name))} is {positives[row]:g} and "
            f"{quote_text(str(total_column.name))} is {totals[row]:g}; expected whole numbers with 0 <= count <= total"
        )
    if not 0 < totals.sum() <= MAX_EXPANDED_TRIALS:
        raise TrialFileError(f"the totals sum to {totals.sum():,.0f} trials; expected 1 to {MAX_EXPANDED_TRIALS:,}")
    rows = positives.repeat(totals.astype(int).tolist())
    choices = rows.groupby(level=0).cumcount().to_numpy() < rows.to_numpy()
    return pd.Series(choices, index=rows.index).iloc[np.random.default_rng(0).permutation(len(rows))]
