"""The routes that show a job: its report, its charts and its raw draws."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.types import Receive, Scope, Send

from quincunx.api.messages.errors import problems
from quincunx.api.messages.inputs import require_kind, require_result
from quincunx.api.messages.responses import job_json, job_path
from quincunx.api.render_pool import RenderPool
from quincunx.api.services import CallersJob, services_of
from quincunx.report import page, tasks
from quincunx.report.charts.catalogue import CHARTS
from quincunx.report.summary_workbook import MEDIA_TYPE
from quincunx.schemas.errors import QuincunxError
from quincunx.store.records import StoredJob

log = logging.getLogger(__name__)
_CHART_TYPES = {"svg": "image/svg+xml", "png": "image/png", "json": "application/json"}
_DRAW_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": f"{page.POLICY}; frame-ancestors 'none'"}
_SEPARATOR = re.compile(r",(?![^\[\]]*\])")
"""A comma between names, and not between the labels of one element."""
_KINDS = list(dict.fromkeys(kind for charts in CHARTS.values() for kind in charts))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with closing(RenderPool(app.state.services.limits)) as app.state.render_pool:
        yield


router = APIRouter(
    prefix="/v1/jobs/{id}",
    tags=["Reports"],
    default_response_class=Response,
    responses=problems(404, 422, 429),
    lifespan=_lifespan,
)


class _WhileConnected(Response):
    """A response that is made as it is sent. The making is cancelled if the client goes away."""

    def __init__(self, make: Callable[[Send], Coroutine[Any, Any, None]]) -> None:
        super().__init__()
        self._make = make

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        both = making, _ = asyncio.create_task(self._make(send)), asyncio.create_task(listen())
        try:
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in both:
                task.cancel()
            await asyncio.wait(both)
        if not making.cancelled():
            making.result()


def _rendered(request: Request, job: StoredJob, media_type: str, task: Callable[..., bytes], *args: Any) -> Response:
    async def make(send: Send) -> None:
        work = task, job_json(request, job), *args, services_of(request).limits
        content = await request.app.state.render_pool.rendered(request.state.owner, (job.id, *args), *work)
        await Response(content, headers=_HEADERS, media_type=media_type)(request.scope, request.receive, send)

    return _WhileConnected(make)


def _content(description: str, *media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": description, "content": {media.partition(";")[0]: {} for media in media_types}}}


@router.get("/report", summary="Read a job's report", responses=_content("One self-contained page.", "text/html"))
async def get_report(request: Request, job: CallersJob) -> Response:
    """Until the job ends, the page shows its progress. With keys on, a browser asks for a key's name and secret."""
    if job.ended:
        return _rendered(request, job, "text/html", tasks.report)
    return HTMLResponse(page.render(json.loads(job_json(request, job, in_full=False))), headers=_HEADERS)


@router.get(
    "/charts/{kind}.{format}",
    summary="Draw one chart",
    responses=_content("An image, or its Vega-Lite specification.", *_CHART_TYPES.values()) | problems(409),
)
async def get_chart(
    request: Request,
    job: CallersJob,
    kind: Annotated[str, Path(json_schema_extra={"enum": [*_KINDS]})],
    format: Literal["svg", "png", "json"],
    name: Annotated[
        str | None, Query(description="The output, query, correlated variable or fitted family. By default, the first.")
    ] = None,
) -> Response:
    """The answer is 404 if the result holds nothing for this kind of chart."""
    require_result(job)
    return _rendered(request, job, _CHART_TYPES[format], tasks.chart, kind, name, format)


@router.get(
    "/summary.xlsx",
    summary="Download a simulation's summary",
    responses=_content("A workbook with a sheet for each table.", MEDIA_TYPE) | problems(409),
)
async def get_summary(request: Request, job: CallersJob) -> Response:
    """The outputs, queries, percentiles, drivers, scenarios and inputs, with their numbers in full."""
    require_kind(job, "simulation", "a summary")
    require_result(job)
    return _rendered(request, job, MEDIA_TYPE, tasks.summary, "xlsx")


@router.get(
    "/samples",
    summary="Download a simulation's draws",
    responses=_content("One row for each trial.", *_DRAW_TYPES.values()) | problems(409),
)
async def get_samples(
    request: Request,
    job: CallersJob,
    format: Literal["csv", "parquet"] = "csv",
    variables: Annotated[
        list[str] | None,
        Query(description="Names, separated by commas. By default, the outputs and every other random variable."),
    ] = None,
    limit: Annotated[int | None, Query(ge=0, description="The most rows. By default, all.")] = None,
) -> Response:
    """The run's own draws, made again from its seed. Trials that `given` rejects are left out, and if it weights the
    others, the last column is `trial.weight`.
    """
    require_kind(job, "simulation", "draws")
    require_result(job)
    names = variables and [name.strip() for text in variables for name in _SEPARATOR.split(text) if name.strip()]
    lane, limits = request.app.state.render_pool.downloads, services_of(request).limits
    headers = _HEADERS | {
        "Content-Type": _DRAW_TYPES[format],
        "Content-Disposition": f'attachment; filename="quincunx-{job.id}.{format}"',
    }

    async def make(send: Send) -> None:
        is_started = False
        try:
            async with lane.borrow(request.state.owner) as sandbox:
                arguments = job_json(request, job), names or None, limit, format, limits
                piece = await lane.call(sandbox, tasks.start_download, *arguments)
                raw = [(key.lower().encode(), value.encode()) for key, value in headers.items()]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
                is_started = True
                while piece is not None:
                    async with asyncio.timeout(limits.max_stall_seconds):
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                    piece = await lane.call(sandbox, tasks.next_piece)
            await send({"type": "http.response.body"})
        except (QuincunxError, TimeoutError) as error:
            if isinstance(error, QuincunxError) and error.code == "engine_changed":
                error.extra["replay"] = f"{job_path(request, job)}/replay"
            if not is_started:
                raise
            # The connection closes without the body's end, so that no client takes a part for the whole.
            log.warning("a download was cut short", extra={"job_id": job.id, "reason": str(error) or "stalled"})

    return _WhileConnected(make)
