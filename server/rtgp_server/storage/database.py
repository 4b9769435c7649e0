"""Opening a database, and running transactions whose waits for locks are bounded."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import sqlalchemy as sa
from pydantic_core import from_json
lazy from anyio import to_thread

from rtgp_server.errors import ApiError, DatabaseBusyError
from rtgp_server.storage.cache import Caches
from rtgp_server.storage.group_commit import GroupCommitter, Write
from rtgp_server.storage.migrate import get_schema_revision, migrate_schema
from rtgp_server.storage.sqlite_file import PRAGMAS, SqliteFile, ensure_file_id, increment_write_count
from rtgp_server.storage.sqlite_location import check_sqlite_location
from rtgp_server.storage.tables import REVISION

CONNECTION_COUNT = 20
POSTGRES_WRITER_COUNT = 14
"""The connections that may be writing at once. The others stay available for reads while writers wait for a lock."""
MAX_PENDING_WRITES = 200
"""Each occupies a thread, so the server's thread pool is larger than this."""
LOCK_TIMEOUT_S = 2
"""How long a statement waits for a lock that another connection holds."""
QUEUE_TIMEOUT_S = 4
"""How long a write waits for earlier writes of this process."""
CONNECT_TIMEOUT_S = 10
MIGRATION_TIMEOUT_S = 30
IDLE_TRANSACTION_TIMEOUT_S = 30
_POSTGRES_LOCK_NOT_AVAILABLE = "55P03"


def parse_address(address: str | Path) -> sa.URL:
    """Parse a SQLite file's path, or a `sqlite:///` or `postgresql://` URL."""
    if "://" not in str(address):
        url = sa.URL.create("sqlite", database=str(address))
    else:
        try:
            url = sa.make_url(str(address))
        except sa.exc.ArgumentError, ValueError:
            raise ApiError("the database's URL should read postgresql://USER:PASSWORD@HOST:PORT/NAME") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise ApiError(f"the database must be SQLite or Postgres, not {url.get_backend_name()}")
    if not url.database or url.database == ":memory:":
        raise ApiError("a SQLite database needs a file, so that no response is lost")
    return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))


def get_sqlite_path(address: str | Path) -> Path | None:
    """Return the file that `address` names, or None for Postgres."""
    url = parse_address(address)
    return Path(url.database or "") if url.drivername == "sqlite" else None


