"""Hears from PostgreSQL when a job ends in another process."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

import psycopg

from quincunx.store.sql.database import CHANNEL, Database

log = logging.getLogger(__name__)
_WAIT_SECONDS = 0.5


def listen(database: Database, on_end: Callable[[str], None], stopping: threading.Event) -> None:
    """Call `on_end` with each job's id until `stopping` is set.

    It only makes news arrive sooner, so callers must also poll: endings are missed while the database is away, and
    behind a connection pooler it returns at once.
    """
    _, options = database.engine.dialect.create_connect_args(database.engine.url)
    while not stopping.is_set():
        with suppress(psycopg.Error), psycopg.connect(**options, autocommit=True) as connection:
            if _is_pooled(connection):
                # LISTEN would stay with a server connection that the pooler then lends to others.
                log.info("the database is behind a pooler, so jobs' endings are polled for")
                return
            connection.execute(f"LISTEN {CHANNEL}")
            while not stopping.is_set():
                for notice in connection.notifies(timeout=_WAIT_SECONDS):
                    on_end(notice.payload)
        stopping.wait(_WAIT_SECONDS)


def _is_pooled(connection: psycopg.Connection) -> bool:
    """A pooler such as PgBouncer greets each client with a process id of its own making."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,)
