"""Databases as operators really have them: each works, or is refused with its cause."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
from sqlalchemy import delete, text
from tests.harness import free_port, until

from quincunx.store.jobs import JobStore
from quincunx.store.records import LARGE, WHOLE, NewJob
from quincunx.store.sql.database import Database, Unavailable
from quincunx.store.sql.engines import Unsuitable
from quincunx.store.sql.listener import listen
from quincunx.store.sql.migration import migrate
from quincunx.store.sql.schema import tasks
from quincunx.store.tasks import TaskQueue

REQUEST = '"λ € 😀"'


@contextmanager
def opened(url):
    with closing(Database(url)) as database:
        migrate(database, patience=0)
        yield database


def finish_shards(database, shards=8):
    """Add a job, and save all its shards at once. Returns the job's id."""
    queue = TaskQueue(database, lease_seconds=600)
    job = JobStore(database).add("ann", NewJob("simulation", REQUEST, 1, shards), None, 100, lambda *_: None)
    leases = [queue.claim("ann", LARGE).lease for _ in range(shards)]
    with ThreadPoolExecutor(shards) as pool:
        list(pool.map(lambda lease: queue.save_shard(lease, b"", "v1", 0.0), leases))
    return job.id


def run_a_job(database):
    job_id, queue = finish_shards(database), TaskQueue(database, lease_seconds=600)
    merge = queue.claim("ann", LARGE)
    assert (merge.lease.part, merge.request) == (WHOLE, REQUEST)
    assert queue.end(merge.lease, "succeeded", result=REQUEST)
    assert JobStore(database).get("ann", job_id).result == REQUEST
    return job_id


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_stricter_default_isolation_loses_no_merge(postgres, level):
    with opened(postgres.new_database(default_transaction_isolation=level)) as database:
        for _ in range(5):
            run_a_job(database)


def test_the_sweep_finds_a_job_whose_merge_is_missing(database):
    queue, job_id = TaskQueue(database, lease_seconds=600), finish_shards(database)
    assert queue.queue_missing_merges() == []
    with database.write() as session:
        session.run(delete(tasks).where(tasks.c.part == WHOLE))
    assert queue.queue_missing_merges() == [job_id]
    assert queue.claim("ann", LARGE).lease.part == WHOLE
    assert queue.queue_missing_merges() == []


def test_an_encoding_works_if_it_holds_any_text_and_is_refused_if_not(postgres):
    for url in (postgres.new_database("SQL_ASCII"), postgres.new_database(client_encoding="LATIN1")):
        with opened(url) as database:
            run_a_job(database)
    with pytest.raises(Unsuitable, match=r"LATIN1.*UTF8"), opened(postgres.new_database("LATIN1")):
        pass


def test_of_several_hosts_the_one_that_answers_is_used(postgres):
    with opened(postgres.new_database().replace("@", f":p%40ss@127.0.0.1:{free_port()},")) as database:
        run_a_job(database)


@pytest.mark.parametrize("hosts", ["127.0.0.1:port", "127.0.0.1,[::1"])
def test_a_malformed_url_is_refused_without_its_password(hosts):
    with pytest.raises(Unsuitable, match="USER:PASSWORD") as refusal:
        Database(f"postgresql://ann:hunter2@{hosts}/jobs")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("theirs", ["0001", "4f2a9c"])
def test_another_programs_migrations_are_left_alone(database_url, theirs):
    with closing(Database(database_url)) as database, database.write() as session:
        session.run(text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
        session.run(text("INSERT INTO alembic_version VALUES (:version)"), version=theirs)
    for _ in range(2):
        with opened(database_url) as database:
            run_a_job(database)
            with database.read() as session:
                assert session.run(text("SELECT * FROM alembic_version")) == [(theirs,)]


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Unsuitable, match=r"needs 3\.35"):
        Database(f"sqlite:///{tmp_path}/jobs.db")


def test_behind_pgbouncer_nothing_leaks_to_its_other_clients(stack, postgres):
    url = stack.pgbouncer(postgres, pool_size=1).url_for(postgres.new_database())
    with opened(url) as database:
        listen(database, lambda job_id: None, threading.Event())  # It returns at once.
        run_a_job(database)
    with psycopg.connect(url) as other:
        assert other.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall() == []
        assert other.execute("SELECT pg_listening_channels()").fetchall() == []


def test_without_a_pooler_endings_are_pushed(postgres):
    heard, stopping = [], threading.Event()
    with opened(postgres.new_database()) as database:
        (listener := threading.Thread(target=listen, args=(database, heard.append, stopping))).start()
        try:
            assert until(lambda: run_a_job(database) and heard)
        finally:
            stopping.set()
            listener.join()


def test_a_corrupt_file_is_unfit(tmp_path):
    with opened(f"sqlite:///{tmp_path}/jobs.db") as database:
        run_a_job(database)
        with database.read() as session:
            session.run(text("PRAGMA wal_checkpoint(TRUNCATE)"))
        database.require_fit()
        with (tmp_path / "jobs.db").open("r+b") as file:
            file.seek(4096)
            file.write(b"\xff" * 2**17)
        with pytest.raises(Unavailable, match="malformed"):
            database.require_fit()
