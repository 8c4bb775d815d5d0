"""Past jobs: finding them, and comparing two."""

import asyncio
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from quincunx.api.messages.inputs import label_pairs
from quincunx.api.services import JOB_ID, services_of
from quincunx.store.records import JobFilter, StoredJob
from quincunx.web.actions import in_child, refusal
from quincunx.web.comparison import compare
from quincunx.web.headlines import Headline, headline
from quincunx.web.pages import job_title, page

router = APIRouter()
_JOBS_ON_A_PAGE = 25
_SEARCHED_AT_ONCE = 500
_MOST_BYTES_FOR_A_HEADLINE = 2**21
"""A larger job is listed without its first answer, so that a list stays quick."""


class Found(NamedTuple):
    """One page of the list of jobs."""

    rows: list[tuple[StoredJob, Headline]]
    older_than: str | None
    """Where to go on from, if there may be more."""


async def find_jobs(
    request: Request, most: int, search: str = "", wanted: JobFilter | None = None, before: str | None = None
) -> Found:
    """The newest jobs that pass a filter, and have each word of `search` in their title, labels or first answer."""
    words = search.casefold().split()
    reach = _SEARCHED_AT_ONCE if words else most
    jobs = await asyncio.to_thread(services_of(request).store.page, request.state.owner, reach + 1, before, wanted)
    rows = []
    for count, job in enumerate(jobs, 1):
        first = await _headline(request, job)
        labels = (f"{name}:{value}" for name, value in job.tags["labels"].items())
        text = " ".join([job_title(job), *labels, *first]).casefold()
        if all(word in text for word in words):
            rows.append((job, first))
        if len(rows) == most or count == reach:
            return Found(rows, job.id if count < len(jobs) else None)
    return Found(rows, None)


async def _headline(request: Request, job: StoredJob) -> Headline:
    if job.status != "succeeded":
        return Headline()
    if (known := request.app.state.headlines.get(job.id)) is None:  # A result never changes.
        read = services_of(request).store.get_if_small
        found = await asyncio.to_thread(read, request.state.owner, job.id, _MOST_BYTES_FOR_A_HEADLINE)
        whole, size = found or (job, 0)
        known = Headline()
        if whole.result:
            known = await in_child(request, size, headline, job.kind, whole.request, whole.result)
        request.app.state.headlines[job.id] = known
    return known


@router.get("/jobs")
async def job_list(
    request: Request,
    search: Annotated[str, Query(max_length=500)] = "",
    label: str = "",
    before: Annotated[str | None, Query(pattern=f"^{JOB_ID}$")] = None,
) -> Response:
    wanted = JobFilter(labels=label_pairs([label] if label else []))
    found = await find_jobs(request, _JOBS_ON_A_PAGE, search, wanted, before)
    return page(request, "jobs.html", jobs=found.rows, older_than=found.older_than, search=search, label=label)


@router.get("/compare")
async def compare_jobs(request: Request, job: Annotated[list[str] | None, Query()] = None) -> Response:
    if not job or len(job) != 2:
        raise refusal("Choose two jobs to compare.")
    jobs = [await services_of(request).find(request.state.owner, job_id) for job_id in sorted(job)]  # Oldest first.
    for each in jobs:
        if each.kind != "simulation" or not each.result:
            raise refusal(f"Only simulations that succeeded can be compared, and {job_title(each)} is not one.")
    documents = [(each.request, each.result or "") for each in jobs]
    tables = await in_child(request, sum(len(text) for pair in documents for text in pair), compare, documents)
    return page(request, "compare.html", jobs=jobs, tables=tables)