class Database:
    """An open, migrated database. With `create=False` it must exist already."""

    def __init__(self, address: str | Path, password_file: Path | None = None, create: bool = True) -> None:
        url = parse_address(address)
        if password_file:
            url = url.set(password=password_file.read_text().strip())
        self.file = get_sqlite_path(address)
        if self.file and create:  # an existing file can still be exported or backed up from anywhere
            check_sqlite_location(self.file)
        if self.file and not self.file.exists():
            if not create:
                raise ApiError(f"there is no database at {self.file}")
            self.file.touch(mode=0o600)
        self.engine = sa.create_engine(
            url,
            connect_args={"timeout": LOCK_TIMEOUT_S} if self.file else {"connect_timeout": CONNECT_TIMEOUT_S},
            pool_size=CONNECTION_COUNT,
            max_overflow=0,
            pool_timeout=CONNECT_TIMEOUT_S,
            pool_pre_ping=not self.file,
            hide_parameters=True,  # errors are logged, and parameters are participants' data
            json_deserializer=from_json,
        )
        sa.event.listen(self.engine, "connect", _configure_sqlite if self.file else _configure_postgres)
        self.caches = Caches()
        self._pending_writes = threading.Semaphore(MAX_PENDING_WRITES)
        # SQLite has one writer at a time. Queueing here is faster and fairer than its sleep and retry.
        self._writers = threading.Semaphore(1 if self.file else POSTGRES_WRITER_COUNT)
        self._row_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._group_committer = GroupCommitter(self.begin_write, MAX_PENDING_WRITES)
        self._sqlite_file: SqliteFile | None = None
        try:
            self._initialize_with_retries(create)
        except (sa.exc.DBAPIError, ApiError) as error:
            self.close()
            raise ApiError(f"cannot open {self}: {getattr(error, 'orig', error)}") from None
        if self.file:
            self._sqlite_file = SqliteFile(self.file, self._writers)

    def _initialize_with_retries(self, create: bool) -> None:
        """Servers that start together lock each other out, and SQLite does not wait where that could deadlock."""
        deadline = time.monotonic() + MIGRATION_TIMEOUT_S
        while True:
            try:
                return self._initialize_schema(create)
            except sa.exc.OperationalError as error:
                if not _is_lock_error(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _initialize_schema(self, create: bool) -> None:
        with self.connect() as connection:
            revision = get_schema_revision(connection)
        if revision != REVISION:
            with self.begin_write() as connection:
                migrate_schema(connection, create)
                if self.file:
                    ensure_file_id(connection)
        if self.file and create:
            with self.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def connect(self) -> sa.Connection:
        """Return a connection for reading."""
        if self._sqlite_file:
            self._sqlite_file.check_identity()
        return self.engine.connect()

    @contextmanager
    def begin_write(self, row_id: str = "") -> Iterator[sa.Connection]:
        """Run a transaction that is on disk when the block ends.

        `row_id` is the session or experiment that it locks. Writes to one row queue without holding a connection, so
        a row that another program has locked cannot exhaust the pool.
        """
        with self._wait_for_earlier_writes(row_id), self.connect() as connection, connection.begin():
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                increment_write_count(connection)
            yield connection
        if self._sqlite_file:
            self._sqlite_file.schedule_checkpoint()
            self._sqlite_file.check_identity()

    async def commit_write[Result](self, row_id: str, write: Write[Result]) -> Result:
        """Run a short `write` atomically, and return its result once it is on disk. Postgres groups commits itself."""
        if self.file:
            return await self._group_committer.commit_write(write)

        def run_transaction() -> Result:
            with self.begin_write(row_id) as connection:
                return write(connection)

        return await to_thread.run_sync(run_transaction)

    @contextmanager
    def _wait_for_earlier_writes(self, row_id: str) -> Iterator[None]:
        deadline = time.monotonic() + QUEUE_TIMEOUT_S
        if not self._pending_writes.acquire(blocking=False):
            raise DatabaseBusyError(f"the database is busy: {MAX_PENDING_WRITES} writes are waiting")
        with ExitStack() as stack:
            stack.callback(self._pending_writes.release)
            row_lock = self._row_locks.setdefault(row_id, threading.Lock()) if row_id else threading.Lock()
            for lock in (row_lock, self._writers):
                if not lock.acquire(timeout=max(0.0, deadline - time.monotonic())):
                    raise DatabaseBusyError(f"the database is busy: earlier writes took over {QUEUE_TIMEOUT_S} s")
                stack.callback(lock.release)
            yield

    @contextmanager
    def begin_erasure(self, row_id: str) -> Iterator[sa.Connection]:
        """Like `begin_write`, but deleted rows are also gone from the SQLite file and its WAL when the block ends.

        SQLite keeps old pages for as long as another program has a read transaction open. That raises
        `DatabaseBusyError` before anything is deleted.
        """
        if self._sqlite_file:
            with self.begin_write():
                pass  # a reader blocks only the checkpoint of pages that are newer than its snapshot
            if not self._sqlite_file.checkpoint(LOCK_TIMEOUT_S):
                raise DatabaseBusyError("nothing was deleted: another program is reading the database; close it first")
        with self.begin_write(row_id) as connection:
            yield connection
        if self._sqlite_file and not self._sqlite_file.checkpoint(LOCK_TIMEOUT_S):
            raise DatabaseBusyError("deleted, but the data stay in the file until another program stops reading it")

    def check_health(self) -> None:
        """Raise if the database cannot be read."""
        with self.connect() as connection:
            connection.execute(sa.select(1))

    def close(self) -> None:
        self.engine.dispose()
        if self._sqlite_file:
            self._sqlite_file.close()
            self._sqlite_file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __str__(self) -> str:
        return str(self.file or self.engine.url.set(drivername="postgresql", query={}))


def _is_lock_error(error: sa.exc.OperationalError) -> bool:
    if isinstance(error.orig, sqlite3.Error):
        return error.orig.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY  # the low byte is the primary result code
    return getattr(error.orig, "sqlstate", None) == _POSTGRES_LOCK_NOT_AVAILABLE


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `begin_write` begins transactions itself
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgres(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute(f"SET lock_timeout = '{LOCK_TIMEOUT_S}s'")
    # A replica that hangs or loses its network must not keep a session's row locked.
    cursor.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_TIMEOUT_S}s'")
    connection.commit()
