import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from rtgp.design.trials import Response
from rtgp.session.propose import propose
from rtgp_server.errors import ApiError
from rtgp_server.storage import tables
from rtgp_server.storage.backups import back_up_file, restore_file
from rtgp_server.storage.database import Database, parse_address
from rtgp_server.storage.erasure import delete_sessions
from rtgp_server.storage.experiments import list_experiments
from rtgp_server.storage.history import load_history, load_log
from rtgp_server.storage.migrate import upgrade_schema
from rtgp_server.storage.session_starts import start_session
from rtgp_server.storage.sessions import get_session, list_sessions
from rtgp_server.storage.timer import MAX_WALL_CLOCK_INTERVAL_S
from rtgp_server.storage.trials import store_response, store_step

RECORDINGS = Path(__file__).parents[2] / "recordings"


def run_sql(database_url, script):
    if database_url.startswith("postgresql"):
        with psycopg.connect(database_url) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(database_url)) as connection:
            connection.executescript(script)


@pytest.fixture
def first_schema(database_url):
    """Saved in mid-session: 14 responses and a pending trial."""
    kind = "postgres" if database_url.startswith("postgresql") else "sqlite"
    run_sql(database_url, (RECORDINGS / f"first_schema.{kind}.sql").read_text())
    return database_url


@pytest.fixture
def second_schema(first_schema):
    """The same session, as release 0.2.0 stored it."""
    engine = sa.create_engine(parse_address(first_schema))
    with engine.begin() as connection:
        upgrade_schema(connection, "0002")
        connection.exec_driver_sql("""UPDATE trials SET fixed = '{"x": 0.5}', original_index = 1 WHERE "index" = 2""")
    engine.dispose()
    return first_schema


def read_trial_rows(address):
    engine = sa.create_engine(parse_address(address))
    with engine.connect() as connection:
        rows = connection.exec_driver_sql('SELECT * FROM trials ORDER BY "index"').mappings().all()
    engine.dispose()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def dump_database(connection):
    """Each table's definition, indexes and rows, as the database reports them."""
    metadata = sa.MetaData()
    metadata.reflect(connection)
    return {
        name: (
            sorted(line.strip(", \t") for line in str(CreateTable(table).compile(connection)).splitlines()),
            sorted(str(CreateIndex(index).compile(connection)) for index in table.indexes),
            connection.execute(table.select()).all(),
        )
        for name, table in metadata.tables.items()
    }


def test_a_new_database_equals_one_built_by_the_migrations(database_url):
    with Database(database_url) as database, database.begin_write() as connection:
        new = dump_database(connection)
        tables.schema.drop_all(connection)
        upgrade_schema(connection)
        assert dump_database(connection) == new


def test_servers_that_start_together_migrate_once(database_url):
    with ThreadPoolExecutor(4) as threads:
        databases = list(threads.map(Database, [database_url] * 4))
    with databases[0].connect() as connection:
        assert len(connection.execute(tables.researcher_key.select()).all()) == 1
    for database in databases:
        database.close()


@pytest.mark.parametrize("schema", ["first_schema", "second_schema"])
def test_a_session_in_an_earlier_schema_is_unchanged_and_continues(database_url, schema, request):
    rows = read_trial_rows(request.getfixturevalue(schema))
    with Database(database_url) as database:
        assert read_trial_rows(database_url) == rows
        (experiment,) = list_experiments(database)
        (session,) = list_sessions(database, experiment.id)
        assert [trial.index for trial in load_log(database, session).trials if trial.excluded] == [3]
        asyncio.run(store_response(database, session, 14, Response(choice=1, rt_s=0.5)))
        session = get_session(database, session.id)
        history = load_history(database, session)
        proposal = propose(history)
        assert (proposal.index, proposal.source) == (15, "model")
        assert asyncio.run(store_step(database, session, history, proposal, 0.1))
        assert not asyncio.run(store_step(database, session, history, proposal, 0.1))


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("schema", ["first_schema", "second_schema"])
def test_a_backup_in_an_earlier_schema_is_restored_and_backed_up_again(database_url, schema, request, tmp_path):
    rows = read_trial_rows(request.getfixturevalue(schema))
    restore_file(Path(database_url), tmp_path / "restored.db")
    with Database(tmp_path / "restored.db") as restored:
        with restored.begin_write() as connection:
            answer = {"outcome": "answered", "value": -0.1, "confidence": 2, "target": 0, "mode": "economy"}
            connection.execute(tables.trials.update().filter_by(index=14).values(answer))
        back_up_file(restored, tmp_path / "backup.db")
    restore_file(tmp_path / "backup.db", tmp_path / "restored.db")
    assert read_trial_rows(tmp_path / "restored.db") == [*rows[:14], rows[14] | answer]


def test_the_migration_keeps_the_active_prior_and_the_elapsed_time(first_schema):
    run_sql(
        first_schema,
        """
        INSERT INTO populations SELECT 'active', id, '{}', '{"other": 1}' FROM experiments;
        INSERT INTO populations SELECT 'inactive', id, '{}', NULL FROM experiments;
        UPDATE sessions SET population_id = 'inactive',
            first_proposed_at = '2020-01-01 10:00:00.000000', updated_at = '2020-01-01 10:05:00.000000';
        """,
    )
    with Database(first_schema) as database:
        (experiment,) = list_experiments(database)
        (session,) = list_sessions(database, experiment.id)
        assert session.timer.get_elapsed_s() == 300 + MAX_WALL_CLOCK_INTERVAL_S
        new_session = start_session(database, experiment.id, "new", "token")
        assert (session.population_id, new_session.population_id) == ("inactive", "active")
        # The members of the inactive prior are unknown, so any deletion erases it.
        delete_sessions(database, experiment.id, [new_session.id])
        assert get_session(database, session.id).prior_erased_at_index == 15


def test_a_database_from_a_newer_release_is_rejected_unchanged(first_schema):
    run_sql(first_schema, "UPDATE alembic_version SET version_num = '9999'")
    before = Path(first_schema).read_bytes() if "://" not in first_schema else None
    for _ in range(2):
        with pytest.raises(ApiError, match=r"newer release \(schema 9999\)"):
            Database(first_schema)
    assert before is None or before == Path(first_schema).read_bytes()


@pytest.mark.parametrize(
    "statement",
    [
        'UPDATE trials SET outcome = NULL, choice = NULL WHERE "index" = 0',
        'UPDATE trials SET "index" = 0 WHERE "index" = 1',
        "UPDATE trials SET choice = '1' WHERE outcome IS NULL",
        'UPDATE trials SET rating = 1 WHERE "index" = 0',
        'UPDATE trials SET choice = NULL WHERE "index" = 0',
    ],
    ids=["two pending", "two responses", "choice without outcome", "two answers", "no answer"],
)
def test_constraints_enforce_the_protocol(first_schema, statement):
    with Database(first_schema) as database, pytest.raises(sa.exc.IntegrityError), database.begin_write() as connection:
        connection.exec_driver_sql(statement)
