"""Group commit for SQLite, which has one writer: concurrent writes share one transaction, and so one fsync.

A write starts at once if no batch is in progress. It returns only when its batch is on disk.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
lazy from anyio import to_thread

from rtgp_server.errors import DatabaseBusyError

type Write[Result] = Callable[[sa.Connection], Result]


@dataclass
class _QueuedWrite:
    write: Write[Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class GroupCommitter:
    def __init__(self, begin_write: Callable[[], AbstractContextManager[sa.Connection]], max_queue_length: int) -> None:
        self._begin_write, self._max_queue_length = begin_write, max_queue_length
        self._queue: list[_QueuedWrite] = []
        self._task: asyncio.Task[None] | None = None

    async def commit_write[Result](self, write: Write[Result]) -> Result:
        """An exception in `write` rolls back that write alone. A failure of the database fails the whole batch."""
        if len(self._queue) >= self._max_queue_length:
            raise DatabaseBusyError(f"the database is busy: {self._max_queue_length} writes are waiting")
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append(_QueuedWrite(write, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                await to_thread.run_sync(self._commit_batch, batch)
            except Exception as error:
                for each in batch:
                    each.error = error
            for each in batch:
                if each.future.cancelled():
                    continue
                if each.error:
                    each.future.set_exception(each.error)
                else:
                    each.future.set_result(each.result)

    def _commit_batch(self, batch: list[_QueuedWrite]) -> None:
        with self._begin_write() as connection:
            for each in batch:
                connection.exec_driver_sql("SAVEPOINT write")  # the commit releases it
                try:
                    each.result = each.write(connection)
                except sa.exc.OperationalError:
                    raise  # SQLite may have rolled back the whole transaction, as when the disk is full
                except Exception as error:
                    each.error = error
                    connection.exec_driver_sql("ROLLBACK TO write")
