"""Turns every error that a route raises into an RFC 9457 problem response."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from quincunx.jobs.problems import MEDIA_TYPE, STATUSES, Problem
from quincunx.schemas.errors import ErrorDetail, QuincunxError, RequestError
from quincunx.store.sql.database import Unavailable

log = logging.getLogger(__name__)


def problem_response(
    request: Request, error: QuincunxError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    """A problem object, unless the application's `error_page` finds that a person is asking and gives a page."""
    problem = Problem.of(error, status)
    retry = {"Retry-After": "2"} if problem.status in (429, 503) else {}
    response = request.app.state.error_page(request, problem)
    response = response or Response(problem.model_dump_json(), problem.status, media_type=MEDIA_TYPE)
    response.headers.update(retry | dict(headers or {}))
    return response


def parameter_error(name: str, detail: str) -> RequestError:
    """The refusal of a query parameter."""
    return RequestError.at("", f"'{name[:100]}' (query): {detail}")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses` entries for its errors."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"content": content} for status in statuses}


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case QuincunxError():
            return problem_response(request, error)
        case RequestValidationError():
            faults = [
                ErrorDetail("", f"'{entry['loc'][-1]}' ({entry['loc'][0]}): {entry['msg']}.")
                for entry in error.errors()
            ]
            return problem_response(request, RequestError.of(*faults))
        case HTTPException():
            code = next((code for code, status in STATUSES.items() if status == error.status_code), "bad_request")
            return problem_response(request, QuincunxError(code, error.detail), error.status_code, error.headers)
        case ClientDisconnect():
            detail = "The connection closed before the body ended."
            return problem_response(request, QuincunxError("bad_request", detail))
    log.warning("the database is unavailable", extra={"reason": str(error), "request_id": request.state.request_id})
    return problem_response(request, QuincunxError("unavailable", "The database is unavailable. Try again shortly."))


def add_error_handlers(app: FastAPI) -> None:
    for error in (QuincunxError, RequestValidationError, HTTPException, ClientDisconnect, Unavailable):
        app.add_exception_handler(error, _handle)
