"""What routes work with, and the dependencies that hand it to them."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Request

from quincunx.api.checker import Checker
from quincunx.api.traffic.allowances import LARGE_BYTES, TooMuchMemory, end_turn, hold_memory
from quincunx.api.traffic.turns import SharedSlots
from quincunx.api.watcher import POLL_SECONDS, Watcher
from quincunx.jobs.admission import Base, BaseNeeded, Submission
from quincunx.jobs.dispatch import Dispatcher
from quincunx.jobs.sandbox import Sandboxes
from quincunx.jobs.schema import MODEL_NAME, Origin
from quincunx.jobs.settings import Settings
from quincunx.schemas.errors import ErrorDetail, QuincunxError, RequestError
from quincunx.schemas.limits import Limits
from quincunx.store.jobs import JobStore
from quincunx.store.liveness import Liveness
from quincunx.store.models import ModelStore, ModelVersion
from quincunx.store.records import NewJob, StoredJob
from quincunx.store.sql.database import Database, Unavailable

T = TypeVar("T")
JOB_ID = "[0-9a-f]{32}"
_LARGE_READS_AT_ONCE = 2
"""Few, so that they leave threads free for everyone's small reads."""
JobId = Annotated[str, Path(description="The job's id.")]


class Services:
    """The long-lived objects of one server. Routes reach them with `services_of(request)`."""

    def __init__(
        self, settings: Settings, database: Database, sandboxes: Sandboxes, dispatcher: Dispatcher, liveness: Liveness
    ) -> None:
        self.settings, self.limits = settings, settings.limits()
        self.database, self.dispatcher, self.liveness = database, dispatcher, liveness
        self.store = JobStore(database, settings.max_storage_bytes)
        self.models = ModelStore(database, settings.max_storage_bytes)
        self.checker = Checker(sandboxes, self.limits)
        self.watcher = Watcher(self.store)
        self._large_reads = SharedSlots(_LARGE_READS_AT_ONCE)
        self._feed_polls: dict[str, asyncio.Task[int]] = {}

    async def find(self, owner: str, job_id: str, in_full: bool = True) -> StoredJob:
        """One of the owner's jobs. Another owner's is not found, exactly as if it did not exist.

        Unless `in_full`, it comes without its request and result. Large ones wait for room in the key's allowance.
        """
        read = partial(self.store.get_if_small, owner, job_id, LARGE_BYTES if in_full else -1)
        if not re.fullmatch(JOB_ID, job_id):
            found = None
        elif self.database.is_sqlite:  # Its readers never wait, and a small read is quicker than a change of thread.
            found = read()
        else:
            found = await asyncio.to_thread(read)
        job, size = found or (None, 0)
        if in_full and size > LARGE_BYTES:
            await hold_memory(size)
            async with self._large_reads.take(owner):
                job = await asyncio.to_thread(self.store.get, owner, job_id)
        if job is None:
            raise QuincunxError("not_found", "There is no such job.")
        return job

    async def find_model(self, owner: str, name: str, version: int | None) -> ModelVersion:
        """One version of one of the owner's models: by default, the latest."""
        if re.fullmatch(MODEL_NAME, name) and (model := await asyncio.to_thread(self.models.get, owner, name, version)):
            return model
        which = f"version {version} of a " if version else ""
        raise QuincunxError("not_found", f"There is no {which}model '{name[:200]}'.")

    async def check(
        self,
        owner: str,
        function: Callable[[Submission, Limits], Any],
        submission: Submission,
        then: Callable[[Any], T],
        made_before: Callable[[str | None], Awaitable[T | None]] | None = None,
    ) -> T:
        """Run a function of `jobs.admission` in a sandbox, and return `then` of its result. `then` may block.

        If the request has `from`, this fetches what that names. But first `made_before` is asked whether the request's
        fingerprint has an answer already, so that a retry gets its job even if the model has since been deleted.
        """

        def unless_incomplete(outcome: Any) -> T | BaseNeeded:
            return outcome if isinstance(outcome, BaseNeeded) else then(outcome)

        while True:
            size = len(submission.body.content) + (len(submission.base.request) if submission.base else 0)
            outcome = await self.checker.run(owner, size, partial(function, submission, self.limits), unless_incomplete)
            if not isinstance(outcome, BaseNeeded):
                return outcome
            if made_before and (earlier := await made_before(outcome.fingerprint)):
                return earlier
            submission = replace(submission, base=await self._base(owner, outcome.origin))

    async def _base(self, owner: str, origin: Origin) -> Base:
        """The stored request that a `from` names."""
        try:
            if origin.model is not None:
                model = await self.find_model(owner, origin.model, origin.version)
                return Base({"model": model.name, "version": model.version}, model.request, {})
            job = await self.find(owner, origin.job or "")
        except QuincunxError as error:
            raise QuincunxError(error.code, error.detail, [ErrorDetail("/from", error.detail)]) from None
        if job.kind not in ("simulation", "batch"):
            detail = f"A request can start from a simulation or a batch, and this job's kind is '{job.kind}'."
            raise RequestError.at("/from/job", detail)
        return Base({"job": job.id}, job.request, job.tags)

    async def next_feed_length(self, owner: str) -> int:
        """The length of the owner's event feed a moment from now. All who wait for one feed share one query."""

        async def poll() -> int:
            try:
                await asyncio.sleep(POLL_SECONDS)
                return await asyncio.to_thread(self.store.feed_length, owner)
            finally:
                del self._feed_polls[owner]

        end_turn()
        if owner not in self._feed_polls:
            self._feed_polls[owner] = asyncio.create_task(poll())
        return await asyncio.shield(self._feed_polls[owner])

    async def wait(self, owner: str, job: StoredJob, seconds: float, in_full: bool = True) -> StoredJob:
        """The job once it has ended, or as it stands after `seconds`."""
        if seconds and not job.ended:
            await self.watcher.wait(job, seconds)
            with suppress(Unavailable, TooMuchMemory):  # The job was accepted, and the caller must learn its id.
                return await self.find(owner, job.id, in_full)
        return job

    async def cancel(self, job: StoredJob) -> None:
        """Cancel a job, and wake those who wait for it. One that has ended stays as it is."""
        await asyncio.to_thread(self.store.cancel, job.id)
        self.watcher.ended(job.id)

    def enqueue(self, owner: str, new: NewJob, key: str | None) -> StoredJob:
        """Store a job and wake a worker. It blocks, so it belongs on a thread."""
        if not self.dispatcher.splits_jobs:
            new = replace(new, shards=1)
        with self.dispatcher.reserve(owner, new.lane) as worker:
            return self.store.add(owner, new, key, self.limits.max_queued_jobs, self.dispatcher.announce, worker)


def services_of(request: Request) -> Services:
    return request.app.state.services


def _callers_job(in_full: bool) -> Any:
    async def find(request: Request, id: JobId) -> StoredJob:
        job = await services_of(request).find(request.state.owner, id, in_full)
        request.state.job_id = job.id
        return job

    return Depends(find)


CallersJob = Annotated[StoredJob, _callers_job(in_full=True)]
"""The job named by `{id}` in the path, if it is the caller's. Otherwise the answer is 404."""
CallersJobSummary = Annotated[StoredJob, _callers_job(in_full=False)]
"""The same, without its request and result."""
