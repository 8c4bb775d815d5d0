"""Which task a worker starts next, on both databases. No task is computed."""

import random
from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from quincunx.store.jobs import JobStore
from quincunx.store.records import LARGE, SMALL, NewJob
from quincunx.store.sql.database import Database
from quincunx.store.sql.migration import migrate
from quincunx.store.tasks import TaskQueue
from quincunx.worker import scheduler
from quincunx.worker.scheduler import Scheduler, most_at_once

SIZE = 2


class Bench:
    """A worker whose tasks run until the test ends them."""

    def __init__(self, database):
        self.store, self.queue = JobStore(database), TaskQueue(database, lease_seconds=600)
        self.scheduler, self.running = Scheduler(self.queue, SIZE), {}

    def add(self, owner, lane, count=1):
        for _ in range(count):
            new = NewJob("simulation", "{}", 1 if lane == SMALL else 1e10, 1)
            self.store.add(owner, new, None, 1000, lambda *_: None)

    def start_all(self):
        """The owners and lanes of the tasks that start now."""
        started = []
        while slot := (held := ExitStack()).enter_context(self.scheduler.next_slot()):
            self.running[slot] = held, self.queue.claim(slot.owner, slot.lane).lease
            started.append((slot.owner, slot.lane))
        return started

    def end(self, slot):
        held, lease = self.running.pop(slot)
        assert self.queue.end(lease, "succeeded", result="{}")
        held.close()

    def slot_of(self, owner, lane):
        return next(slot for slot in self.running if (slot.owner, slot.lane) == (owner, lane))


@pytest.fixture
def bench(database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        yield Bench(database)


def test_a_second_key_starts_at_once_in_both_lanes(bench):
    bench.add("hog", LARGE, 10)
    bench.add("hog", SMALL, 10)
    assert len(bench.start_all()) == SIZE + 1
    bench.add("ann", LARGE, 10)
    assert bench.start_all() == [("ann", LARGE)]
    bench.add("ann", SMALL)
    assert bench.start_all() == [("ann", SMALL)]
    while large := [slot for slot in bench.running if slot.lane == LARGE and slot.owner == "hog"]:
        bench.end(large[0])
    assert ("hog", LARGE) in bench.start_all()


def test_whatever_one_key_has_running_another_keys_small_task_starts(bench):
    chance = random.Random(1)
    for _ in range(60):
        bench.add("hog", chance.choice([SMALL, LARGE]), chance.randrange(3))
        bench.start_all()
        for slot in list(bench.running):
            if chance.random() < 0.2:
                bench.end(slot)
            elif slot.lane == SMALL and chance.random() < 0.5 and bench.scheduler.promote(slot):
                bench.queue.move_to_large_lane(bench.running[slot][1])
        bench.start_all()
        bench.add("ann", SMALL)
        assert bench.start_all() == [("ann", SMALL)]
        assert len(bench.running) <= most_at_once(SIZE)
        assert sum(slot.lane == LARGE for slot in bench.running) <= SIZE
        bench.end(bench.slot_of("ann", SMALL))


def test_keys_share_time_and_not_numbers_of_tasks(bench, monkeypatch):
    """With more keys than slots, and one key's tasks five times as long as the others'."""
    now, lengths, used = 0.0, {"long": 5, "a": 1, "b": 1, "c": 1, "d": 1, "e": 1}, Counter()
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: now))
    bench.scheduler = Scheduler(bench.queue, SIZE)
    for owner in lengths:
        bench.add(owner, LARGE, 30)
    while now < 40:
        bench.start_all()
        now += 1
        for slot in list(bench.running):
            used[slot.owner] += 1
            if now - slot.taken_at >= lengths[slot.owner]:
                bench.end(slot)
    assert max(used.values()) - min(used[owner] for owner in lengths) <= lengths["long"] + 1


def test_a_task_that_overruns_is_in_the_way_only_when_a_small_one_waits(bench):
    bench.add("ann", LARGE, SIZE)
    bench.add("ann", SMALL)
    bench.start_all()
    assert not bench.scheduler.promote(bench.slot_of("ann", SMALL))
    assert not bench.scheduler.is_small_task_blocked()
    bench.add("ann", SMALL)
    assert bench.scheduler.is_small_task_blocked()
    bench.end(bench.slot_of("ann", LARGE))
    assert bench.scheduler.promote(bench.slot_of("ann", SMALL))
    assert bench.start_all() == [("ann", SMALL)]
