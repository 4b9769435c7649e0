"""Computing the estimates of finished sessions in the background, so that lists and exports fit nothing."""

from operator import attrgetter

from cachetools import TTLCache
from starlette.concurrency import run_in_threadpool

from rtgp.analysis.participants import select_threshold_parameter, select_voting_sessions
from rtgp.design.errors import FieldError
from rtgp_server.services.background import Refresher
from rtgp_server.storage import estimates
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import get_definition
from rtgp_server.storage.history import load_history
from rtgp_server.storage.sessions import MAX_SESSIONS_PER_EXPERIMENT, SessionSummary, list_session_summaries
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.registry import Job

RETRY_DELAY_S = 600
"""After a failed fit, the time until the same data are fitted again."""


class EstimateBuilder:
    def __init__(self, database: Database, pool: WorkerPool) -> None:
        self._database, self._pool = database, pool
        self._failed_versions: TTLCache[str, int] = TTLCache(MAX_SESSIONS_PER_EXPERIMENT, RETRY_DELAY_S)
        self.refresh = Refresher(self._build_estimates, "the stored estimates").request_update

    def has_failed(self, session: SessionSummary) -> bool:
        return self._failed_versions.get(session.id) == session.data_version

    async def _build_estimates(self, experiment_id: str) -> None:
        await self._build_missing(experiment_id, None)
        if along := await run_in_threadpool(self._find_common_parameter, experiment_id):
            await self._build_missing(experiment_id, along)

    async def _build_missing(self, experiment_id: str, along: str | None) -> None:
        database = self._database
        for session in await run_in_threadpool(
            estimates.list_sessions_without_estimate, database, experiment_id, along
        ):
            if self.has_failed(session):
                continue
            history = await run_in_threadpool(load_history, database, session)
            try:
                # One affinity key for all experiments, so that this occupies at most one worker.
                estimate = await self._pool.run_job(Job.ESTIMATE, history, None, along, affinity_key="stored estimates")
            except FieldError, JobFailedError:
                self._failed_versions[session.id] = session.data_version
            else:
                estimate = await run_in_threadpool(estimates.add_quality_warnings, estimate, history)
                await run_in_threadpool(estimates.store_estimate, database, session, along, estimate)

    def _find_common_parameter(self, experiment_id: str) -> str | None:
        """Return the parameter along which the estimates file reads all thresholds, if the fits have to select one."""
        experiment = get_definition(self._database, experiment_id)
        if not experiment.infers_threshold_parameter:
            return None
        sessions = list_session_summaries(self._database, experiment_id)
        voters = select_voting_sessions(experiment, sessions, attrgetter("counted_trials"))
        return select_threshold_parameter(
            filter(None, (estimates.find_estimate(self._database, each.id) for each in voters))
        )
