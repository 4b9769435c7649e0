import asyncio
from functools import partial

import pytest
import sqlalchemy as sa

from rtgp_server.errors import ConflictError
from rtgp_server.storage.tables import tombstones


def insert_digest(digest, error, connection):
    connection.execute(tombstones.insert(), {"token_digest": digest})
    if error:
        raise error
    return digest


def commit_concurrently(database, errors):
    """Return each write's result or error, and the rows that were stored."""

    async def commit_all():
        writes = [partial(insert_digest, str(index), error) for index, error in enumerate(errors)]
        return await asyncio.gather(*(database.commit_write("", write) for write in writes), return_exceptions=True)

    results = asyncio.run(commit_all())
    with database.connect() as connection:
        return results, sorted(connection.scalars(tombstones.select()))


def test_a_rejected_write_is_rolled_back_alone(database):
    error = ConflictError("rejected")
    assert commit_concurrently(database, [None, error, None]) == (["0", error, "2"], ["0", "2"])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_concurrent_writes_share_one_commit(database):
    commits = []
    sa.event.listen(database.engine, "commit", commits.append)
    assert len(commit_concurrently(database, [None] * 20)[1]) == 20
    assert len(commits) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_no_write_of_a_failed_batch_is_acknowledged(database):
    error = sa.exc.OperationalError("INSERT", None, OSError("the disk is full"))
    assert commit_concurrently(database, [None, error, None]) == ([error] * 3, [])
    assert commit_concurrently(database, [None]) == (["0"], ["0"])
