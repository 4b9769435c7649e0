import asyncio
import time
from dataclasses import replace
from datetime import timedelta

import pytest

from rtgp.design.trials import Response
from rtgp.session.history import Done, WarmState
from rtgp.session.schedule import get_scheduled_step
from rtgp_server.errors import ExperimentClosedError
from rtgp_server.storage import session_starts, tables, timer
from rtgp_server.storage.database import Database
from rtgp_server.storage.erasure import delete_sessions
from rtgp_server.storage.eviction import evict_deleted_rows
from rtgp_server.storage.history import is_history_cached, load_history
from rtgp_server.storage.session_starts import start_session
from rtgp_server.storage.sessions import get_session, list_session_summaries
from rtgp_server.storage.trials import set_exclusion, store_response, store_step

DAY_S = 86_400


def run_trial(database, session_id):
    session = get_session(database, session_id)
    history = load_history(database, session)
    step = get_scheduled_step(history)
    assert asyncio.run(store_step(database, session, history, step, 0.0))
    if not isinstance(step, Done):
        asyncio.run(store_response(database, session, step.index, Response(choice=1)))
    return step


@pytest.mark.parametrize("jump_s", [DAY_S, -DAY_S])
def test_max_minutes_ignores_the_wall_clock(database, experiment_id, monkeypatch, jump_s):
    session_id, wall_clock, monotonic_clock = (
        start_session(database, experiment_id, "p1", "t").id,
        time.time,
        time.monotonic,
    )
    run_trial(database, session_id)
    monkeypatch.setattr(time, "time", lambda: wall_clock() + jump_s)
    assert run_trial(database, session_id).index == 1
    monkeypatch.setattr(time, "time", wall_clock)
    assert run_trial(database, session_id).index == 2
    monkeypatch.setattr(time, "time", lambda: wall_clock() + jump_s)
    monkeypatch.setattr(timer, "get_monotonic_clock_id", lambda: "another machine")
    assert run_trial(database, session_id).index == 3
    monkeypatch.setattr(time, "monotonic", lambda: monotonic_clock() + 600)
    assert run_trial(database, session_id) == Done("max_minutes")


def test_setting_the_clock_back_neither_blocks_nor_reorders_sessions(database, experiment_id, monkeypatch):
    first = start_session(database, experiment_id, "p1", "t1", max_per_minute=1)
    monkeypatch.setattr(session_starts, "get_utc_now", lambda: tables.get_utc_now() - timedelta(days=1))
    assert start_session(database, experiment_id, "p1", "t2", max_per_minute=1).joined_twice
    assert not get_session(database, first.id).joined_twice


def test_sessions_per_experiment_are_limited(database, experiment_id, monkeypatch):
    monkeypatch.setattr(session_starts, "MAX_SESSIONS_PER_EXPERIMENT", 2)
    first, _ = (start_session(database, experiment_id, "p", token) for token in ("t1", "t2"))
    with pytest.raises(ExperimentClosedError, match="limit of 2 sessions"):
        start_session(database, experiment_id, "p", "t3")
    assert start_session(database, experiment_id, "p", "t1") == first


def test_summaries_do_not_parse_metadata(database, experiment_id):
    session = start_session(database, experiment_id, "p1", "t")
    with database.begin_write() as connection:
        # Valid for Postgres, and nested too deeply for our parser.
        connection.exec_driver_sql(f"UPDATE session_metadata SET metadata = '{'[' * 300}{']' * 300}'")
    (summary,) = list_session_summaries(database, experiment_id)
    assert summary.model_dump() == session.model_dump(exclude={"metadata"})


def test_an_exclusion_is_not_activity_and_replaces_the_cached_copy(database, experiment_id):
    session_id = start_session(database, experiment_id, "p1", "t").id
    run_trial(database, session_id)
    updated_at = get_session(database, session_id).updated_at
    for reason in ("blinked", None, "sneezed"):
        set_exclusion(database, session_id, 0, reason)
        session = get_session(database, session_id)
        assert [trial.excluded for trial in load_history(database, session).trials] == [reason is not None]
        assert session.updated_at == updated_at
    assert database.caches.trials.list_ids() == [session_id]


def test_a_deleted_session_leaves_the_caches_of_every_replica(database, database_url, experiment_id):
    deleted, kept = (start_session(database, experiment_id, name, name) for name in ("deleted", "kept"))
    with Database(database_url) as replica:
        for session in (deleted, kept):
            run_trial(database, session.id)
            load_history(replica, get_session(replica, session.id))
        delete_sessions(database, experiment_id, [deleted.id])
        assert evict_deleted_rows(replica)
        assert database.caches.trials.list_ids() == replica.caches.trials.list_ids() == [kept.id]
        assert database.caches.states.list_ids() == [kept.id]


def test_the_history_that_writes_have_cached_equals_the_stored_one(database, database_url, experiment_id):
    session = start_session(database, experiment_id, "p1", "t")
    for index, response in enumerate([Response(choice=True, rt_ms=333, shown={"x": 1}), Response(outcome="timeout")]):
        history = load_history(database, session)
        step = replace(get_scheduled_step(history), state=WarmState(horizon=index, reserve=[{"x": 0.1}]))
        assert asyncio.run(store_step(database, session, history, step, 0.0))
        session = asyncio.run(store_response(database, session, index, response)).session
    assert is_history_cached(database, session)
    with Database(database_url) as replica:
        cached, stored = (load_history(each, get_session(each, session.id)) for each in (database, replica))
    assert (cached.state, list(map(vars, cached.trials))) == (stored.state, list(map(vars, stored.trials)))
