"""The position of the target among a forced choice's `alternatives`."""

import numpy as np

from rtgp.session.blocks import count_trials
from rtgp.session.history import History

MAX_HORIZON_ROUNDS = 12
"""An imbalance is corrected over at most this many trials per position."""
MAX_WEIGHT_CHANGE = 0.5
"""The limit on each weight's distance from 1, so that no position is ever certain or impossible."""


def sample_target(history: History) -> int | None:
    """A random position, weighted towards those that have held fewer targets; None without `alternatives`.

    weight = 1 - excess / horizon, where `excess` is a position's count minus the mean count, and `horizon` is the
    number of trials per position that remain, plus one. Unlike shuffled cycles, this never determines a target from
    the earlier ones, which would raise the guess rate above chance.
    """
    alternatives = history.experiment.alternatives
    if alternatives is None:
        return None
    targets = [trial.target for trial in history.trials if trial.target is not None and trial.source != "practice"]
    counts = np.bincount(np.array(targets, dtype=int), minlength=alternatives)
    remaining_count = max(history.experiment.stop.max_trials - count_trials(history.trials), 0)
    horizon = min(remaining_count / alternatives + 1, MAX_HORIZON_ROUNDS)
    weights = 1 - np.clip((counts - counts.mean()) / horizon, -MAX_WEIGHT_CHANGE, MAX_WEIGHT_CHANGE)
    rng = np.random.default_rng([history.seed, len(history.trials), *b"target"])
    return int(rng.choice(alternatives, p=weights / weights.sum()))
