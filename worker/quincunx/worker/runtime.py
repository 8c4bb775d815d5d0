"""Wires together what a server and a Celery worker both need."""

import threading
from contextlib import suppress
from typing import Self

from quincunx.jobs.sandbox import Sandboxes
from quincunx.jobs.settings import Settings
from quincunx.store.liveness import Liveness
from quincunx.store.sql.database import Database, Unavailable
from quincunx.store.tasks import TaskQueue
from quincunx.worker.pool import WorkerPool
from quincunx.worker.runner import Runner
from quincunx.worker.sweeper import Sweeper

_LAST_SWEEP_SECONDS = 1


class WorkerRuntime:
    """A sweeper and, if this process `runs_jobs`, a `pool`. Leaving its `with` block drains the running tasks."""

    def __init__(self, settings: Settings, database: Database, sandboxes: Sandboxes, runs_jobs: bool) -> None:
        queue = TaskQueue(database, settings.lease_seconds, settings.max_storage_bytes)
        self.runner = Runner(settings, queue)
        self.pool = WorkerPool(settings.workers, queue, sandboxes, self.runner) if runs_jobs else None
        self.liveness = Liveness(database, runs_jobs, settings.lease_seconds)
        wake = self.pool.wake_if_needed if self.pool else lambda: None
        sweeper = Sweeper(settings, database, queue, self.runner, self.liveness, wake)
        self._sweeper = threading.Thread(target=sweeper.run, daemon=True)

    def __enter__(self) -> Self:
        self._sweeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.stop()
        if self.pool:
            self.pool.drain()
        self._sweeper.join(_LAST_SWEEP_SECONDS)
        if not self._sweeper.is_alive():  # If it is, the database is frozen, and this write would wait too.
            with suppress(Unavailable):
                self.liveness.end()
