"""Faults that the server must tolerate, on both databases. Each has two replicas, which the tests kill and restart."""

import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from rtgp.session.log import SessionLog
from rtgp.session.replay import replay
from rtgp_server.workers.overload import OVERLOAD_WAIT_S
from tests.support.api import SPACE_FILLING_SCHEDULE, ApiTestClient, create_auth_header, get_json, simulate_trials
from tests.support.scripted_participants import Participant, audit_responses, create_plane_experiment
from tests.support.servers import LiveServer, is_running, wait_until

sqlite_only = pytest.mark.parametrize("replica_pair", ["sqlite"], indirect=True)
"""For faults of workers, in which the database has no part."""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def replica_pair(request, tmp_path_factory):
    """Started together on an empty database."""
    directory = tmp_path_factory.mktemp("replicas")
    database = request.getfixturevalue("postgres").create_database() if request.param == "postgres" else None
    with ExitStack() as stack:
        servers = [LiveServer(directory, database).start(wait=False) for _ in range(2)]
        for server in servers:
            stack.callback(server.stop)
        yield [stack.enter_context(ApiTestClient(server.wait())) for server in servers]


@pytest.fixture
def replicas(replica_pair):
    for api in replica_pair:
        if api.server.process.poll() is not None:
            api.server.start()
    return replica_pair


def wait_for_idle_proposal_worker(api):
    """Return the only proposal worker, once an earlier test's prefetch job or restart has finished."""
    wait_until(lambda: api.gauge("idle_workers") == 1, "the proposal worker to be idle")
    (worker,) = api.server.get_proposal_workers()
    return worker


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(server.environment["RTGP_PORT"]))) == 0


def test_kill_9_under_load_loses_nothing_and_leaves_no_orphan(replicas):
    api, server = replicas[0], replicas[0].server
    experiment, worker = (
        get_json(api.post("/v1/experiments", json=create_plane_experiment(18, deadline_s=120)), 201),
        wait_for_idle_proposal_worker(api),
    )
    participants = [Participant(server.url, experiment, seed) for seed in range(3)]
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(participant.run) for participant in participants]
        wait_until(lambda: sum(len(each.acknowledged) for each in participants) >= 35, "the first model trials")
        children = server.descendants()
        worker.suspend()  # even a hung worker must not outlive it
        server.restart()
        for run in runs:
            run.result()
    assert len(children) >= 4
    wait_until(lambda: not any(map(is_running, children)), "the workers to die", timeout_s=30)
    assert audit_responses(server.client(), participants) == {
        "acknowledged": 54,
        "lost": 0,
        "doubled": 0,
        "unfinished": 0,
    }
    for participant in participants:
        log = SessionLog.model_validate(get_json(api.get(f"/v1/sessions/{participant.session_id}/log")))
        assert replay(log).identical == 18


@sqlite_only
@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_a_dead_or_hung_worker_costs_at_most_one_fallback(replicas, fault):
    api = replicas[0]
    session = api.session(schedule={"initial_trials": 3})
    for _ in range(4):
        session.step()
    worker = wait_for_idle_proposal_worker(api)
    worker.suspend()
    with ThreadPoolExecutor() as threads:
        stalled = threads.submit(session.step)
        if fault == "kill":
            wait_until(lambda: api.gauge("idle_workers") == 0 or stalled.done(), "the worker to get a job")
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        # If its job was a prefetch, no request fails.
        assert stalled.result()["source"] in ("fallback", "model")
    wait_until(lambda: not is_running(worker), "the worker to die", timeout_s=30)
    assert session.step()["source"] == "model"
    assert session.replay().identical == 6


@sqlite_only
def test_the_pool_recovers_even_if_the_fork_server_hangs(replicas):
    api = replicas[0]
    session, worker = api.session(schedule={"initial_trials": 1}), wait_for_idle_proposal_worker(api)
    worker.parent().suspend()
    worker.kill()
    assert [session.step()["source"] for _ in range(2)] == ["initial", "fallback"]
    assert api.session(deadline_s=0.5, schedule={"initial_trials": 0}).next()["source"] == "fallback"
    assert api.session(schedule={"initial_trials": 0}).next()["source"] == "model"


def test_concurrent_requests_across_replicas_agree(replicas):
    session = replicas[0].session(schedule={"initial_trials": 3})
    callers = [session.at(api) for api in replicas] * 3
    with ThreadPoolExecutor(len(callers)) as threads:
        for index in range(7):
            trials = list(threads.map(lambda caller: caller.next(), callers))
            assert trials == [trials[0]] * 6
            assert trials[0]["index"] == index
            response_times_s = [0.5, 0.5, 0.6, 0.6, 0.7, 0.7]
            sent = [
                threads.submit(caller.respond, index, choice=index % 2, rt_s=rt)
                for caller, rt in zip(callers, response_times_s, strict=True)
            ]
            statuses = [each.result().status_code for each in sent]
            stored = session.trials()[index]["rt_s"]
            assert statuses == [200 if rt == stored else 409 for rt in response_times_s]
        imports = [threads.submit(caller.add, simulate_trials(2)) for caller in callers[:4]]
        callers[5].step()
        assert {each.result().status_code for each in imports} == {201}
    get_json(replicas[1].put(f"{session.path}/trials/1/exclusion", json={"reason": "on the other replica"}))
    assert session.step().items() >= {"index": 16, "trials_seen": 15}.items()
    assert session.replay().identical == 9


