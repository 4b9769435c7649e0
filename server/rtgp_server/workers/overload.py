"""Which sessions get the economy mode, from the measured queue and utilization of a pool.

A return to the full mode costs a session a catch-up fit. So a session enters the economy mode as soon as it meets a
queue, but leaves it only while the workers have spare time, and sessions leave one by one.
"""

import math

from cachetools import LRUCache

OVERLOAD_WAIT_S = 0.1
"""A pool is overloaded if a job has waited this long when it starts, and others are still waiting."""
MAX_RECOVERY_UTILIZATION = 0.4
MIN_RECOVERY_INTERVAL_S = 1.0
UTILIZATION_TIME_CONSTANT_S = 3.0
_MAX_TRACKED_KEYS = 10_000


class OverloadTracker:
    """Every `now` is a time on the monotonic clock."""

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._economy_keys: LRUCache[str, bool] = LRUCache(_MAX_TRACKED_KEYS)
        self._utilization, self._updated_at, self._recovered_at = 0.0, -math.inf, -math.inf

    def record_job(self, duration_s: float, now: float) -> None:
        increment = duration_s / (UTILIZATION_TIME_CONSTANT_S * self._worker_count)
        self._utilization, self._updated_at = self._compute_utilization(now) + increment, now

    def select_economy(self, key: str, wait_s: float, waiting_count: int, now: float) -> bool:
        """Decide for a job that starts after `wait_s`, with `waiting_count` others in the queue."""
        if waiting_count and wait_s > OVERLOAD_WAIT_S:
            self._economy_keys[key] = True
        elif (
            self._economy_keys.get(key)
            and self._compute_utilization(now) < MAX_RECOVERY_UTILIZATION
            and now - self._recovered_at >= MIN_RECOVERY_INTERVAL_S
        ):
            del self._economy_keys[key]
            self._recovered_at = now
        return key in self._economy_keys

    def _compute_utilization(self, now: float) -> float:
        """The exponentially weighted fraction of time that the workers have spent on jobs."""
        return self._utilization * math.exp((self._updated_at - now) / UTILIZATION_TIME_CONSTANT_S)
