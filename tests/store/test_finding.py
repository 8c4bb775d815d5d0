"""Filters, the event feed and stored models, on both databases."""

import random
from concurrent.futures import ThreadPoolExecutor, wait

from quincunx.store import row_pages
from quincunx.store.ending import end_job
from quincunx.store.models import ModelStore, NewModel
from quincunx.store.records import JobFilter, NewJob


def add(store, owner="ann", kind="simulation", **details):
    return store.add(owner, NewJob(kind, "{}", 1, 1, **details), None, 1000, lambda *_: None)


def test_filters_select_what_a_scan_would_across_pages(store):
    rng, made = random.Random(1), []
    for _ in range(40):
        labels = {name: rng.choice(["1", "1:2"]) for name in "ab" if rng.random() < 0.8}
        model, owner = rng.choice([None, "m", "n"]), rng.choice(["ann", "ann", "bob"])
        origin = model and {"model": model, "version": 1}
        job = add(store, owner, rng.choice(["fit", "batch"]), labels=labels, origin=origin)
        assert store.get(owner, job.id) == job
        if owner == "ann":
            made.append((job, labels, model))
    times, sizes = [None] * 40 + [job.created_at for job, *_ in made], []
    for _ in range(100):
        labels = tuple((name, rng.choice(["1", "1:2"])) for name in "ab" if rng.random() < 0.4)
        wanted = JobFilter(None, rng.choice([None, "fit"]), labels, rng.choice([None, "m"]), *rng.sample(times, 2))
        expected = [
            job
            for job, its_labels, model in reversed(made)
            if set(labels) <= its_labels.items()
            and wanted.model in (None, model)
            and wanted.kind in (None, job.kind)
            and (wanted.created_from or 0) <= job.created_at < (wanted.created_until or 1e99)
        ]
        found = []
        while page := store.page("ann", 4, found[-1].id if found else None, wanted):
            found += page
        assert found == [job._replace(request=None) for job in expected]
        sizes.append(len(found))
    assert min(sizes) == 0 < 8 < max(sizes)


def test_a_reader_of_the_feed_misses_none_of_the_jobs_that_end_at_once(store):
    ids, seen, position = [add(store).id for _ in range(60)], [], 0
    with ThreadPoolExecutor(8) as pool:
        ending = [pool.submit(store.cancel, job_id) for job_id in ids * 2]
        while True:
            were_done = all(future.done() for future in ending)
            for position, job in store.ended("ann", 100, position):  # noqa: B020
                seen.append((position, job.id))
            if were_done:
                break
    assert [position for position, _ in seen] == list(range(1, 61))
    assert sorted(job_id for _, job_id in seen) == ids


def test_a_slow_commit_is_not_overtaken_in_the_feed(database, store):
    slow, quick = add(store), add(store)
    with ThreadPoolExecutor(1) as pool:
        with database.write() as session:
            end_job(session, slow.id, "cancelled")
            overtaking = pool.submit(store.cancel, quick.id)
            assert not wait([overtaking], timeout=0.2).done
            assert store.ended("ann", 10, 0) == []
        overtaking.result()
    assert [job.id for _, job in store.ended("ann", 10, 0)] == [slow.id, quick.id]


def test_a_deleted_jobs_position_is_not_given_out_again(store):
    first, second, others = add(store), add(store), add(store, "bob")
    store.cancel(first.id)
    store.delete("ann", first.id)
    store.cancel(others.id)
    store.cancel(second.id)
    assert [(position, job.id) for position, job in store.ended("ann", 10, 1)] == [(2, second.id)]
    assert (store.feed_length("ann"), store.feed_length("bob"), store.feed_length("cy")) == (2, 1, 0)


def test_concurrent_puts_lose_no_version(database):
    models = ModelStore(database)
    with ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(lambda k: models.put("ann", "m", NewModel(str(k), None, str(k)))[0], range(24)))
    assert sorted(model.version for model in stored) == list(range(1, 25))
    assert [models.get("ann", "m", model.version).request for model in stored] == [str(k) for k in range(24)]
    assert [(model.name, model.version) for model in models.page("ann", 10, None)] == [("m", 24)]
    assert models.get("bob", "m") is None


def test_a_new_attempt_replaces_the_pages_of_the_last_and_a_cancelled_job_keeps_none(database, store):
    job = add(store)
    with database.write() as session:
        for start, lines in [(0, b"old\n"), (1, b"old\nold\nold\nold\n"), (0, b"a\nb\n"), (2, b"c\n")]:
            row_pages.add(session, job.id, start, lines)
    assert [store.rows(job.id, row) for row in range(4)] == [[b"a", b"b"], [b"b"], [b"c"], []]
    store.cancel(job.id)
    assert store.rows(job.id, 0) == []
