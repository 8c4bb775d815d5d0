"""The threads of one worker. Each takes a slot, leases a task and waits for the child process that computes it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue

from quincunx.jobs.sandbox import Sandboxes
from quincunx.processes.child import CannotStart
from quincunx.store.records import IdleWorker, Task
from quincunx.store.sql.database import Unavailable
from quincunx.store.tasks import TaskQueue
from quincunx.worker.runner import Runner
from quincunx.worker.scheduler import Scheduler, most_at_once

log = logging.getLogger(__name__)
_LAST_WRITE_SECONDS = 5
"""The time allowed, after the drain, for handing unfinished tasks back."""


class WorkerPool:
    """Runs tasks whenever it is woken. It is also the `Dispatcher` of a server that runs its own jobs."""

    splits_jobs = False

    def __init__(self, size: int, queue: TaskQueue, sandboxes: Sandboxes, runner: Runner) -> None:
        self._queue, self._sandboxes, self._runner = queue, sandboxes, runner
        self._scheduler = Scheduler(queue, size)
        self._wake_ups: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        """Each has a thread look at the queue. One from `reserve` also brings a task to run first."""
        self._under_way: set[object] = set()
        """A token for each thread that is awake, and for each reservation."""
        self.threads = most_at_once(size) + 1
        """One is always free to look at the queue."""
        for _ in range(self.threads):
            threading.Thread(target=self._serve, daemon=True).start()

    @property
    def is_idle(self) -> bool:
        """Whether every thread has found that nothing more may start, and has gone to sleep."""
        return not self._under_way and self._wake_ups.empty()

    @contextmanager
    def reserve(self, owner: str, lane: str) -> Iterator[IdleWorker | None]:
        """If this worker has nothing to do, keep a slot and a sandbox for a job that is about to be stored.

        No task is waiting that should go first, so the job need not pass through the queue. That saves a small job
        a query and a transaction. Its lease is like any other.
        """
        if not self.is_idle:
            yield None
            return
        with ExitStack() as if_unused:
            if_unused.callback(self._wake, 1)  # Another task may have been turned away meanwhile.
            held = if_unused.enter_context(ExitStack())
            held.enter_context(self._busy())
            try:
                slot = held.enter_context(self._scheduler.first_slot(owner, lane))
                sandbox = slot and held.enter_context(self._sandboxes.borrow())
            except CannotStart:
                slot = sandbox = None
            if not slot or not sandbox or self._runner.stopping.is_set():
                yield None
                return

            def run(task: Task) -> None:
                with held:
                    self._runner.run(task, sandbox, self._scheduler, slot)

            def start(task: Task) -> None:
                if_unused.pop_all()
                self._wake_ups.put(partial(run, task))

            yield IdleWorker(self._queue.lease_seconds, start)

    def announce(self, job_id: str, lane: str, tasks: int) -> None:
        self._wake(tasks)

    def health(self) -> dict[str, bool]:
        return {"workers": self._sandboxes.is_ready}

    def wake_if_needed(self) -> None:
        """Start whatever can start, whether or not it was announced here."""
        self._wake(self._scheduler.could_start())

    def run_until_idle(self, first: Callable[[], None] | None = None) -> int:
        """Call `first`, then run queued tasks on this thread until no more may start here. Returns their number."""
        count = 0
        with self._busy(), _faults_logged():
            if first:
                first()
            while not self._runner.stopping.is_set():
                with self._scheduler.next_slot() as slot:
                    if not slot:
                        break
                    # The process comes first, so that a failure to start one costs no job an attempt.
                    with self._sandboxes.borrow() as sandbox:
                        if not self._runner.stopping.is_set() and (task := self._queue.claim(slot.owner, slot.lane)):
                            self._runner.run(task, sandbox, self._scheduler, slot)
                            count += 1
        return count

    def drain(self) -> None:
        """Stop the runner, and wait until the running tasks have ended or have been handed back."""
        self._runner.stop()
        while self._under_way and time.monotonic() < self._runner.give_up_at + _LAST_WRITE_SECONDS:
            time.sleep(0.02)

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._under_way.add(token := object())
        try:
            yield
        finally:
            self._under_way.remove(token)

    def _wake(self, count: int) -> None:
        for _ in range(min(count, self.threads - self._wake_ups.qsize())):
            self._wake_ups.put(None)

    def _serve(self) -> None:
        while True:
            self.run_until_idle(self._wake_ups.get())


@contextmanager
def _faults_logged() -> Iterator[None]:
    """Keeps a thread alive whatever goes wrong with one task."""
    try:
        yield
    except Unavailable:
        pass  # The sweeper reports the outage, and afterwards requeues any task that it stranded.
    except CannotStart as error:
        log.warning("a worker process could not start", extra={"reason": str(error)})
    except Exception:
        log.exception("a worker hit a fault in the service")
