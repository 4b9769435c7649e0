"""A process pool with fair scheduling, worker affinity, and replacement of dead workers.

Each job has an affinity key, usually a session id. A key has at most one running job, so none can monopolize the pool.
Its jobs prefer the worker that ran its last one, which has its trials and its fit cached.
Nothing polls: an idle pool uses no CPU.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import psutil
from cachetools import LRUCache

from rtgp_server.api.limits import MAX_WAITING_JOBS, MAX_WAITING_JOBS_PER_KEY
from rtgp_server.errors import ServiceUnavailableError, TooManyRequestsError
from rtgp_server.workers.overload import OverloadTracker
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.worker import Worker

AFFINITY_TIMEOUT_S = 0.1
"""How long a job waits for its key's last worker before it may take another."""
BLOCKED_TIMEOUT_S = 0.25
"""Once a job has run this long, the jobs that wait for its worker go to others in their turn."""
PREFETCH_DELAY_S = 0.005
"""Lets the HTTP response be sent first, in case the worker shares its core with the web process."""
_AFFINITY_CACHE_SIZE = 4096

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _QueuedJob:
    function_path: str
    arguments: tuple[Any, ...]
    affinity_key: str
    result: asyncio.Future[Any] | None = None
    """None for a prefetch job, whose result is discarded."""
    start_by: float = math.inf
    economy_arguments: tuple[Any, ...] | None = None
    enqueued_at: float = field(default_factory=time.monotonic)
    delay_elapsed: bool = False
    """True once `AFFINITY_TIMEOUT_S`, or `PREFETCH_DELAY_S` for a prefetch job, has elapsed since enqueueing."""
    timer: asyncio.TimerHandle | None = None


@dataclass(eq=False)
class _WorkerSlot:
    """The scheduling state of one worker, which persists when its process is replaced."""

    worker: Worker | None = None
    is_idle: bool = False
    job: _QueuedJob | None = None
    started_at: float = -math.inf
    """When its latest job started."""
    prefetch_jobs: dict[str, _QueuedJob] = field(default_factory=dict)
    """By affinity key, oldest first."""
    wakeup_event: asyncio.Event = field(default_factory=asyncio.Event)


