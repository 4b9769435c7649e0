"""From a request for the next trial to a stored proposal, within the experiment's `deadline_s`."""

import asyncio
import logging
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool

from rtgp.design.types import ParameterValues
from rtgp.session.blocks import create_region
from rtgp.session.history import Done, History, Proposal
from rtgp.session.log import LoggedTrial
from rtgp.session.schedule import create_fallback_proposal, get_scheduled_step
from rtgp.session.stopping import has_reached_max_trials
from rtgp_server.errors import ApiError
from rtgp_server.services.monitoring import Metrics
from rtgp_server.storage.database import Database
from rtgp_server.storage.history import get_pending_trial, is_history_cached, load_history
from rtgp_server.storage.sessions import StoredSession, get_session
from rtgp_server.storage.trials import store_step
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.registry import Job

# Fractions of `deadline_s`. Under overload a fit that starts late would end late, and every participant would get
# fallbacks while the workers stayed busy. The remainder is for storing and sending the trial.
START_DEADLINE_FRACTION = 0.7
FINISH_DEADLINE_FRACTION = 0.8
MAX_BACKOFF_TRIALS = 32
MAX_COLD_FIT_TRIALS = 500
"""A fit of more trials without a warm state, as after an import, would delay other sessions' proposals."""

log = logging.getLogger(__name__)


class Backoff(NamedTuple):
    failure_count: int = 0
    """Consecutive fits that crashed."""
    retry_index: int = 0
    """Trials before this index get a fallback without a fit."""


class Proposer:
    def __init__(self, database: Database, pool: WorkerPool, slow_pool: WorkerPool, metrics: Metrics) -> None:
        """`slow_pool` runs the fits that would block a worker of `pool` for seconds."""
        self._database, self._pool, self._slow_pool, self._metrics = database, pool, slow_pool, metrics
        self._proposal_tasks: dict[str, asyncio.Task[Proposal | None]] = {}
        self._backoffs: LRUCache[str, Backoff] = LRUCache(4096)

    async def get_next_trial(
        self, session: StoredSession, fixed: ParameterValues
    ) -> tuple[StoredSession, Proposal | LoggedTrial | None]:
        """Return the session and its pending trial, proposing one if necessary; no trial if the session has ended.

        Concurrent requests share one fit. Between replicas, the first proposal to be stored wins.
        """
        requested_at, session_id = time.monotonic(), session.id
        while session.end_reason is None:
            trial: Proposal | LoggedTrial | None = None
            if session.has_pending_trial:
                trial = await run_in_threadpool(get_pending_trial, self._database, session_id)
            elif session_id in self._proposal_tasks:
                # Shielded, since another request owns the task. Its error is shared, so lock waits do not add up.
                await asyncio.shield(self._proposal_tasks[session_id])
            else:
                task = self._proposal_tasks[session_id] = asyncio.create_task(
                    self._propose_trial(session, fixed, requested_at)
                )
                task.add_done_callback(lambda _: self._proposal_tasks.pop(session_id))
                trial = await task
            if trial:
                return session, trial
            session = await run_in_threadpool(get_session, self._database, session_id)
        return session, None

    async def _propose_trial(
        self, session: StoredSession, fixed: ParameterValues, requested_at: float
    ) -> Proposal | None:
        """Return None if the session ends here, or was changed concurrently."""
        if is_history_cached(self._database, session):
            history = replace(load_history(self._database, session), fixed=fixed)
        else:
            history = replace(await run_in_threadpool(load_history, self._database, session), fixed=fixed)
        if fixed:
            create_region(history)  # raises if nothing can be shown, which is no failure of the fit
        step = get_scheduled_step(history) or await self._fit_or_fall_back(session, history, requested_at)
        compute_s = time.monotonic() - requested_at
        is_stored = await store_step(self._database, session, history, step, compute_s)
        if not is_stored or isinstance(step, Done):
            return None
        self._metrics.proposal_seconds.labels(step.source).observe(compute_s)
        self._metrics.economy_proposals.inc(step.mode == "economy")
        is_last = has_reached_max_trials(history.experiment, session.counted_trials + 1)
        if step.probability is not None and step.mode == "full" and not is_last:
            pool = self._select_pool(replace(history, state=step.state))
            pool.submit_prefetch_job(Job.PREPARE, history, step, affinity_key=session.id)
        return step

    def _select_pool(self, history: History) -> WorkerPool:
        is_slow = len(history.trials) > MAX_COLD_FIT_TRIALS and not history.warm_state.members
        return self._slow_pool if is_slow else self._pool

    async def _fit_or_fall_back(self, session: StoredSession, history: History, requested_at: float) -> Proposal | Done:
        if session.next_index < self._backoffs.get(session.id, Backoff()).retry_index:
            cause = "is paused after repeated failures"
        else:
            deadline_s = history.experiment.deadline_s
            start_by = requested_at + START_DEADLINE_FRACTION * deadline_s
            # A task of its own, so that a crash after the deadline also counts towards the backoff.
            fit: asyncio.Task[Proposal | Done] = asyncio.create_task(
                self._select_pool(history).run_job(
                    Job.PROPOSE,
                    history,
                    affinity_key=session.id,
                    start_by=start_by,
                    economy_arguments=(replace(history, mode="economy"),),
                )
            )
            fit.add_done_callback(partial(self._update_backoff, session))
            await asyncio.wait([fit], timeout=requested_at + FINISH_DEADLINE_FRACTION * deadline_s - time.monotonic())
            if fit.done() and fit.exception() is None:
                return fit.result()
            cause = "failed" if fit.done() and not isinstance(fit.exception(), TimeoutError) else "was late"
        log.warning("session %s: trial %d is a fallback, as the fit %s", session.id, session.next_index, cause)
        return create_fallback_proposal(history)

    def _update_backoff(self, session: StoredSession, fit: asyncio.Task[Proposal | Done]) -> None:
        """After consecutive crashes, retry 1, 2, 4, ... trials later. An overloaded pool is not a crash."""
        if fit.cancelled() or isinstance(fit.exception(), TimeoutError | ApiError):
            return
        failure_count = self._backoffs.pop(session.id, Backoff()).failure_count
        if fit.exception():
            retry_index = session.next_index + min(2**failure_count, MAX_BACKOFF_TRIALS)
            self._backoffs[session.id] = Backoff(failure_count + 1, retry_index)