def test_queued_trials_are_proposed_in_the_economy_mode_and_replay(replicas):
    api = replicas[0]
    experiment = api.experiment(schedule={"initial_trials": 2})
    sessions = [api.session(experiment, seed=seed) for seed in range(3)]
    for session in sessions * 2:
        session.step()
    worker = wait_for_idle_proposal_worker(api)
    worker.suspend()
    with ThreadPoolExecutor() as threads:
        steps = [threads.submit(session.step) for session in sessions]
        wait_until(lambda: api.gauge("waiting_jobs") >= 2, "a queue to form")
        time.sleep(2 * OVERLOAD_WAIT_S)
        worker.resume()
    assert [(step.result()["source"], step.result()["trials_seen"]) for step in steps] == [("model", 2)] * 3
    economy_sessions = [session for session in sessions if session.trials()[2]["mode"] == "economy"]
    assert economy_sessions
    economy_sessions[0].step()
    assert economy_sessions[0].replay().identical == 4


@sqlite_only
def test_analysis_jobs_never_block_a_trial(replicas):
    api = replicas[0]
    session = api.session(schedule={"initial_trials": 1}, participants={"show_estimate": True})
    wait_until(lambda: api.gauge("idle_workers", "readers") == 2, "the readers to be idle")
    readers = api.server.get_analysis_workers()
    assert len(readers) == 2
    with ThreadPoolExecutor(20) as threads:
        for reader in readers:
            reader.suspend()
        try:
            reads = [
                threads.submit(api.get, f"{session.path}/estimate", headers=create_auth_header(session.token))
                for _ in range(20)
            ]
            wait_until(lambda: any(read.done() for read in reads), "a read to be rejected")
            assert [session.step()["source"] for _ in range(2)] == ["initial", "model"]
        finally:
            for reader in readers:
                with suppress(psutil.NoSuchProcess):
                    reader.resume()
    assert {read.result().headers["retry-after"] for read in reads if read.result().status_code == 429} == {"5"}


@contextmanager
def fail_disk_writes(server, request):
    """Every write to a file fails, as on a full or read-only disk."""
    if "://" in server.database:
        postgres = request.getfixturevalue("postgres")
        postgres.forbid_writes()
        try:
            yield
        finally:
            with suppress(subprocess.CalledProcessError):  # it may have exited already
                postgres.stop()
            postgres.start()
    else:
        process = psutil.Process(server.process.pid)
        limits = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            yield
        finally:
            process.rlimit(resource.RLIMIT_FSIZE, limits)


def assert_rejected_then_stored(session, fault):
    session.step()
    session.next()
    with fault:
        for reply in (
            session.respond(1, choice=1),
            session.add(simulate_trials(2)),
            session.api.join(session.experiment),
        ):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert [trial["outcome"] for trial in session.trials()] == ["answered", None]
    get_json(session.respond(1, choice=0))
    assert session.step()["index"] == 2


def test_a_full_disk_gives_an_error_and_never_an_acknowledgement(replicas, request):
    assert_rejected_then_stored(
        replicas[0].session(**SPACE_FILLING_SCHEDULE), fail_disk_writes(replicas[0].server, request)
    )


def test_the_server_recovers_after_postgres_is_down_or_read_only(postgres_server, postgres):
    @contextmanager
    def stop_postgres():
        postgres.stop()
        try:
            assert api.get("/healthz").status_code == 503
            yield
        finally:
            postgres.start()

    @contextmanager
    def make_read_only():
        def set_read_only(value):
            postgres.execute(
                f"ALTER DATABASE {postgres_server.database.split('/')[-1]} SET default_transaction_read_only = {value}"
            )
            postgres.stop()
            postgres.start()

        set_read_only("on")
        try:
            yield
        finally:
            set_read_only("off")

    with ApiTestClient(postgres_server) as api:
        for fault in (stop_postgres, make_read_only):
            assert_rejected_then_stored(api.session(**SPACE_FILLING_SCHEDULE), fault())


def test_shutdown_finishes_requests_in_progress(replicas):
    api, server = replicas[1], replicas[1].server
    experiment = api.experiment(schedule={"initial_trials": 0})
    sessions, worker, children = (
        [api.session(experiment) for _ in range(2)],
        wait_for_idle_proposal_worker(api),
        server.descendants(),
    )
    worker.suspend()
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(each.next) for each in sessions]
        wait_until(lambda: api.gauge("waiting_jobs") == 1, "one request to queue behind the other")
        server.process.terminate()
        wait_until(lambda: not is_listening(server), "the shutdown to begin")
        worker.resume()
        trials = [each.result() for each in waiting]
    assert server.process.wait() == 0
    wait_until(lambda: not any(map(is_running, children)), "the workers to end", timeout_s=30)
    assert "Traceback" not in server.log
    assert [trial["source"] for trial in trials] == ["model", "model"]
    assert [session.at(replicas[0]).next() for session in sessions] == trials
