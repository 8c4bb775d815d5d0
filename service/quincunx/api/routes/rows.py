"""The route that gives a batch's answers: a page of JSON, or all of them as a table."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from quincunx.api.messages.errors import problems
from quincunx.api.messages.inputs import require_kind, require_result
from quincunx.api.messages.responses import page_response
from quincunx.api.openapi import FILE, returns
from quincunx.api.services import CallersJobSummary, services_of
from quincunx.schemas.batch import RowPage, RowResult
from quincunx.schemas.errors import QuincunxError
from quincunx.store.jobs import JobStore

router = APIRouter(prefix="/v1/jobs/{id}", tags=["Jobs"], default_response_class=Response)
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
_DEFAULT_PAGE_ROWS = 1000
_MAX_PAGE_BYTES = 2**23
_ANSWER = returns(RowPage, "A page of rows, or a table with a column for each query.")
_ANSWER["content"] |= {media_type: {"schema": FILE} for media_type in _MEDIA_TYPES.values()}


@router.get("/rows", summary="Read a batch's rows", responses={200: _ANSWER} | problems(404, 409, 422))
async def get_rows(
    request: Request,
    job: CallersJobSummary,
    format: Literal["json", "csv", "parquet"] = "json",
    cursor: Annotated[
        str | None, Query(pattern=r"^[0-9]{1,9}$", description="A `next_cursor`. By default, the first row.")
    ] = None,
    limit: Annotated[
        int | None, Query(ge=1, description="The most rows. By default, 1,000 of JSON or a whole table.")
    ] = None,
) -> Response:
    """A page of JSON may hold fewer rows than `limit` if they are large. Go on until `next_cursor` is null."""
    require_kind(job, "batch", "rows")
    require_result(job)
    store, start = services_of(request).store, int(cursor or 0)
    count = await asyncio.to_thread(store.row_count, job.id)
    if format == "json":
        stop = min(count, start + (limit or _DEFAULT_PAGE_ROWS))
        lines = await asyncio.to_thread(_first_lines, _pages(store, job.id, start, stop))
        return page_response(lines, str(start + len(lines)) if start + len(lines) < count else None)

    from quincunx.report.row_tables import encoded  # It imports pyarrow, which is slow to load.

    pages = partial(_pages, store, job.id, start, min(count, start + (limit or count)))
    pieces = encoded(_shapes(pages()), (list(map(RowResult.model_validate_json, page)) for page in pages()), format)
    first = await asyncio.to_thread(next, pieces)  # Until now, a failure can still be told by its status.
    headers = {"Cache-Control": "no-store", "Content-Disposition": f'attachment; filename="quincunx-{job.id}.{format}"'}
    return StreamingResponse(chain([first], pieces), headers=headers, media_type=_MEDIA_TYPES[format])


def _pages(store: JobStore, job_id: str, start: int, stop: int) -> Iterator[list[bytes]]:
    """The rows from `start` up to `stop`. If the job goes meanwhile it raises, so no part passes for the whole."""
    while start < stop:
        if not (lines := store.rows(job_id, start)[: stop - start]):
            raise QuincunxError("not_found", "The job has been deleted.")
        yield lines
        start += len(lines)


def _shapes(pages: Iterator[list[bytes]]) -> Iterator[RowResult]:
    """The rows that have arrays, and the first that has answers and no array. Any other has the same columns."""
    has_plain = False
    for line in chain.from_iterable(pages):
        if (has_array := b'"elements":[' in line) or not has_plain:
            yield (row := RowResult.model_validate_json(line))
            has_plain |= bool(row.queries) and not has_array


def _first_lines(pages: Iterator[list[bytes]]) -> list[str]:
    lines, size = list[str](), 0
    for page in pages:
        lines += (line.decode() for line in page)
        if (size := size + sum(map(len, page))) > _MAX_PAGE_BYTES:
            break
    return lines
