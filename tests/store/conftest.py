from contextlib import closing

import pytest

from quincunx.store.jobs import JobStore
from quincunx.store.sql.database import Database
from quincunx.store.sql.migration import migrate


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        yield database


@pytest.fixture
def store(database):
    return JobStore(database)
