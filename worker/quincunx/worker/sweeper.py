"""Repairs what failures leave behind. Every server and worker runs one, and they do not get in each other's way."""

import logging
import time
from collections.abc import Callable

from quincunx.jobs.settings import Settings
from quincunx.store.jobs import JobStore
from quincunx.store.liveness import Liveness
from quincunx.store.sql.database import Database, Unavailable
from quincunx.store.tasks import TaskQueue
from quincunx.worker.runner import Runner

log = logging.getLogger(__name__)
SWEEP_SECONDS = 1.0
_SECONDS_IN_A_DAY = 86_400


class Sweeper:
    """Once a second it requeues lapsed leases, queues missing merges, calls `wake`, and deletes and frees old data."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        queue: TaskQueue,
        runner: Runner,
        liveness: Liveness,
        wake: Callable[[], None],
    ) -> None:
        self._settings, self._database, self._queue = settings, database, queue
        self._runner, self._liveness, self._wake = runner, liveness, wake
        self._trust_leases_from = self._renew_liveness_at = 0.0

    def run(self) -> None:
        """Sweep until the runner stops."""
        while not self._runner.stopping.is_set():
            try:
                self._repair_queue()
                self._wake()
                self._stay_alive()
                self._free_space()
            except Unavailable as error:
                # No worker could renew its lease either, so give them time to.
                self._trust_leases_from = time.monotonic() + self._settings.lease_seconds
                log.warning("the database is unavailable", extra={"reason": str(error)})
            except Exception:
                log.exception("the sweep failed")
            self._runner.stopping.wait(min(SWEEP_SECONDS, self._settings.lease_seconds / 2))

    def _repair_queue(self) -> None:
        if time.monotonic() >= self._trust_leases_from:
            for lease in self._queue.lapsed():
                self._runner.lose(lease, only_if_lapsed=True)
        for job_id in self._queue.queue_missing_merges():
            log.warning("a missing merge was queued", extra={"job_id": job_id})

    def _stay_alive(self) -> None:
        if time.monotonic() >= self._renew_liveness_at:
            self._liveness.renew()
            self._renew_liveness_at = time.monotonic() + self._settings.lease_seconds / 4

    def _free_space(self) -> None:
        days = self._settings.retention_days
        if days and (count := JobStore(self._database).expire(days * _SECONDS_IN_A_DAY)):
            log.info("old jobs deleted", extra={"jobs": count})
        self._database.tidy()
