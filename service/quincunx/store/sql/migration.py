"""Brings a database to the newest schema. Any number of processes may do so at once."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError, OperationalError

from quincunx.store.sql.database import Database, Unavailable
from quincunx.store.sql.engines import Unsuitable

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[2]
# A wheel has the scripts inside the package; a checkout has them at its root.
SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"
VERSION_TABLE = "quincunx_version"
"""Not Alembic's default name, which another program in the same database may use."""
_RETRY_SECONDS = 0.5
_INCREMENTAL_VACUUM = 2


def migrate(database: Database, patience: float = 30) -> None:
    """Upgrade, waiting up to `patience` seconds for a database that is still starting, or is locked.

    Raises `Unavailable` if it cannot be opened, and `Unsuitable` if it is one that the service cannot use.
    """
    deadline, has_warned = time.monotonic() + patience, False
    while True:
        try:
            return _upgrade(database)
        except DBAPIError as error:
            reason = " ".join(str(error.orig).split())
            may_pass = isinstance(error, OperationalError) and (not database.is_sqlite or "locked" in reason)
            if not may_pass or time.monotonic() > deadline:
                raise Unavailable(reason) from error
            if not has_warned:
                log.warning("waiting for the database", extra={"reason": reason})
                has_warned = True
            time.sleep(_RETRY_SECONDS)
        except CommandError as error:
            raise Unsuitable(f"a newer version seems to have migrated it. {error}") from error


def _upgrade(database: Database) -> None:
    with database.engine.begin() as connection:
        (_lock_sqlite if database.is_sqlite else _lock_postgresql)(connection)
        tables = inspect(connection).get_table_names()
        if VERSION_TABLE not in tables and {"alembic_version", "jobs", "tasks", "tallies"} <= set(tables):
            _rename_version_table(connection)
        config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(config, "head")


def _rename_version_table(connection: Connection) -> None:
    """Release 0.1.0 used Alembic's default name. Free it, together with the name of its index."""
    connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} SELECT version_num FROM alembic_version")
    connection.exec_driver_sql("DROP TABLE alembic_version")


def _lock_sqlite(connection: Connection) -> None:
    if connection.exec_driver_sql("PRAGMA auto_vacuum").scalar() != _INCREMENTAL_VACUUM:
        # This lets the file shrink. It rewrites the file once; without room for that, the next start tries again.
        with suppress(OperationalError):
            connection.exec_driver_sql(f"PRAGMA auto_vacuum={_INCREMENTAL_VACUUM}")
            connection.exec_driver_sql("VACUUM")
    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    connection.exec_driver_sql("BEGIN IMMEDIATE")


def _lock_postgresql(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # The second stores whatever bytes it is given.
        raise Unsuitable(
            f"its encoding is {encoding}, which cannot hold all that users write. Create one with ENCODING 'UTF8',"
            " and move any jobs into it with pg_dump."
        )
    for setting in ("idle_in_transaction_session_timeout", "statement_timeout"):
        connection.exec_driver_sql(f"SET LOCAL {setting}=0")
    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('quincunx migration'))")
