"""Keeping an experiment's population prior up to date with its finished sessions."""

import asyncio
import threading
from collections import defaultdict
from itertools import islice

from cachetools import LRUCache, TTLCache, cachedmethod
from starlette.concurrency import run_in_threadpool

from rtgp.analysis.quality_checks import run_quality_checks
from rtgp.design.population import MIN_PARTICIPANT_COUNT
from rtgp.design.trials import has_answers
from rtgp_server.errors import ServiceUnavailableError
from rtgp_server.services.background import Refresher
from rtgp_server.storage import populations
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import get_definition, get_experiment
from rtgp_server.storage.history import load_study_session, load_trials_uncached
from rtgp_server.storage.sessions import MAX_SESSIONS_PER_EXPERIMENT, SessionSummary, list_session_summaries
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.registry import Job

MAX_MEMBER_COUNT = 50
MIN_TRIAL_COUNT = 10
"""A session that was stopped or ran out of time with fewer trials says too little about its participant."""
IGNORED_WARNING_KINDS = {"fallbacks"}
"""Quality warnings about the server, and not about the participant's responses."""
FIRST_PRIOR_TIMEOUT_S = 20
RETRY_DELAY_S = 60
"""After a failed fit, the time until the same members are fitted again."""


class PopulationBuilder:
    def __init__(self, database: Database, pool: WorkerPool) -> None:
        self._database, self._pool = database, pool
        self._refresher = Refresher(self._build_prior, "the population prior")
        self._failed_members: TTLCache[str, populations.Members] = TTLCache(1024, RETRY_DELAY_S)
        self._eligibility_cache: LRUCache[object, bool] = LRUCache(4 * MAX_SESSIONS_PER_EXPERIMENT)
        self._cache_lock = threading.Lock()

    async def refresh_prior(self, experiment_id: str) -> asyncio.Task[None] | None:
        """Rebuild the prior in the background if its members have changed. Return None if the experiment uses none."""
        if not (await run_in_threadpool(get_definition, self._database, experiment_id)).population_prior:
            return None
        return self._refresher.request_update(experiment_id)

    async def wait_for_first_prior(self, experiment_id: str) -> None:
        """Wait for a build in progress, unless a prior is active already, even an outdated one."""
        task = await self.refresh_prior(experiment_id)
        if task and not await self._get_active_members(experiment_id):
            await asyncio.wait([task], timeout=FIRST_PRIOR_TIMEOUT_S)
            if not task.done() and not await self._get_active_members(experiment_id):
                raise ServiceUnavailableError("the population prior is still being built")

    async def _build_prior(self, experiment_id: str) -> None:
        sessions = await run_in_threadpool(self.select_members, experiment_id)
        members = {session.id: session.data_version for session in sessions}
        active_members = await self._get_active_members(experiment_id)
        if len(members) < MIN_PARTICIPANT_COUNT:
            if active_members:
                await run_in_threadpool(populations.deactivate_prior, self._database, experiment_id)
        elif members not in (active_members, self._failed_members.get(experiment_id)):
            experiment = (await run_in_threadpool(get_experiment, self._database, experiment_id)).experiment
            loaded = [await run_in_threadpool(load_study_session, self._database, each, each.id) for each in sessions]
            try:
                prior = await self._pool.run_job(Job.BUILD_POPULATION, experiment, loaded, affinity_key=experiment_id)
            except JobFailedError:
                self._failed_members[experiment_id] = members
                raise
            await run_in_threadpool(
                populations.activate_prior, self._database, experiment_id, populations.FittedPrior(prior, members)
            )

    def select_members(self, experiment_id: str) -> list[SessionSummary]:
        """Return the first eligible session under each name, for the first `MAX_MEMBER_COUNT` names to finish.

        Anyone with the link can start a session under any name, so a later session never replaces an earlier one, and
        an enrolled or imported person is separate from the other sessions under their name.
        """
        sessions_by_name = defaultdict(list)
        for session in list_session_summaries(self._database, experiment_id):
            if session.end_reason and not session.exclusion_reason:
                sessions_by_name[session.participant, session.person_id].append(session)
        groups = sorted(sessions_by_name.values(), key=lambda group: group[0].updated_at)
        first_eligible = (next(filter(self._is_eligible, group), None) for group in groups)
        return list(islice(filter(None, first_eligible), MAX_MEMBER_COUNT))

    @cachedmethod(
        lambda self: self._eligibility_cache,
        key=lambda _, session: (session.id, session.data_version),
        lock=lambda self: self._cache_lock,
    )
    def _is_eligible(self, session: SessionSummary) -> bool:
        if session.end_reason in ("stopped", "max_minutes") and session.counted_trials < MIN_TRIAL_COUNT:
            return False
        trials = load_trials_uncached(self._database, session.id)
        warnings = run_quality_checks(get_definition(self._database, session.experiment_id), trials)
        return has_answers(trials) and all(warning.kind in IGNORED_WARNING_KINDS for warning in warnings)

    async def _get_active_members(self, experiment_id: str) -> populations.Members:
        return await run_in_threadpool(populations.get_active_members, self._database, experiment_id)
