"""The routes that read, follow, cancel and delete jobs."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from quincunx.analysis.kinds import KINDS
from quincunx.api.messages.errors import problems
from quincunx.api.messages.fields import Fields, parse_fields
from quincunx.api.messages.inputs import Limit, Wait, label_pairs, require_wait
from quincunx.api.messages.responses import job_json, job_response, page_response
from quincunx.api.openapi import ANY_JOB, job_model, returns
from quincunx.api.services import JOB_ID, CallersJobSummary, JobId, services_of
from quincunx.jobs.schema import MODEL_NAME, JobPage, JobSummary, Status
from quincunx.schemas.errors import QuincunxError
from quincunx.store.records import JobFilter, StoredJob
from quincunx.store.sql.database import Unavailable

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"], default_response_class=Response, responses=problems(422))
KEEP_ALIVE_SECONDS = 10
_MAX_LABEL_FILTERS = 16
_MOMENT = "A date or a time, in UTC unless it has an offset. The moment itself is left out."


@router.get("", summary="List your jobs", responses={200: returns(JobPage, "Jobs, without requests and results.")})
async def list_jobs(
    request: Request,
    status: Status | None = None,
    kind: Annotated[str | None, Query(pattern=f"^({'|'.join(KINDS)})$")] = None,
    label: Annotated[
        list[str] | None,
        Query(max_length=_MAX_LABEL_FILTERS, description="`name:value`. A job must have each one given."),
    ] = None,
    model: Annotated[
        str | None, Query(pattern=MODEL_NAME, description="The stored model that it started from.")
    ] = None,
    created_after: Annotated[datetime | None, Query(description=_MOMENT)] = None,
    created_before: Annotated[datetime | None, Query(description=_MOMENT)] = None,
    fields: Fields = None,
    limit: Limit = 50,
    cursor: Annotated[str | None, Query(pattern=f"^{JOB_ID}$", description="The last page's `next_cursor`.")] = None,
) -> Response:
    paths = parse_fields(fields, JobSummary)
    # Times are shown rounded to the millisecond, and the filters go by what is shown.
    created_from = None if created_after is None else (math.floor(_milliseconds(created_after)) + 0.5) / 1000
    created_until = None if created_before is None else (math.ceil(_milliseconds(created_before)) - 0.5) / 1000
    wanted = JobFilter(status, kind, label_pairs(label), model, created_from, created_until)
    jobs = await asyncio.to_thread(services_of(request).store.page, request.state.owner, limit + 1, cursor, wanted)
    items = (job_json(request, job, in_full=False, paths=paths) for job in jobs[:limit])
    return page_response(items, jobs[limit - 1].id if len(jobs) > limit else None)


def _milliseconds(moment: datetime) -> float:
    """Since the epoch."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)) / timedelta(milliseconds=1)


@router.get("/{id}", summary="Read a job", responses={200: returns(ANY_JOB, "The job, in any state.")} | problems(404))
async def get_job(request: Request, id: JobId, wait: Wait = 0, fields: Fields = None) -> Response:
    require_wait(request, wait)
    services, owner = services_of(request), request.state.owner
    in_full = fields is None or any(name in text for text in fields for name in ("request", "result"))
    job = await services.find(owner, id, in_full)
    request.state.job_id, paths = job.id, parse_fields(fields, job_model(job.kind))
    return await job_response(request, await services.wait(owner, job, wait, in_full), paths=paths)


@router.post(
    "/{id}/cancel",
    summary="Cancel a job",
    responses={200: returns(ANY_JOB, "The cancelled job.")} | problems(404, 409),
)
async def cancel_job(request: Request, job: CallersJobSummary) -> Response:
    """Its work stops within a second. A job that has succeeded or failed stays as it is, and the answer is 409."""
    services = services_of(request)
    await services.cancel(job)
    job = await services.find(request.state.owner, job.id)
    if job.status != "cancelled":
        raise QuincunxError("job_ended", f"The job has already {job.status}.")
    return await job_response(request, job)


@router.delete("/{id}", summary="Delete a job", status_code=204, responses=problems(404))
async def delete_job(request: Request, job: CallersJobSummary) -> None:
    """A job that has not ended is stopped. Its idempotency key becomes free."""
    services = services_of(request)
    await asyncio.to_thread(services.store.delete, request.state.owner, job.id)
    services.watcher.ended(job.id)


@router.get(
    "/{id}/events",
    summary="Follow a job's progress",
    responses={200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}}} | problems(404),
)
async def follow_job(request: Request, job: CallersJobSummary) -> Response:
    """Each `progress` event holds the job without its request and result. The last event, `end`, holds all of it."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(request, job), headers=headers, media_type="text/event-stream")


async def _events(request: Request, job: StoredJob) -> AsyncIterator[str]:
    """Progress comes from the watcher's shared poll. The whole job is read only once, for the last event."""
    services = services_of(request)
    summary = None if job.ended else job
    while summary:
        yield f"event: progress\ndata: {job_json(request, summary, in_full=False)}\n\n"
        summary = await services.watcher.wait(summary, KEEP_ALIVE_SECONDS, for_progress=True)
    with suppress(QuincunxError, Unavailable):  # A client that reconnects is told why.
        if (job := await services.find(request.state.owner, job.id)).ended:  # If not, the server is stopping.
            yield f"event: end\ndata: {job_json(request, job)}\n\n"
