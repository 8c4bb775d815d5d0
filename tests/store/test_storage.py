"""Each owner's stored bytes are counted, limited, given back and handed over, on both databases."""

import random
from contextlib import closing, suppress
from pathlib import Path

import pytest
from sqlalchemy import func, select
from tests.stored import DUMPS, restore

from quincunx.schemas.errors import QuincunxError
from quincunx.store import storage
from quincunx.store.adoption import adopt
from quincunx.store.jobs import JobStore
from quincunx.store.models import ModelStore, NewModel
from quincunx.store.records import SMALL, JobFilter, NewJob
from quincunx.store.sql.database import Database
from quincunx.store.sql.migration import migrate
from quincunx.store.sql.schema import accounts, jobs, models, row_pages
from quincunx.store.tasks import TaskQueue


def add(store, owner="ann", request="{}", key=None, **details):
    return store.add(owner, NewJob("simulation", request, 1, 1, "print", **details), key, 1000, lambda *_: None)


def counted_and_actual(database):
    """For each owner who has anything, the bytes by its account and by adding everything up."""
    with database.read() as session:
        counted = {owner: size for owner, size in session.run(select(accounts)) if size}
        actual = dict.fromkeys(counted, 0)
        for query in (
            select(jobs.c.owner, jobs.c.request + func.coalesce(jobs.c.result, "") + func.coalesce(jobs.c.error, "")),
            select(models.c.owner, models.c.request),
            select(jobs.c.owner, row_pages.c.lines).join_from(jobs, row_pages),
        ):
            for owner, content in session.run(query):
                actual[owner] = actual.get(owner, 0) + len(content if isinstance(content, bytes) else content.encode())
    return counted, actual


def test_the_accounts_stay_exact_whatever_happens(database):
    chance, limit = random.Random(0), 1500
    store, stored_models = JobStore(database, limit), ModelStore(database, limit)
    queue, leases, refusals = TaskQueue(database, 600, limit), [], 0
    for _ in range(400):
        owner, text = chance.choice(["ann", "bob"]), "λx" * chance.randrange(1, 100)
        listed = [job.id for job in store.page(owner, 5, None)]
        try:
            with suppress(IndexError):  # There was nothing to choose from.
                match chance.randrange(11):
                    case 0 | 1:
                        add(store, owner, text)
                        leases.append(queue.claim(owner, SMALL).lease)
                    case 2:
                        queue.end(chance.choice(leases[-3:]), "succeeded", result=text)
                    case 3:
                        queue.end(chance.choice(leases[-3:]), "failed", error=text)
                    case 4:
                        queue.save_page(chance.choice(leases[-3:]), 0, text.encode() + b"\n")
                    case 5:
                        store.cancel(chance.choice(listed))
                    case 6:
                        store.delete(owner, chance.choice(listed))
                    case 7:
                        stored_models.put(owner, chance.choice("mn"), NewModel(text, None, text))
                    case 8:
                        stored_models.delete(owner, chance.choice("mn"))
                    case 9:
                        store.expire(0)
                    case 10 if chance.random() < 0.3:
                        adopt(database, "bob", "ann")
        except QuincunxError as error:
            assert (error.code, error.extra) == ("storage_full", {"limit": "max_storage_bytes"})
            refusals += 1
        counted, actual = counted_and_actual(database)
        assert counted == actual
    assert 10 < refusals < 150


def test_a_full_account_refuses_its_own_key_alone_until_it_deletes(database):
    store, queue = JobStore(database, 100), TaskQueue(database, 600, 100)
    job = add(store, request="x" * 90)
    with pytest.raises(QuincunxError, match="max_storage_bytes"):
        add(store, request="x" * 11)
    assert add(store, "bob", "x" * 100)
    lease = queue.claim("ann", SMALL).lease
    with pytest.raises(QuincunxError, match="max_storage_bytes"):
        queue.end(lease, "succeeded", result="x" * 11)
    assert queue.end(lease, "failed", error="x" * 500)
    assert store.delete("ann", job.id)
    assert add(store, request="x" * 100)


def test_what_an_earlier_release_stored_is_counted(database_url):
    old = restore(DUMPS[0], database_url)
    with closing(Database(database_url)) as database:
        migrate(database)
        counted, actual = counted_and_actual(database)
        assert counted == actual != {}
        for row in old:
            JobStore(database).delete(row["owner"], row["id"])
        assert storage.total(database) == 0


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "from 0.1.0"])
def test_sqlite_gives_deleted_space_back(tmp_path, is_old):
    url = f"sqlite:///{tmp_path}/jobs.db"
    if is_old:
        restore(DUMPS[0], url)
    with closing(Database(url)) as database:
        migrate(database)
        store = JobStore(database)
        job, kept = add(store, request="x" * 20_000_000), add(store, request="y" * 100_000)
        store.delete("ann", job.id)
        database.tidy()
        assert Path(tmp_path / "jobs.db").stat().st_size < 2_000_000
        assert store.get("ann", kept.id).request == "y" * 100_000


def test_a_key_adopts_jobs_with_their_labels_events_and_models(database, store):
    stored_models = ModelStore(database)
    own, old = add(store, key="same"), add(store, "", key="same", labels={"customer": "42"})
    waiting = add(store, "", key="other")
    for job in (old, own):
        store.cancel(job.id)
    for owner, name in (("", "both"), ("", "mine"), ("ann", "both")):
        stored_models.put(owner, name, NewModel(f'"{owner}"', None, owner))

    assert adopt(database, "", "ann") == (2, 1, ["both"])
    assert store.page("", 10, None) == []
    assert [job.id for job in store.page("ann", 10, None, JobFilter(labels=(("customer", "42"),)))] == [old.id]
    assert (add(store, key="same").id, add(store, key="other").id) == (own.id, waiting.id)
    assert TaskQueue(database, 600).claim("ann", SMALL).lease.job_id == waiting.id
    store.cancel(waiting.id)
    assert [job.id for _, job in store.ended("ann", 10, 0)] == [own.id, old.id, waiting.id]
    assert [stored_models.get("ann", name).request for name in ("both", "mine")] == ['"ann"', '""']
