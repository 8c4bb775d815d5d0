"""When a worker takes a new job without the queue, on both databases. No task is computed."""

import threading
from contextlib import closing, contextmanager
from queue import SimpleQueue

import pytest
from tests.harness import until

from quincunx.jobs.settings import Settings
from quincunx.processes.child import CannotStart
from quincunx.schemas.errors import QuincunxError
from quincunx.store.jobs import JobStore
from quincunx.store.records import SMALL, NewJob
from quincunx.store.sql.database import Database
from quincunx.store.sql.migration import migrate
from quincunx.store.tasks import TaskQueue
from quincunx.worker.pool import WorkerPool
from quincunx.worker.runner import Runner


class Bench(Runner):
    """A pool's runner and its sandboxes. Tasks run until the test lets them end."""

    def __init__(self, database, lease_seconds=600):
        self.store, self.queue = JobStore(database), TaskQueue(database, lease_seconds)
        super().__init__(Settings(), self.queue)
        self.started, self.may_end, self.can_fork = SimpleQueue(), threading.Event(), True
        self.pool = WorkerPool(1, self.queue, self, self)

    @contextmanager
    def borrow(self):
        if not self.can_fork:
            raise CannotStart
        yield "a sandbox"

    def run(self, task, *_):
        self.started.put(task)
        self.may_end.wait()
        self.queue.end(task.lease, "succeeded", result="{}")

    def is_idle(self):
        return self.pool.is_idle

    def add(self, key=None, quota=10):
        with self.pool.reserve("ann", SMALL) as worker:
            return self.store.add("ann", NewJob("simulation", "{}", 1, 1), key, quota, self.pool.announce, worker)


@pytest.fixture
def bench(database_url, request):
    with closing(Database(database_url)) as database:
        migrate(database)
        yield (bench := Bench(database, getattr(request, "param", 600)))
        bench.may_end.set()
        bench.pool.drain()


def test_a_job_that_skips_the_queue_is_stored_and_run_as_one_that_does_not(bench):
    assert bench.is_idle()
    first = bench.add()
    assert bench.queue.depths() == {("running", SMALL): 1}
    assert not bench.is_idle()
    tasks = [bench.started.get(timeout=60)]
    second = bench.add()
    tasks.append(bench.started.get(timeout=60))
    for job, task in zip((first, second), tasks, strict=True):
        stored = bench.store.get("ann", job.id)
        assert (job.status, stored.status, stored.attempts) == ("queued", "running", 1)
        assert stored.started_at >= stored.created_at
        assert task == tasks[1]._replace(lease=tasks[1].lease._replace(job_id=job.id))
    assert bench.queue.lapsed() == []
    bench.may_end.set()
    until(bench.is_idle)
    assert [job.status for job in bench.store.page("ann", 10, None)] == ["succeeded"] * 2


@pytest.mark.parametrize("bench", [-1], indirect=True)
def test_its_lease_lapses_and_is_fenced(bench):
    bench.add()
    stale = bench.started.get(timeout=60).lease
    assert bench.queue.lapsed() == [stale]
    assert bench.queue.lose(stale, None, only_if_lapsed=True)
    assert bench.queue.claim("ann", SMALL).lease.attempt == 2
    assert not bench.queue.end(stale, "succeeded", result="{}")


def test_a_submission_that_makes_no_job_frees_the_worker(bench):
    bench.may_end.set()
    job = bench.add(key="once")
    until(bench.is_idle)
    assert bench.add(key="once").id == job.id
    until(bench.is_idle)
    with pytest.raises(QuincunxError, match="max_queued_jobs"):
        bench.add(quota=0)
    until(bench.is_idle)
    assert bench.started.qsize() == 1
    with bench.pool.reserve("ann", SMALL) as worker:
        assert worker


@pytest.mark.parametrize("hinder", [Bench.stop, lambda bench: setattr(bench, "can_fork", False)])
def test_a_worker_that_cannot_run_a_job_leaves_it_in_the_queue(bench, hinder):
    hinder(bench)
    job = bench.add()
    bench.pool.drain()
    assert (bench.store.get("ann", job.id).attempts, bench.queue.depths()) == (0, {("queued", SMALL): 1})
