"""Renders the workbench's pages, its error pages and the answers to its forms."""

import json
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from quincunx.api.messages.responses import path_to
from quincunx.jobs.problems import Problem
from quincunx.store.records import StoredJob

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store", "Referrer-Policy": "same-origin"}
_BAD_INPUT = (400, 409, 413, 422)
_ERROR_TITLES = {
    401: "Sign in to go on",
    403: "This request is not allowed",
    404: "There is nothing here",
    422: "That cannot be done as it is written",
    429: "Too much is under way",
    500: "Something went wrong",
    503: "The service is unavailable",
}


def job_title(job: StoredJob) -> str:
    return job.title or f"{job.kind.replace('-', ' ').capitalize()} {job.id[-6:]}"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "job_title": job_title,
    "moment": partial(datetime.fromtimestamp, tz=UTC),
    "from_json": lambda text: json.loads(text or "{}"),
}


def link(request: Request, path: str, **query: Any) -> str:
    """A path under any proxy's prefix, with those of the query parameters that have a value."""
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return path_to(request, path) + f"?{given}" * bool(given)


def fragment(request: Request, template: str, **values: Any) -> str:
    owner = request.scope["state"].get("owner", "")
    return _TEMPLATES.get_template(template).render(link=partial(link, request), owner=owner, **values)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(fragment(request, template, **values), status, _HEADERS)


def is_scripted(request: Request) -> bool:
    """Whether the script sent this form. It then expects `{"location": ...}` or `{"html": ...}`, and not a page."""
    return "x-workbench" in request.headers


def reply(status: int = 200, **members: Any) -> Response:
    """The answer to a form that the script sent."""
    return JSONResponse(members, status, _HEADERS)


def go_to(request: Request, location: str) -> Response:
    """The answer to a form whose action succeeded."""
    return reply(location=location) if is_scripted(request) else RedirectResponse(location, 303, _HEADERS)


def error_page(request: Request, problem: Problem) -> Response | None:
    """An error as a person should see it, or None if the caller is a program."""
    path = request.scope["path"].removeprefix(path_to(request, ""))
    if is_scripted(request):
        # A mistake in a form is an ordinary outcome. With an error status, the browser would log it as a failure.
        status = 200 if problem.status in _BAD_INPUT else problem.status
        return reply(status, html=fragment(request, "problem.html", problem=problem))
    if path.startswith("/v1/"):  # Some HTTP libraries ask for HTML by default, so here only a navigation counts.
        if request.headers.get("sec-fetch-dest") != "document":
            return None
    elif "text/html" not in request.headers.get("accept", ""):
        return None
    elif problem.code == "unauthorized" and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        return go_to(request, link(request, "/sign-in", next=path + f"?{query}" * bool(query)))
    title = _ERROR_TITLES.get(problem.status, problem.title)
    return page(request, "error.html", problem.status, problem=problem, title=title)
