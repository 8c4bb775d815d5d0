"""Sees one leased task through: has a child process compute it, keeps its lease, and records the outcome."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from quincunx.jobs.problems import Problem, internal_error
from quincunx.jobs.settings import Settings
from quincunx.processes.child import Bug, ChildProcess, Died, Overdue
from quincunx.schemas.errors import QuincunxError, RunError
from quincunx.store.records import SMALL, WHOLE, Lease, Task
from quincunx.store.sql.database import Unavailable
from quincunx.store.storage import DiskFull
from quincunx.store.tasks import TaskQueue
from quincunx.worker.compute import Output, compute
from quincunx.worker.scheduler import Scheduler, Slot

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 0.25
"""How often a lease is renewed, and so also how soon a worker learns of a cancellation."""
SMALL_TASK_SECONDS = 1.0
"""A task that runs for longer than this is not small, whatever its estimate said."""
_LEASES_TO_WAIT_FOR_ROOM = 2


class _Revoked(Exception):
    """The task is no longer this worker's."""


class _Interrupted(Exception):
    """The task must make way, and start again later: the worker is stopping, or the task blocks the small lane."""


class Runner:
    """Runs tasks for all the threads of a worker. `on_end` is told the id of each job that it ends."""

    def __init__(self, settings: Settings, queue: TaskQueue) -> None:
        self._settings, self._limits, self._queue = settings, settings.limits(), queue
        self._heartbeat_seconds = min(HEARTBEAT_SECONDS, settings.lease_seconds / 4)
        self.on_end: Callable[[str], None] = lambda job_id: None
        self.stopping = threading.Event()
        self.give_up_at = math.inf
        """The moment, on the monotonic clock, at which running tasks go back to the queue."""

    def stop(self) -> None:
        """Take no more tasks. Those that outlast the drain time go back to the queue."""
        self.give_up_at = min(self.give_up_at, time.monotonic() + self._settings.drain_seconds)
        self.stopping.set()

    def run(self, task: Task, sandbox: ChildProcess, scheduler: Scheduler, slot: Slot) -> None:
        """Compute a task and record its outcome. If that cannot be done here, hand the task back."""
        lease, started = task.lease, time.monotonic()
        try:
            content, engine = self._compute(task, sandbox, scheduler, slot)
            outcome = "succeeded"
            if isinstance(content, str):
                self._end(lease, outcome, result=content, engine=engine)
            else:
                self._write(self._queue.save_shard, lease, content, engine, time.monotonic() - started)
        except _Revoked:
            outcome = "revoked"
        except (_Interrupted, Unavailable):
            outcome = "released"
            self._write(self._queue.release, lease)
        except Died:
            outcome = "died"
            self._write(self.lose, lease)
        except (QuincunxError, Bug) as error:
            outcome = "failed"
            if isinstance(error, Bug):
                log.error("a job hit a fault in the service", extra=_about(lease) | {"exception": str(error)})
            problem = Problem.of(internal_error() if isinstance(error, Bug) else error)
            self._end(lease, outcome, error=problem.model_dump_json())
        seconds = round(time.monotonic() - started, 4)
        log.info("task ended", extra=_about(lease) | {"kind": task.kind, "outcome": outcome, "seconds": seconds})

    def lose(self, lease: Lease, only_if_lapsed: bool = False) -> None:
        """A task's worker died: try again, unless that has happened too often."""
        error = None
        if lease.losses + 1 >= self._limits.max_attempts:
            detail = f"The job's worker died on each of {lease.losses + 1} attempts (max_attempts)."
            error = Problem.of(RunError("worker_lost", detail)).model_dump_json()
        if self._queue.lose(lease, error, only_if_lapsed):
            log.warning("worker lost", extra=_about(lease) | {"outcome": "failed" if error else "retried"})
            if error:
                self.on_end(lease.job_id)

    def _compute(self, task: Task, sandbox: ChildProcess, scheduler: Scheduler, slot: Slot) -> Output:
        """Wait for the sandbox to compute a task. Meanwhile renew its lease, and store any pages of rows."""
        lease, limits, started = task.lease, self._limits, time.monotonic()
        is_merge = task.shards > 1 and lease.part == WHOLE
        next_beat = started + self._heartbeat_seconds

        def watch() -> None:
            nonlocal next_beat
            now = time.monotonic()
            if now > self.give_up_at:
                raise _Interrupted
            if now >= next_beat:
                next_beat = now + self._heartbeat_seconds
                with suppress(Unavailable):
                    if not self._queue.renew(lease, 0.0 if is_merge else sandbox.progress):
                        raise _Revoked
                    if slot.lane == SMALL and now - started >= SMALL_TASK_SECONDS:
                        self._leave_small_lane(lease, scheduler, slot)

        def keep_page(page: tuple[int, bytes]) -> None:
            if not self._write(self._queue.save_page, lease, *page):
                raise _Revoked

        log.debug("task started", extra=_about(lease) | {"pid": sandbox.pid})
        spent = self._queue.seconds_spent(lease.job_id) if task.shards > 1 else 0.0
        engines = self._queue.shard_engines(lease.job_id) if is_merge else []
        try:
            if spent > limits.max_job_seconds:
                raise Overdue
            return sandbox.call(
                compute,
                *(task, engines, limits, self._settings.threads),
                seconds=limits.max_job_seconds - spent,
                watch=watch,
                feed=self._queue.shard_outputs(lease.job_id, task.shards),
                keep=keep_page,
            )
        except Overdue:
            detail = f"The job ran for longer than the limit of {limits.max_job_seconds:g} s (max_job_seconds)."
            raise RunError("time_limit", detail, extra={"limit": "max_job_seconds"}) from None

    def _leave_small_lane(self, lease: Lease, scheduler: Scheduler, slot: Slot) -> None:
        """A task that overruns goes on as a large one if there is room. If not, it stops once a small one waits."""
        if scheduler.promote(slot):
            self._queue.move_to_large_lane(lease)
        elif scheduler.is_small_task_blocked():
            self._queue.move_to_large_lane(lease)
            raise _Interrupted

    def _end(self, lease: Lease, status: str, **documents: str) -> None:
        if self._write(self._queue.end, lease, status, **documents):
            self.on_end(lease.job_id)

    def _write(self, write: Callable[..., bool | None], lease: Lease, *args: object, **named: object) -> bool | None:
        """Call `write(lease, ...)`, and keep trying while the database is away, so that finished work is not lost.

        If the database goes on refusing this write while it renews the lease, then what is written does not fit. That
        raises `storage_full`, since running the task again would only end in the same way.
        """
        refused_since = math.inf
        while True:
            try:
                return write(lease, *args, **named)
            except (Unavailable, DiskFull) as error:
                if time.monotonic() > self.give_up_at:
                    raise Unavailable(str(error)) from error
                try:
                    self._queue.renew(lease, None)
                except Unavailable:
                    refused_since = math.inf
                else:
                    refused_since = min(refused_since, time.monotonic())
                if time.monotonic() - refused_since > _LEASES_TO_WAIT_FOR_ROOM * self._settings.lease_seconds:
                    log.warning("the database refused a write", extra=_about(lease) | {"reason": str(error)})
                    detail = "The job's output could not be stored: the database's disk is full, or nearly so."
                    raise RunError("storage_full", detail) from error
                time.sleep(self._heartbeat_seconds)


def _about(lease: Lease) -> dict[str, object]:
    return {"job_id": lease.job_id, "shard": None if lease.part == WHOLE else lease.part, "attempt": lease.attempt}
