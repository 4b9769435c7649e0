"""Sending a worker only the part of a `History` that it does not hold yet.

The encoder and the decoder at the two ends of a pipe make the same accesses to equal LRU caches, so the encoder knows
what the decoder holds. The worker thereby also keeps its parsed experiments, with their cached properties.
"""

from dataclasses import dataclass
from operator import is_
from typing import Any

from cachetools import LRUCache

from rtgp.design.trials import Trial
from rtgp.session.history import History
from rtgp_server.storage.cache import MAX_CACHED_TRIALS, SESSION_OVERHEAD_TRIALS

MAX_SHARED_OBJECTS = 256
_SHARED_FIELDS = ("experiment", "population")
"""The immutable objects that many sessions have in common."""


@dataclass(frozen=True)
class HistoryDelta:
    key: str
    kept_trial_count: int
    """The number of trials that the last history with this `key` had, or 0 if `new_trials` replaces them."""
    new_trials: list[Trial]
    shared_ids: dict[str, int]
    """The identity of each of `_SHARED_FIELDS`."""
    fields: dict[str, Any]
    """All other fields, and the shared ones that the decoder lacks."""


class _HistoryCache:
    def __init__(self) -> None:
        self._trials: LRUCache[str, list[Trial]] = LRUCache(
            MAX_CACHED_TRIALS, lambda trials: len(trials) + SESSION_OVERHEAD_TRIALS
        )
        self._shared_objects: LRUCache[int, object] = LRUCache(MAX_SHARED_OBJECTS)

    @property
    def is_empty(self) -> bool:
        return not self._shared_objects


class HistoryEncoder(_HistoryCache):
    def encode_history(self, key: str, history: History) -> HistoryDelta:
        fields, shared_ids = dict(vars(history)), {}
        trials, sent_trials = list(fields.pop("trials")), self._trials.get(key, [])
        # By identity: equality would ignore `Trial.proposed`.
        is_extension = len(sent_trials) <= len(trials) and all(map(is_, sent_trials, trials, strict=False))
        kept_count = len(sent_trials) if is_extension else 0
        self._trials[key] = trials
        for name in _SHARED_FIELDS:
            value = fields[name]
            shared_ids[name] = id(value)  # unique while the cache refers to `value`
            if id(value) in self._shared_objects:
                del fields[name]
            self._shared_objects[id(value)] = value
        return HistoryDelta(key, kept_count, trials[kept_count:], shared_ids, fields)


class HistoryDecoder(_HistoryCache):
    def decode_history(self, delta: HistoryDelta) -> History:
        trials = self._trials.get(delta.key, [])[: delta.kept_trial_count] + delta.new_trials
        self._trials[delta.key] = trials
        fields = dict(delta.fields)
        for name, shared_id in delta.shared_ids.items():
            if name not in fields:
                fields[name] = self._shared_objects[shared_id]
            self._shared_objects[shared_id] = fields[name]
        return History(trials=tuple(trials), **fields)
