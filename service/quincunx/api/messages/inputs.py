"""Reads what a request brings (its body, query parameters and headers), and refuses what would have no effect."""

from collections import Counter
from typing import Annotated, Any, get_args, get_origin

from fastapi import Header, Query, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query as QueryParameter
from fastapi.routing import APIRoute

from quincunx.api.messages.errors import parameter_error
from quincunx.api.services import services_of
from quincunx.jobs.admission import Submission
from quincunx.jobs.forms import Body
from quincunx.jobs.readers import reader_of
from quincunx.schemas.errors import QuincunxError, RequestError, suggestion
from quincunx.store.records import StoredJob

Wait = Annotated[
    float,
    Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the job to end: by default, at most 60."),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        max_length=255,
        pattern=r"^[^\x00]*$",
        description="Sending the same key and request again gives the job that they made, and no second one.",
    ),
]
Title = Annotated[str | None, Query(description="The title, if the body does not hold one, as a file cannot.")]
Labels = Annotated[list[str] | None, Query(description="A label, written `name:value`. It may repeat.")]

_EMPTY_BODIES = (b"", b"{}", b"null")
"""What HTTP libraries send when they are given nothing to send."""
_MAX_EMPTY_BODY_BYTES = 64
_declared_parameters: dict[str, dict[str, bool]] = {}
"""The `_query_parameters` of each route that has been called, by its id."""


def require_kind(job: StoredJob, kind: str, what: str) -> None:
    """Refuse to give `what`, such as "rows", of a job whose kind has none."""
    if job.kind != kind:
        raise QuincunxError("not_found", f"Only a {kind} has {what}, and this job's kind is '{job.kind}'.")


def require_result(job: StoredJob) -> None:
    if job.status != "succeeded":
        raise QuincunxError("no_result", f"The job has no result: its status is '{job.status}'.")


def require_wait(request: Request, seconds: float) -> None:
    """Refuse a `wait` that is past the limit."""
    services_of(request).limits.require("max_wait_seconds", seconds, "", "seconds of 'wait'")


def label_pairs(labels: list[str] | None) -> tuple[tuple[str, str], ...]:
    """The names and values in `label` parameters."""
    for label in labels or ():
        if ":" not in label or "\0" in label:
            raise parameter_error("label", f"Write it as name:value, not '{label[:100]}'.")
    return tuple((name, value) for name, _, value in (label.partition(":") for label in labels or ()))


def query_tags(title: str | None, labels: list[str] | None) -> dict[str, Any]:
    """The `title` and `label` parameters as the fields of a request."""
    pairs = set(label_pairs(labels))
    if len(dict(pairs)) < len(pairs):
        raise parameter_error("label", "A label has only one value.")
    return {name: value for name, value in (("title", title), ("labels", dict(sorted(pairs)))) if value}


async def read_submission(
    request: Request, kind: str, tags: dict[str, Any] | None = None, is_keyed: bool = False
) -> Submission:
    """The body, with the query parameters that this kind of job reads."""
    reader, query = reader_of(kind), request.query_params
    content_type = request.headers.get("content-type", "")
    content = await read_body(request, *reader.size_limits(content_type))
    options = {name: query.getlist(name) for name in reader.options if name in query}
    return Submission(kind, Body(content, content_type, options), tags or {}, is_keyed)


async def read_body(request: Request, *limit_names: str) -> bytes:
    """The body, whatever its content type. It is refused as soon as it passes the largest of the named limits."""
    limits = services_of(request).limits
    limit, name = max((getattr(limits, name), name) for name in limit_names)
    if (body := await body_within(request, limit)) is None:
        detail = f"The body is larger than the limit of {limit:,} bytes ({name})."
        raise QuincunxError("body_too_large", detail, extra={"limit": name})
    return body


async def body_within(request: Request, limit: int) -> bytes | None:
    """The body, or None if it has more than `limit` bytes."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            return None
    return b"".join(chunks)


async def refuse_unused_input(request: Request) -> None:
    """Refuse a query parameter or a body that the route does not declare. Every route under /v1 depends on this."""
    route: APIRoute = request.scope["route"]
    if not route.path.startswith("/v1/"):
        return
    if request.query_params:
        if (declared := _declared_parameters.get(route.unique_id)) is None:
            declared = _declared_parameters[route.unique_id] = _query_parameters(route)
        for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
            if name not in declared:
                known = f" It takes {', '.join(declared)}." if declared else " It takes none."
                raise parameter_error(
                    name, f"This endpoint has no such parameter.{suggestion(name, declared) or known}"
                )
            if count > 1 and not declared[name]:
                raise parameter_error(name, f"It is given {count} times, and takes one value.")
    has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
    if has_body and "requestBody" not in (route.openapi_extra or {}):
        body = await body_within(request, _MAX_EMPTY_BODY_BYTES)
        if body is None or b"".join(body.split()) not in _EMPTY_BODIES:
            advice = ' To change a job, post a new request with "from": {"job": ID}.' * route.path.endswith("/replay")
            raise RequestError.at("", f"This endpoint takes no body.{advice}")


def _query_parameters(route: APIRoute) -> dict[str, bool]:
    """For each query parameter of a route, whether it may repeat."""
    declared = {
        field.alias: any(get_origin(member) is list for member in get_args(field.field_info.annotation))
        for field in get_flat_params(route.dependant)
        if isinstance(field.field_info, QueryParameter)
    }
    described = (route.openapi_extra or {}).get("parameters", ())
    return declared | {parameter["name"]: parameter["schema"]["type"] == "array" for parameter in described}
