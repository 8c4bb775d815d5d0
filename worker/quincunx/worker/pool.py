"""The threads of one worker. Each takes a slot, leases a task and waits for the child process that computes it."""

import logging
import threading
import time
from queue import SimpleQueue

from quincunx.jobs.sandbox import Sandboxes
from quincunx.processes.child import CannotStart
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
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._busy_threads: set[int] = set()
        self.threads = most_at_once(size) + 1
        """One is always free to look at the queue."""
        for _ in range(self.threads):
            threading.Thread(target=self._serve, daemon=True).start()

    def announce(self, job_id: str, lane: str, tasks: int) -> None:
        self._wake(tasks)

    def health(self) -> dict[str, bool]:
        return {"workers": self._sandboxes.is_ready}

    def wake_if_needed(self) -> None:
        """Start whatever can start, whether or not it was announced here."""
        self._wake(self._scheduler.could_start())

    def run_until_idle(self) -> int:
        """Run tasks on this thread until no more may start here. Returns how many it ran."""
        count = 0
        self._busy_threads.add(threading.get_ident())
        try:
            while not self._runner.stopping.is_set():
                with self._scheduler.next_slot() as slot:
                    if not slot:
                        break
                    # The process comes first, so that a failure to start one costs no job an attempt.
                    with self._sandboxes.borrow() as sandbox:
                        if not self._runner.stopping.is_set() and (task := self._queue.claim(slot.owner, slot.lane)):
                            self._runner.run(task, sandbox, self._scheduler, slot)
                            count += 1
        except Unavailable:
            pass  # The sweeper reports the outage, and afterwards requeues any task that it stranded.
        except CannotStart as error:
            log.warning("a worker process could not start", extra={"reason": str(error)})
        except Exception:
            log.exception("a worker hit a fault in the service")
        finally:
            self._busy_threads.remove(threading.get_ident())
        return count

    def drain(self) -> None:
        """Stop the runner, and wait until the running tasks have ended or have been handed back."""
        self._runner.stop()
        while self._busy_threads and time.monotonic() < self._runner.give_up_at + _LAST_WRITE_SECONDS:
            time.sleep(0.02)

    def _wake(self, count: int) -> None:
        for _ in range(min(count, self.threads - self._wake_ups.qsize())):
            self._wake_ups.put(None)

    def _serve(self) -> None:
        while True:
            self._wake_ups.get()
            self.run_until_idle()