class WorkerPool:
    def __init__(self, size: int, timeout_s: float, niceness: int = 0, warm_up: str = "os.getpid") -> None:
        """A worker accepts jobs only after it has run the function at the path `warm_up`."""
        self._slots = [_WorkerSlot() for _ in range(size)]
        self._timeout_s, self._niceness, self._warm_up = timeout_s, niceness, warm_up
        self._queue: list[_QueuedJob] = []
        self._slot_by_key: LRUCache[str, _WorkerSlot] = LRUCache(_AFFINITY_CACHE_SIZE)
        self._recent_assignments: deque[tuple[str, _WorkerSlot]] = deque(maxlen=4 * size)
        self._recent_durations_s = deque([0.0], maxlen=32)
        self._overload = OverloadTracker(size)
        self.restart_count = 0

    @property
    def waiting_count(self) -> int:
        return len(self._queue)

    @property
    def idle_count(self) -> int:
        return sum(slot.is_idle for slot in self._slots)

    @asynccontextmanager
    async def run_workers(self) -> AsyncIterator[None]:
        workers = await asyncio.gather(*map(self._start_worker, self._slots))
        supervisors = [
            asyncio.create_task(self._supervise_worker(*pair)) for pair in zip(self._slots, workers, strict=True)
        ]
        try:
            await asyncio.sleep(0)  # start every supervisor, so that cancelling it closes its worker
            yield
        finally:
            for supervisor in supervisors:
                supervisor.cancel()
            await asyncio.wait(supervisors)

    async def run_job(
        self,
        function_path: str,
        *arguments: Any,
        affinity_key: str,
        start_by: float = math.inf,
        economy_arguments: tuple[Any, ...] | None = None,
    ) -> Any:
        """Call the function at `function_path` in a worker. Its arguments and result are pickled.

        `economy_arguments` replace `arguments` if `OverloadTracker` selects them when the job starts.
        Raises the job's `FieldError`, `JobFailedError` for any other error, or `TimeoutError` if no worker is free by
        `start_by` on the monotonic clock. On cancellation, a queued job is dropped and a running one completes.
        """
        self._drop_prefetch_job(affinity_key)
        if sum(job.affinity_key == affinity_key for job in self._queue) >= MAX_WAITING_JOBS_PER_KEY:
            raise TooManyRequestsError(f"{MAX_WAITING_JOBS_PER_KEY} requests for this session are already queued")
        if self.waiting_count >= MAX_WAITING_JOBS:
            raise ServiceUnavailableError(f"the server is busy: {MAX_WAITING_JOBS} jobs are queued")
        queue_time_s = self.waiting_count * median(self._recent_durations_s) / len(self._slots)
        if time.monotonic() + queue_time_s > start_by:
            raise TimeoutError(f"estimated queue time {queue_time_s:.2f} s exceeds start_by")
        result = asyncio.get_running_loop().create_future()
        job = _QueuedJob(function_path, arguments, affinity_key, result, start_by, economy_arguments)
        self._queue.append(job)
        self._start_timer(job, AFFINITY_TIMEOUT_S)
        self._dispatch_jobs()
        return await result

    def broadcast_job(self, function_path: str) -> None:
        """Run the function once on each worker, when no other job waits for that worker. Results are discarded."""
        for index, slot in enumerate(self._slots):
            affinity_key = f"{function_path} on worker {index}"
            self._slot_by_key[affinity_key] = slot
            self.submit_prefetch_job(function_path, affinity_key=affinity_key)

    def clear_histories(self) -> None:
        """Each worker drops the histories that it holds when its next job starts."""
        for slot in self._slots:
            if slot.worker:
                slot.worker.clear_histories()

    def submit_prefetch_job(self, function_path: str, *arguments: Any, affinity_key: str) -> None:
        """Run a job on the key's worker if that becomes idle before the key's next job arrives."""
        self._drop_prefetch_job(affinity_key)
        slot = self._slot_by_key.get(affinity_key) or self._select_least_used_slot(self._slots)
        if len(slot.prefetch_jobs) < MAX_WAITING_JOBS:
            job = slot.prefetch_jobs[affinity_key] = _QueuedJob(function_path, arguments, affinity_key)
            self._start_timer(job, PREFETCH_DELAY_S)

    def _drop_prefetch_job(self, affinity_key: str) -> None:
        for slot in self._slots:
            slot.prefetch_jobs.pop(affinity_key, None)

    def _start_timer(self, job: _QueuedJob, delay_s: float) -> None:
        def mark_delay_elapsed() -> None:
            job.delay_elapsed = True
            self._dispatch_jobs()

        job.timer = asyncio.get_running_loop().call_later(delay_s, mark_delay_elapsed)

    def _dispatch_jobs(self) -> None:
        """Assign queued jobs to idle slots in FIFO order, then prefetch jobs to the slots that are still idle."""
        now = time.monotonic()
        for job in self._queue:
            if job.result and not job.result.done() and now > job.start_by:
                job.result.set_exception(TimeoutError("no worker was idle before start_by"))
        self._queue = [job for job in self._queue if not (job.result and job.result.done())]
        # Moving a job costs a refit, so an idle worker first takes those that have no other worker to wait for.
        for may_move in (False, True):
            for job in list(self._queue):
                if not self.idle_count:
                    return
                if slot := self._select_slot(job, may_move, now):
                    self._queue.remove(job)
                    if job.economy_arguments and self._overload.select_economy(
                        job.affinity_key, now - job.enqueued_at, self.waiting_count, now
                    ):
                        job.arguments = job.economy_arguments
                    self._assign_job(slot, job)
        for slot in self._slots:
            oldest_job = next(iter(slot.prefetch_jobs.values()), None)
            if slot.is_idle and oldest_job and oldest_job.delay_elapsed:
                self._assign_job(slot, slot.prefetch_jobs.pop(oldest_job.affinity_key))

    def _select_slot(self, job: _QueuedJob, may_move: bool, now: float) -> _WorkerSlot | None:
        if any(slot.job and slot.job.affinity_key == job.affinity_key for slot in self._slots):
            return None
        if preferred_slot := self._slot_by_key.get(job.affinity_key):
            if preferred_slot.is_idle:
                return preferred_slot
            is_blocked = now - preferred_slot.started_at > BLOCKED_TIMEOUT_S
            if not (job.delay_elapsed and (may_move or is_blocked)):
                return None
        return self._select_least_used_slot([slot for slot in self._slots if slot.is_idle])

    def _select_least_used_slot(self, slots: list[_WorkerSlot]) -> _WorkerSlot:
        """Select the slot with the fewest recent keys, so that alternating sessions are spread over the workers."""
        return min(slots, key=list(dict(self._recent_assignments).values()).count)

    def _assign_job(self, slot: _WorkerSlot, job: _QueuedJob) -> None:
        if job.timer:
            job.timer.cancel()
        self._slot_by_key[job.affinity_key] = slot
        self._recent_assignments.append((job.affinity_key, slot))
        slot.is_idle, slot.job, slot.started_at = False, job, time.monotonic()
        slot.wakeup_event.set()

    async def _start_worker(self, slot: _WorkerSlot) -> Worker:
        slot.worker = await Worker.start(self._niceness, self._warm_up, on_exit=slot.wakeup_event.set)
        return slot.worker

    async def _supervise_worker(self, slot: _WorkerSlot, worker: Worker) -> None:
        while True:
            try:
                await self._serve_jobs(slot, worker)
            finally:
                slot.is_idle = False
                worker.close()
            self.restart_count += 1
            log.warning("replacing a worker that died")
            while not worker.is_alive:
                try:
                    worker = await self._start_worker(slot)
                except (OSError, EOFError, JobFailedError, psutil.Error) as error:
                    log.error("cannot start a worker: %r", error)
                    await asyncio.sleep(1)

    async def _serve_jobs(self, slot: _WorkerSlot, worker: Worker) -> None:
        while worker.is_alive:
            slot.wakeup_event.clear()
            slot.is_idle = True
            self._dispatch_jobs()
            await slot.wakeup_event.wait()
            if slot.job:
                await self._execute_job(worker, slot.job)
                now = time.monotonic()
                self._overload.record_job(now - slot.started_at, now)
                if slot.job.result:
                    self._recent_durations_s.append(now - slot.started_at)
                slot.job = None

    async def _execute_job(self, worker: Worker, job: _QueuedJob) -> None:
        try:
            value = await worker.run_job(job.function_path, job.arguments, self._timeout_s, job.affinity_key)
        except Exception as error:
            if isinstance(error, JobFailedError):
                log.error("%s failed: %s", job.function_path, error)
            if job.result and not job.result.done():
                job.result.set_exception(error)
        else:
            if job.result and not job.result.done():
                job.result.set_result(value)
