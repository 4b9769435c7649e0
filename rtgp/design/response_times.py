"""Response times that cannot be the durations of decisions. The quality checks report them, and fits omit them."""

import numpy as np
from numpy.typing import NDArray

from rtgp.design.parameters import Array

MIN_DECISION_TIME_S = 0.2
MIN_MEDIAN_S = 0.02
"""A shorter median is an error of the unit."""
MIN_RISING_RUN_LENGTH = 12
"""12 independent times are in increasing order with probability 1 / 12!, or 1 in 479 million."""


def compute_longest_run(mask: NDArray[np.bool_]) -> int:
    """The largest number of consecutive true values."""
    return int(np.diff(np.flatnonzero(np.concatenate([[True], ~mask, [True]]))).max()) - 1


def compute_rising_run_length(times_s: Array) -> int:
    """The length of the longest increasing run. It is long if the clock is not reset on each trial."""
    return 1 + compute_longest_run(np.diff(times_s) > 0)


def has_fixed_delay(times_s: Array) -> bool:
    """Whether the 5th percentile exceeds both 5 s and 85% of the median."""
    if len(times_s) < 20 or times_s.mean() < 4.5:  # the mean rules most sessions out at a tenth of the cost
        return False
    return bool(np.quantile(times_s, 0.05) > max(5, 0.85 * np.median(times_s)))


def has_fast_guesses(times_s: Array) -> bool:
    """Whether at least 5 times and 10% are too short for a decision, and a wrong unit is not the cause."""
    fast_count = np.count_nonzero(times_s < MIN_DECISION_TIME_S)
    return bool(fast_count >= max(5, 0.1 * len(times_s)) and np.median(times_s) >= MIN_MEDIAN_S)


def find_impossible_times(times_s: Array) -> NDArray[np.bool_]:
    """A mask over a session's times, in trial order. A wrong unit masks nothing, since fits are scale-invariant."""
    if compute_rising_run_length(times_s) >= MIN_RISING_RUN_LENGTH or has_fixed_delay(times_s):
        return np.ones(len(times_s), dtype=bool)
    return (times_s < MIN_DECISION_TIME_S) & has_fast_guesses(times_s)
