"""The event feed: one place where a caller learns of each of their jobs that ends."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from quincunx.api.messages.errors import parameter_error, problems
from quincunx.api.messages.fields import Fields, parse_fields
from quincunx.api.messages.inputs import Limit, require_wait
from quincunx.api.messages.responses import job_json, page_response
from quincunx.api.openapi import returns
from quincunx.api.services import services_of
from quincunx.jobs.schema import EventPage, JobSummary

router = APIRouter(prefix="/v1", tags=["Jobs"], default_response_class=Response, responses=problems(422))


@router.get("/events", summary="Follow your jobs as they end", responses={200: returns(EventPage, "The next jobs.")})
async def list_events(
    request: Request,
    after: Annotated[
        str | None,
        Query(pattern=r"^[0-9]{0,18}$", description="The last answer's `next_cursor`. Without it, the feed begins."),
    ] = None,
    wait: Annotated[
        float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for a job to end, if none has.")
    ] = 0,
    limit: Limit = 100,
    fields: Fields = None,
) -> Response:
    """Each job that has succeeded, failed or been cancelled comes once, in the order in which they ended."""
    require_wait(request, wait)
    services, owner, paths = services_of(request), request.state.owner, parse_fields(fields, JobSummary)
    position, deadline = int(after or 0), time.monotonic() + wait
    length = await asyncio.to_thread(services.store.feed_length, owner)
    if position > length:
        detail = "This cursor is not from your feed. Leave it out to start from the beginning."
        raise parameter_error("after", detail)
    while True:
        if length > position:
            if ended := await asyncio.to_thread(services.store.ended, owner, limit, position):
                items = (job_json(request, job, in_full=False, paths=paths) for _, job in ended)
                return page_response(items, str(ended[-1][0]))
            position = length  # The jobs up to there have been deleted.
        if time.monotonic() >= deadline or services.watcher.is_closed or await request.is_disconnected():
            return page_response([], str(position))
        length = await services.next_feed_length(owner)
