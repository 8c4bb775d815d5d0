"""Connections and transactions on SQLite or PostgreSQL.

The rest of the store writes statements in SQLAlchemy Core, and runs them in `Database.read` or `Database.write`.
What differs between the two databases (locking, durability, notifications) is kept in this module.
"""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, exc, func, literal_column, select
from sqlalchemy.dialects import postgresql, sqlite

from quincunx.store.sql.disk import Disk
from quincunx.store.sql.engines import postgresql_engine, sqlite_engine
from quincunx.store.sql.schema import metadata

CHANNEL = "quincunx_ended"
"""The PostgreSQL notification channel that carries the id of each job that ends."""

_LOCK = select(func.pg_advisory_xact_lock(func.hashtext(bindparam("name"))))
_NOTIFY = select(func.pg_notify(CHANNEL, bindparam("job")))
_READ_EACH_TABLE = select(
    *(select(literal_column("1")).select_from(table).exists() for table in metadata.sorted_tables)
)
# These last for one transaction, so they do not reach other clients of a connection pooler.
_CONFIGURE_TRANSACTION = select(
    # A process that freezes inside a transaction must not keep its row locks.
    func.set_config("idle_in_transaction_session_timeout", "10s", True),
)
_SKIP_DISK_WAIT = _CONFIGURE_TRANSACTION.add_columns(func.set_config("synchronous_commit", "off", True))

# SQLite's primary result codes, and PostgreSQL's SQLSTATEs.
_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, "53100")  # A user's quota shows as an I/O error.
_CORRUPT_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, "XX001", "XX002")
_FULL_FOR_SECONDS = 10
"""How long after a write found the disk full the database counts as unfit. Small writes may succeed meanwhile."""
_PAGES_IN_ONE_SHRINK, _SHRINKS_IN_ONE_TIDY = 256, 64


class Unavailable(Exception):
    """The database cannot be reached, or cannot write. Trying again later may work."""


def upserts(build: Callable[[Any], Executable]) -> dict[bool, Executable]:
    """`build(insert)` with each dialect's `insert`, which has `on_conflict_do_update`. Index it by `is_postgresql`."""
    return {True: build(postgresql.insert), False: build(sqlite.insert)}


class Session:
    """One connection, for the length of a `with` block."""

    def __init__(self, connection: Connection, disk: Disk | None = None) -> None:
        self.connection, self._disk = connection, disk
        self.is_postgresql = connection.dialect.name == "postgresql"

    def run(self, statement: Executable, /, **values: Any) -> list[Any]:
        """Execute a statement with values for its bind parameters, and return its rows."""
        result = self.connection.execute(statement, values)
        return list(result.all()) if result.returns_rows else []

    def has_room(self, size: int) -> bool:
        """Whether the disk can take `size` more bytes. PostgreSQL does not tell until a write fails."""
        return not self._disk or self._disk.has_room(size)

    def lock(self, name: str) -> None:
        """Wait for other transactions that hold this name. SQLite's writers already take turns."""
        if self.is_postgresql:
            self.run(_LOCK, name=name)

    def announce_end(self, job_id: str) -> None:
        """On commit, tell other processes that a job has ended. On SQLite they find out by polling."""
        if self.is_postgresql:
            self.run(_NOTIFY, job=job_id)


class Database:
    """A pool of connections to one database, shared by all the threads of a process.

    Whatever goes wrong with the database itself, as opposed to a statement, is raised as `Unavailable`.
    """

    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        self.engine = sqlite_engine(url) if self.is_sqlite else postgresql_engine(url)
        self._disk = Disk(Path(self.engine.url.database or "")) if self.is_sqlite else None
        self._fault, self._fault_until = "", 0.0
        # SQLite's driver is in autocommit mode already.
        self._reader = self.engine if self.is_sqlite else self.engine.execution_options(isolation_level="AUTOCOMMIT")
        # SQLite waits for its write lock by sleeping. A lock of our own hands over to the next thread at once.
        self._writer_lock = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A session with no transaction: each statement sees what was committed before it began."""
        with self._outages_as_unavailable(), self._reader.connect() as connection:
            yield Session(connection)

    @contextmanager
    def write(self, durable: bool = True, frees_space: bool = False) -> Iterator[Session]:
        """A transaction.

        One that is not `durable` does not wait for the disk, and a power cut may undo it. One that `frees_space` may
        use the reserve on a full disk.
        """
        with self._outages_as_unavailable(), self._writer_lock, self.engine.begin() as connection:
            if frees_space:
                self._use_reserve_if_full()
            if self.is_sqlite:
                if connection.info.get("durable") != durable:  # The setting lasts as long as the connection.
                    connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                    connection.info["durable"] = durable
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(_CONFIGURE_TRANSACTION if durable else _SKIP_DISK_WAIT)
            yield Session(connection, self._disk)

    def require_fit(self) -> None:
        """Raise `Unavailable`, with the reason, unless every table can be read and there is room for new jobs."""
        with self.read() as session:
            if self.is_sqlite:  # Read from the file, and not from this connection's cache.
                session.connection.exec_driver_sql("PRAGMA shrink_memory")
            session.run(_READ_EACH_TABLE)
        if time.monotonic() < self._fault_until:
            raise Unavailable(self._fault)
        if self._disk and not self._disk.has_room(0):
            raise Unavailable("the disk is full")

    def tidy(self) -> None:
        """Give the space of deleted rows back to the file system, in steps. PostgreSQL's autovacuum reuses it."""
        if not self._disk:
            return
        for _ in range(_SHRINKS_IN_ONE_TIDY):
            with self.read() as session:
                run = session.connection.exec_driver_sql
                free_pages = run("PRAGMA freelist_count").scalar_one()
                least = _PAGES_IN_ONE_SHRINK if self._disk.has_room(0) else 1
                if free_pages < least or not run("PRAGMA auto_vacuum").scalar():
                    break
                with self._writer_lock:
                    run("BEGIN IMMEDIATE")
                    for _ in range(min(free_pages, _PAGES_IN_ONE_SHRINK)):
                        run("PRAGMA incremental_vacuum(1)")  # The driver would stop a longer one after its first page.
                    session.connection.commit()
                run("PRAGMA wal_checkpoint(PASSIVE)")  # The file shrinks when the log is copied into it.
        self._disk.restore_reserve()

    def close(self) -> None:
        self.engine.dispose()

    def _use_reserve_if_full(self) -> None:
        """Free the reserve for a deletion. That is left until now, as whatever filled the disk may take it too."""
        if self._disk and (not self._disk.has_room(0) or time.monotonic() < self._fault_until):
            self._disk.release_reserve()

    @contextmanager
    def _outages_as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
            raise  # The statement is at fault, and trying again would not help.
        except exc.DBAPIError as error:
            self._remember_fault(error.orig)
            raise Unavailable(str(error.orig)) from error
        except exc.TimeoutError as error:
            raise Unavailable("every connection is in use") from error

    def _remember_fault(self, error: Any) -> None:
        """Keep, for `require_fit`, the faults that only some statements meet. Corruption counts until a restart."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF or getattr(error, "sqlstate", None)
        if code in _CORRUPT_CODES:
            self._fault, self._fault_until = str(error), math.inf
        elif code in _FULL_CODES and self._fault_until < math.inf:
            self._fault, self._fault_until = str(error), time.monotonic() + _FULL_FOR_SECONDS
