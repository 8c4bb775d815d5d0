"""Makes the SQLAlchemy engine for a database's URL, with the settings that the store relies on."""

import re
import sqlite3

from sqlalchemy import URL, Engine, create_engine, event, make_url

from quincunx.store.sql.disk import LOG_BYTES

OLDEST_SQLITE = (3, 35)
"""The first version with RETURNING."""
_SEVERAL_HOSTS = re.compile(r"[^/]+://(?:[^/]*@)?[^/@?]*,[^/@?]*(?:[/?].*)?")
_SQLITE_SETTINGS = (
    "foreign_keys=ON",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS a plain fsync stops at the drive's cache. Other systems ignore this.
    "secure_delete=FAST",  # Some builds overwrite all that is deleted, which takes as much free space again.
    f"journal_size_limit={LOG_BYTES}",
)
_POSTGRESQL_DEFAULTS = {"connect_timeout": "3", "keepalives_idle": "10", "tcp_user_timeout": "10000"}


class Unsuitable(Exception):
    """The database can never be used as it is set up. The message says what to change."""


def sqlite_engine(url: str) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise Unsuitable(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Quincunx needs {'.'.join(map(str, OLDEST_SQLITE))}"
            " or later. Use another build of Python, or set QUINCUNX_DATABASE_URL to a PostgreSQL database."
        )
    engine = create_engine(
        url,
        # With no isolation level the driver begins no transaction by itself, so `write` can begin an immediate one.
        connect_args={"timeout": 30, "isolation_level": None},
        hide_parameters=True,
        pool_size=16,
        max_overflow=-1,
        pool_use_lifo=True,
    )
    script = ";".join(f"PRAGMA {setting}" for setting in _SQLITE_SETTINGS)
    event.listen(engine, "connect", lambda connection, _: connection.executescript(script))
    return engine


def postgresql_engine(url: str) -> Engine:
    address = _postgresql_address(url)
    return create_engine(
        address.update_query_dict(_POSTGRESQL_DEFAULTS | dict(address.query) | {"client_encoding": "utf8"}),
        # A prepared statement keeps the plan that suited the table when it was small, and scans it when it is large.
        connect_args={"prepare_threshold": None},
        # Whatever the server's default: a statement that waited for a lock must see what the lock's holder wrote.
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        pool_size=10,
        max_overflow=10,
        pool_timeout=10,
        pool_pre_ping=True,
        pool_use_lifo=True,
    )


def _postgresql_address(url: str) -> URL:
    import psycopg

    driver = "postgresql+psycopg"
    try:
        if not _SEVERAL_HOSTS.fullmatch(url):
            return make_url(url).set(drivername=driver)
        # SQLAlchemy cannot parse `host1:5432,host2:5432`, but libpq can. Of those hosts, we need the primary.
        options = psycopg.conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
        query = {"target_session_attrs": "read-write"} | {name: str(value) for name, value in options.items()}
        return URL.create(driver, query=query)
    except (ValueError, psycopg.Error):
        # The parser's own message may quote the password.
        raise Unsuitable("its URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME.") from None
