"""The queue's promises, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from tests.harness import until

from quincunx.schemas.errors import QuincunxError
from quincunx.store import counters
from quincunx.store.records import LARGE, SMALL, WHOLE, NewJob
from quincunx.store.sql.migration import VERSION_TABLE
from quincunx.store.sql.schema import metadata
from quincunx.store.tasks import TaskQueue


@pytest.fixture
def queue(database):
    return TaskQueue(database, lease_seconds=600)


def add(store, work=1, shards=1, key=None, quota=1000, announce=lambda *_: None):
    return store.add("ann", NewJob("simulation", "{}", work, shards, "print"), key, quota, announce)


def at_once(function, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def test_migrations_match_the_schema(database):
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_racing_workers_claim_each_task_once(store, queue):
    added = [add(store).id for _ in range(100)]
    claims = at_once(lambda _: [task.lease.job_id for task in iter(lambda: queue.claim("ann", SMALL), None)])
    assert sorted(job_id for claimed in claims for job_id in claimed) == added


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_claim_waits_for_a_locked_job_without_holding_its_task(database, store, queue):
    job = add(store)
    with ThreadPoolExecutor(1) as pool:
        with database.write() as session:
            session.run(text("SELECT id FROM jobs FOR UPDATE"))
            claim = pool.submit(queue.claim, "ann", SMALL)
            until(lambda: queue.depths() == {("running", SMALL): 1})
            session.run(text("SELECT part FROM tasks FOR UPDATE NOWAIT"))
        assert claim.result().lease.job_id == job.id
    assert store.get("ann", job.id).status == "running"


def test_racing_submissions_with_one_key_make_one_job(store):
    assert len({job.id for job in at_once(lambda _: add(store, key="once"))}) == 1


def test_racing_submissions_do_not_overrun_the_quota(store):
    def attempt(_):
        try:
            return add(store, quota=3).status
        except QuincunxError as error:
            return error.code

    assert sorted(at_once(attempt)) == ["queue_full"] * 5 + ["queued"] * 3


def test_a_stale_worker_changes_nothing(database, store, queue):
    job = add(store)
    stale = TaskQueue(database, lease_seconds=-1).claim("ann", SMALL).lease
    assert queue.lapsed() == [stale]
    assert queue.lose(stale, None, only_if_lapsed=True)
    fresh = queue.claim("ann", SMALL).lease

    assert not queue.renew(stale, 0.5)
    assert not queue.end(stale, "succeeded", result='"stale"')
    assert not queue.lose(stale, '"error"', only_if_lapsed=False)
    assert queue.end(fresh, "succeeded", result='"fresh"')
    assert not queue.end(fresh, "failed", error='"again"')
    job = store.get("ann", job.id)
    assert (job.status, job.result, job.error, job.attempts) == ("succeeded", '"fresh"', None, 2)
    with database.read() as session:
        assert sorted((tally.outcome, tally.events) for tally in counters.totals(session)) == [
            ("retried", 1),
            ("succeeded", 1),
        ]


def test_a_lease_renewed_just_in_time_is_not_swept(database, store, queue):
    add(store)
    lease = TaskQueue(database, lease_seconds=-1).claim("ann", SMALL).lease
    assert queue.renew(lease, 0.25)
    assert not queue.lose(lease, None, only_if_lapsed=True)
    assert [(job.status, job.progress) for job in store.unfinished([lease.job_id, "gone"]).values()] == [
        ("running", 0.25)
    ]


def test_a_cancelled_job_stays_cancelled(store, queue):
    job = add(store)
    lease = queue.claim("ann", SMALL).lease
    store.cancel(job.id)
    assert not queue.renew(lease, 0.5)
    assert not queue.end(lease, "succeeded", result="{}")
    assert store.get("ann", job.id).status == "cancelled"


def test_a_drained_task_loses_no_attempt(store, queue):
    add(store)
    queue.release(queue.claim("ann", SMALL).lease)
    assert queue.claim("ann", SMALL).lease.losses == 0


def test_the_last_of_racing_shards_queues_one_merge(store, queue):
    job = add(store, shards=8)
    leases = [queue.claim("ann", LARGE).lease for _ in range(8)]
    assert sum(at_once(lambda index: queue.save_shard(leases[index], bytes([leases[index].part]), "v1", 0.5))) == 1
    assert queue.claim("ann", LARGE).lease.part == WHOLE
    assert list(queue.shard_outputs(job.id, 8)) == [bytes([part]) for part in range(8)]
    assert queue.seconds_spent(job.id) == 4


def test_a_medium_job_passes_the_shards_of_a_huge_one(store, queue):
    add(store, work=1e13, shards=32)
    medium = add(store, work=5e9)
    assert queue.claim("ann", LARGE).lease.job_id == medium.id


def test_retention_deletes_only_jobs_that_ended_long_enough_ago(store):
    ended, waiting = add(store), add(store)
    store.cancel(ended.id)
    time.sleep(0.05)
    assert store.expire(3600) == 0
    assert store.expire(0.01) == 1
    assert [job.id for job in store.page("ann", 10, None)] == [waiting.id]


def test_a_new_job_can_be_claimed_as_soon_as_it_is_announced(store, queue):
    claimed = []
    job = add(
        store, key="once", announce=lambda job_id, lane, tasks: claimed.append(queue.claim("ann", lane).lease.job_id)
    )
    assert add(store, key="once", announce=lambda *_: claimed.append("again")).id == job.id
    assert claimed == [job.id]


def test_a_write_waits_for_the_disk_unless_it_asks_not_to(database):
    setting, waits, hurries = (
        ("PRAGMA synchronous", 2, 1) if database.is_sqlite else ("SHOW synchronous_commit", "on", "off")
    )
    for durable in (True, False, True):
        with database.write(durable) as session:
            assert session.run(text(setting)) == [(waits if durable else hurries,)]


def test_a_transaction_that_raises_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as session:
        counters.add(session, "simulation", "failed")
        raise ZeroDivisionError
    with database.read() as session:
        assert counters.totals(session) == []
