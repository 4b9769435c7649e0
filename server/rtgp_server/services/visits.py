"""The prior with which an enrolled person starts another visit."""

import asyncio
import logging

from starlette.concurrency import run_in_threadpool

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.trials import has_answers
from rtgp.session.log import select_applicable_prior
from rtgp_server.errors import ServiceUnavailableError
from rtgp_server.storage.database import Database
from rtgp_server.storage.history import load_study_session
from rtgp_server.storage.people import Person
from rtgp_server.storage.populations import FittedPrior, find_active_prior
from rtgp_server.storage.sessions import SessionSummary, list_person_sessions
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.registry import Job

WAIT_TIMEOUT_S = 10
"""Below the clients' request timeouts."""
RESULT_LIFETIME_S = 10
"""How long a fitted prior is kept for the retry of a request that timed out."""

log = logging.getLogger(__name__)


class VisitPriorBuilder:
    def __init__(self, database: Database, pool: WorkerPool) -> None:
        self._database, self._pool = database, pool
        self._tasks: dict[object, asyncio.Task[FittedPrior | None]] = {}

    async def get_prior(self, experiment: Experiment, person: Person) -> FittedPrior | None:
        """Return None for a first visit, a model that takes no prior, or a fit that failed."""
        if not experiment.model_traits.has_utility or experiment.gp.priors == "paper":
            return None
        sessions = await run_in_threadpool(list_person_sessions, self._database, person.experiment_id, person.id)
        earlier = [session for session in sessions if session.finished_trials and not session.exclusion_reason]
        if not earlier:
            return None
        key = tuple((session.id, session.data_version) for session in earlier)
        if (task := self._tasks.get(key)) is None:
            task = self._tasks[key] = asyncio.create_task(self._fit_prior(experiment, person, earlier))
            task.add_done_callback(lambda done: done.get_loop().call_later(RESULT_LIFETIME_S, self._tasks.pop, key))
        await asyncio.wait([task], timeout=WAIT_TIMEOUT_S)
        if not task.done():
            raise ServiceUnavailableError("the participant's earlier visits are still being fitted")
        return task.result()

    async def _fit_prior(
        self, experiment: Experiment, person: Person, earlier: list[SessionSummary]
    ) -> FittedPrior | None:
        loaded = [await run_in_threadpool(load_study_session, self._database, each, person.id) for each in earlier]
        if not any(has_answers(session.trials) for session in loaded):
            return None
        members, population = {session.id: session.data_version for session in earlier}, None
        active = await run_in_threadpool(find_active_prior, self._database, person.experiment_id)
        if active and not active.members.keys() & members:  # or the person's trials would count twice
            members, population = members | active.members, select_applicable_prior(experiment, active.prior)
        try:
            prior = await self._pool.run_job(
                Job.BUILD_VISIT_PRIOR, experiment, loaded, population, affinity_key=person.id
            )
        except FieldError, JobFailedError:
            log.warning("person %s: the visit starts without its prior, as the fit failed", person.id)
            return None
        return FittedPrior(prior, members)
