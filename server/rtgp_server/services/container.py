"""The long-lived objects that routes depend on."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread
from starlette.concurrency import run_in_threadpool

from rtgp_server.auth.keys import ResearcherKey
from rtgp_server.services.estimates import EstimateBuilder
from rtgp_server.services.monitoring import Metrics
from rtgp_server.services.population import PopulationBuilder
from rtgp_server.services.proposals import Proposer
from rtgp_server.services.studies import StudyBuilder
from rtgp_server.services.visits import VisitPriorBuilder
from rtgp_server.settings import Settings
from rtgp_server.storage.database import MAX_PENDING_WRITES, Database
from rtgp_server.storage.eviction import evict_deleted_rows
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.registry import Job

READER_THREAD_COUNT = 40
"""Threads beyond `MAX_PENDING_WRITES`, so that reads are served while writes wait for a lock."""
CACHE_SWEEP_INTERVAL_S = 5
"""How often the caches drop what another replica has deleted."""

log = logging.getLogger(__name__)


class Services:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.key = ResearcherKey(settings, database)
        # Fits have a lower priority than the web process, which must store responses and send fallbacks under load.
        self.proposal_pool = WorkerPool(settings.workers, settings.job_timeout_s, niceness=3, warm_up=Job.WARM_UP)
        # Estimates and figures have processes of their own, at a still lower priority, so that no trial waits for one.
        self.analysis_pool = WorkerPool(max(2, settings.workers // 2), settings.job_timeout_s, niceness=13)
        self.metrics = Metrics({"fitters": self.proposal_pool, "readers": self.analysis_pool})
        self.proposer = Proposer(database, self.proposal_pool, self.analysis_pool, self.metrics)
        self.population = PopulationBuilder(database, self.analysis_pool)
        self.visits = VisitPriorBuilder(database, self.analysis_pool)
        self.studies = StudyBuilder(database, settings.job_timeout_s)
        self.estimates = EstimateBuilder(database, self.analysis_pool)

    async def refresh_results(self, experiment_id: str) -> None:
        """Start to update what is computed from the experiment's finished sessions."""
        await self.population.refresh_prior(experiment_id)
        self.estimates.refresh(experiment_id)

    def clear_worker_caches(self) -> None:
        """Workers cache trials, and fits by a digest of their data, so a deletion has to clear all of them."""
        for pool in (self.proposal_pool, self.analysis_pool):
            pool.clear_histories()
            pool.broadcast_job(Job.CLEAR_FIT_CACHE)

    @asynccontextmanager
    async def run_lifespan(self, _app: object) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = MAX_PENDING_WRITES + READER_THREAD_COUNT
        async with self.analysis_pool.run_workers(), self.proposal_pool.run_workers():
            sweep_task = asyncio.create_task(self._sweep_caches())
            try:
                yield
            finally:
                sweep_task.cancel()

    async def _sweep_caches(self) -> None:
        while True:
            await asyncio.sleep(CACHE_SWEEP_INTERVAL_S)
            try:
                if await run_in_threadpool(evict_deleted_rows, self.database):
                    self.clear_worker_caches()
            except Exception as error:  # the database is unavailable, and the next sweep retries
                log.error("cannot sweep the caches: %s", type(error).__name__)
