"""A database that 0.1.0 wrote keeps all that it holds when it is migrated, on SQLite and on PostgreSQL."""

from contextlib import closing

from tests.stored import DUMPS, restore

from quincunx.store.jobs import JobStore
from quincunx.store.sql.database import Database
from quincunx.store.sql.migration import migrate


def test_old_jobs_are_unchanged_and_begin_the_event_feed(database_url):
    old = restore(DUMPS[0], database_url)
    with closing(Database(database_url)) as database:
        migrate(database)
        store = JobStore(database)
        for row in old:
            job = store.get(row["owner"], row["id"])._asdict()
            assert all(job[name] == row[name] for name in job.keys() & row.keys())
            assert (job["title"], job["labels"], job["origin"]) == (None, None, None)

        ended = sorted((row for row in old if row["finished_at"]), key=lambda row: row["finished_at"])
        [queued] = [row for row in old if row not in ended]
        store.cancel(queued["id"])
        feed = [(position, job.id) for position, job in store.ended("", 100, 0)]
        assert feed == list(enumerate((row["id"] for row in [*ended, queued]), 1))
