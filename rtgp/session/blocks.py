"""Blocks of trials, and the region that the next trial must lie in."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from rtgp.design.experiment import Experiment
from rtgp.design.region import Region, create_empty_region_error
from rtgp.design.trials import Trial
from rtgp.design.types import Value
from rtgp.session.history import History

MAX_BALANCE_ATTEMPTS = 64


def get_block(experiment: Experiment, counted_trials: int) -> int:
    """The block, from 0, of the trial that follows `counted_trials` finished ones. Practice does not count."""
    return counted_trials // experiment.schedule.block_size if experiment.schedule.block_size else 0


def follows_break(experiment: Experiment, counted_trials: int) -> bool:
    """Whether that trial is the first of a block after the first."""
    return counted_trials > 0 and get_block(experiment, counted_trials) > get_block(experiment, counted_trials - 1)


def count_trials(trials: Sequence[Trial]) -> int:
    return sum(trial.source != "practice" for trial in trials)


def create_region(history: History, is_balanced: bool = True) -> Region:
    """Raises a `FieldError` if `history.fixed` makes the region empty. Balance is dropped if it would do so."""
    experiment = history.experiment
    proposed = [trial.proposed for trial in history.trials if trial.proposed is not None]
    names = [name for name in experiment.schedule.balance if name not in history.fixed] if is_balanced else []
    orders = [_order_values(history, name) for name in names]
    combinations: Iterator[tuple[Value, ...]] = itertools.islice(itertools.product(*orders), MAX_BALANCE_ATTEMPTS)
    for values in itertools.chain(combinations, [()] if names else []):
        region = Region(experiment.space, proposed, {**history.fixed, **dict(zip(names, values, strict=False))})
        if not region.is_restricted or region.sample_stimulus(np.random.default_rng(0)):
            return region
    raise create_empty_region_error(region)


def _order_values(history: History, name: str) -> list[Value]:
    """A balanced parameter's values, in random order weighted by how many trials each lacks in this block.

    Once none lacks any, the least frequent comes first. Without `block_size`, the session is one block.
    """
    experiment, values = history.experiment, history.experiment.space.list_values(name)
    counted = [trial for trial in history.trials if trial.source != "practice"]
    block_size = experiment.schedule.block_size
    start = get_block(experiment, len(counted)) * (block_size or 0)
    shown = [(trial.proposed or trial.stimulus)[name] for trial in counted[start:]]
    counts = np.array([shown.count(value) for value in values])
    quota = min(block_size, experiment.stop.max_trials - start) // len(values) if block_size else 0
    keys = np.random.default_rng([history.seed, len(history.trials), *name.encode()]).exponential(size=len(values))
    missing = np.maximum(quota - counts, 0)
    return [values[index] for index in np.lexsort((keys, counts, -missing / keys))]
