"""Databases as earlier releases left them. Each dump is named after the last migration that its release had."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, insert

from quincunx.store.sql.migration import SCRIPTS

DUMPS = sorted((Path(__file__).parent / "service" / "stored").glob("*.sql"))


def restore(dump, url):
    """Fill the empty database at `url` from a SQLite dump, and return the rows of `jobs`, newest first."""
    is_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(url.removeprefix("sqlite:///") if is_sqlite else ":memory:")) as source:
        source.row_factory = sqlite3.Row
        source.executescript(dump.read_text(encoding="utf-8"))
        if not is_sqlite:
            _copy(source, url, dump.stem)
        return [dict(row) for row in source.execute("SELECT * FROM jobs ORDER BY id DESC")]


def _copy(source, url, revision):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(SCRIPTS))
        command.upgrade(config, revision)
        (metadata := MetaData()).reflect(connection)
        for table in metadata.sorted_tables:
            if table.name != "alembic_version":
                for row in source.execute(f"SELECT * FROM {table.name}"):
                    connection.execute(insert(table), dict(row))
    engine.dispose()
