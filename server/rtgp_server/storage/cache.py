"""The parsed rows that one process keeps in memory."""

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cachetools import LRUCache

from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.design.results import QualityWarning
from rtgp.design.trials import Trial
from rtgp.session.history import WarmState

MAX_CACHED_TRIALS = 200_000
MAX_CACHED_WARNING_LISTS = 20_000
SESSION_OVERHEAD_TRIALS = 100
"""Added to each session's size, which limits a cache to 2,000 sessions."""


class RowCache[Value]:
    """A thread-safe LRU cache, keyed by the id of a row."""

    def __init__(self, max_size: int, get_size: Callable[[Value], int] = lambda _: 1) -> None:
        self._values: LRUCache[str, Value] = LRUCache(max_size, get_size)
        self._lock = threading.Lock()

    def get(self, row_id: str) -> Value | None:
        with self._lock:
            return self._values.get(row_id)

    def put(self, row_id: str, value: Value) -> Value:
        with self._lock:
            self._values[row_id] = value
        return value

    def list_ids(self) -> list[str]:
        with self._lock:
            return list(self._values)

    def evict(self, row_ids: Iterable[str]) -> None:
        with self._lock:
            for row_id in row_ids:
                self._values.pop(row_id, None)


class CachedTrials(NamedTuple):
    """A session's first finished trials. They do not change within one `revision` of the session."""

    revision: int
    trials: tuple[Trial, ...]


class CachedState(NamedTuple):
    """The warm state that this process stored last. Any later write of it changes `next_index` or `revision`."""

    next_index: int
    revision: int
    state: WarmState | None


class CachedDefinition(NamedTuple):
    version: int
    """The number of amendments."""
    experiment: Experiment


class CachedWarnings(NamedTuple):
    session_version: tuple[object, ...]
    warnings: list[QualityWarning]


class Caches:
    def __init__(self) -> None:
        self.definitions = RowCache[CachedDefinition](64)
        self.warnings = RowCache[CachedWarnings](MAX_CACHED_WARNING_LISTS)
        self.priors = RowCache[PopulationPrior](64)
        self.trials = RowCache[CachedTrials](MAX_CACHED_TRIALS, lambda each: len(each.trials) + SESSION_OVERHEAD_TRIALS)
        self.states = RowCache[CachedState](MAX_CACHED_TRIALS, lambda each: each.next_index + SESSION_OVERHEAD_TRIALS)
