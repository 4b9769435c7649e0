import asyncio

from rtgp.design.experiment import Experiment
from rtgp.design.trials import Response
from rtgp.session.history import Proposal
from rtgp_server.services.monitoring import Metrics
from rtgp_server.services.proposals import MAX_COLD_FIT_TRIALS, Proposer
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import create_experiment
from rtgp_server.storage.imports import create_imported_row, import_trials
from rtgp_server.storage.session_starts import start_session
from rtgp_server.storage.sessions import get_session
from rtgp_server.storage.trials import store_response
from rtgp_server.workers.process import JobFailedError
from tests.support.api import ONE_PARAMETER_EXPERIMENT


class FailingPool:
    """Fails every fit before trial 10, and records the index of each attempt."""

    def __init__(self):
        self.attempted_indices = []

    async def run_job(self, job, history, **options):
        index = len(history.trials)
        self.attempted_indices.append(index)
        if index < 10:
            raise JobFailedError("the worker died")
        return Proposal(index, {"x": 0.5}, "model", None)


def test_a_crashing_fit_is_retried_with_exponential_backoff(tmp_path):
    async def run_trials(database, session_id):
        proposer, sources = Proposer(database, pool, pool, Metrics({})), []
        for index in range(17):
            session, trial = await proposer.get_next_trial(get_session(database, session_id), {})
            await store_response(database, session, index, Response(choice=1))
            sources.append(trial.source)
        return sources

    pool, definition = FailingPool(), {**ONE_PARAMETER_EXPERIMENT, "schedule": {"initial_trials": 0}}
    with Database(tmp_path / "rtgp.db") as database:
        experiment = create_experiment(database, Experiment.model_validate(definition))
        sources = asyncio.run(run_trials(database, start_session(database, experiment.id, "p1", "t").id))
    assert pool.attempted_indices == [0, 1, 3, 7, 15, 16]
    assert sources == ["fallback"] * 15 + ["model"] * 2


def test_a_cold_fit_of_a_large_import_runs_outside_the_proposal_pool(tmp_path):
    pool, slow_pool = FailingPool(), FailingPool()
    with Database(tmp_path / "rtgp.db") as database:
        stored = create_experiment(database, Experiment(**ONE_PARAMETER_EXPERIMENT, stop={"max_trials": 1000}))
        row = create_imported_row(stored.experiment, {"x": 0.5}, Response(choice=1))
        for count in (MAX_COLD_FIT_TRIALS, MAX_COLD_FIT_TRIALS + 1):
            session = import_trials(database, start_session(database, stored.id, "p1", str(count)), [row] * count)
            asyncio.run(Proposer(database, pool, slow_pool, Metrics({})).get_next_trial(session, {}))
    assert (pool.attempted_indices, slow_pool.attempted_indices) == ([MAX_COLD_FIT_TRIALS], [MAX_COLD_FIT_TRIALS + 1])
