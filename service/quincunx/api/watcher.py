"""Lets any number of requests wait for jobs, at the cost of one query a tick for them all."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count

from quincunx.api.traffic.allowances import end_turn
from quincunx.store.jobs import JobStore
from quincunx.store.records import StoredJob
from quincunx.store.sql.database import Unavailable

POLL_SECONDS = 0.2
_PROGRESS_EVENTS_IN_A_POLL = 50
"""With more streams than this open, each hears of progress less often, so that together they cost no more."""
_ENDINGS_REMEMBERED = 256
"""A small job often ends before its submitter has begun to wait for it."""

_Waiter = asyncio.Future[StoredJob | None]


class Watcher:
    """Wakes the requests that wait for a job.

    Endings are pushed to it through `ended`. Polling brings progress, and any ending that was missed.
    """

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._loop: asyncio.AbstractEventLoop | None = None
        # For each job's id, its waiters, and the status and progress that each last saw. None waits only for the end.
        self._waiters: dict[str, dict[_Waiter, tuple[str, float] | None]] = {}
        self._just_ended: deque[str] = deque(maxlen=_ENDINGS_REMEMBERED)
        self.is_closed = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        poller = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            self._loop = None
            poller.cancel()

    def ended(self, job_id: str) -> None:
        """Say that a job has ended or was deleted. May be called from any thread."""
        if loop := self._loop:
            loop.call_soon_threadsafe(self._on_end, job_id)

    def close(self) -> None:
        """Release every waiter, so that the server can stop."""
        self.is_closed = True
        for waiters in self._waiters.values():
            for waiter in waiters:
                _wake(waiter, None)

    async def wait(self, job: StoredJob, seconds: float, for_progress: bool = False) -> StoredJob | None:
        """Wait for a job to end or, if asked, to move on.

        Returns None if it has ended or was deleted, or the server is stopping. Otherwise it returns the job's new
        summary or, after `seconds`, the job as it was given.
        """
        if self.is_closed or job.id in self._just_ended:
            return None
        end_turn()
        loop = asyncio.get_running_loop()
        waiter: _Waiter = loop.create_future()
        waiters = self._waiters.setdefault(job.id, {})
        waiters[waiter] = (job.status, job.progress) if for_progress else None
        timer = loop.call_later(seconds, _wake, waiter, job)
        try:
            return await waiter
        finally:
            timer.cancel()
            del waiters[waiter]
            if not waiters:
                del self._waiters[job.id]

    def _on_end(self, job_id: str) -> None:
        self._just_ended.append(job_id)
        for waiter in self._waiters.get(job_id, ()):
            _wake(waiter, None)

    async def _poll(self) -> None:
        for tick in count():
            await asyncio.sleep(POLL_SECONDS)
            # A copy, since one who begins to wait during the query may have seen something newer than its answer.
            waiting = [(job_id, *entry) for job_id, waiters in self._waiters.items() for entry in waiters.items()]
            if not waiting:
                continue
            with suppress(Unavailable):
                unfinished = await asyncio.to_thread(self._store.unfinished, list(self._waiters))
                period = math.ceil(sum(seen is not None for *_, seen in waiting) / _PROGRESS_EVENTS_IN_A_POLL)
                for job_id, waiter, seen in waiting:
                    job = unfinished.get(job_id)
                    if job is None or (seen not in (None, (job.status, job.progress)) and tick % period == 0):
                        _wake(waiter, job)


def _wake(waiter: _Waiter, job: StoredJob | None) -> None:
    if not waiter.done():
        waiter.set_result(job)
