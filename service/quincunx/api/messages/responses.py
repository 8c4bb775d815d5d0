"""Writes stored jobs and models as JSON responses.

A stored request or result is copied into the response as text, without being parsed. So a job of any size is cheap to
show, and one that an earlier version stored is shown exactly as it was.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastapi import Request, Response

from quincunx.api.messages.fields import Path, select
from quincunx.api.services import services_of
from quincunx.api.traffic.allowances import LARGE_BYTES
from quincunx.schemas.errors import QuincunxError
from quincunx.store.models import ModelVersion
from quincunx.store.records import StoredJob

_LINKS = {"self": "", "events": "/events", "cancel": "/cancel", "replay": "/replay", "report": "/report"}
_LINKS_BY_KIND = {
    "simulation": {"samples": "/samples", "charts": "/charts/histogram.svg"},
    "batch": {"rows": "/rows"},
}
_dumps = json.JSONEncoder(separators=(",", ":")).encode


def path_to(request: Request, path: str) -> str:
    """One of the service's paths as the caller must write it, with any proxy's prefix in front."""
    return request.scope.get("root_path", "") + path


def job_path(request: Request, job: StoredJob) -> str:
    return path_to(request, f"/v1/jobs/{job.id}")


def job_json(request: Request, job: StoredJob, in_full: bool = True, paths: list[Path] | None = None) -> str:
    """A job, without its request and result unless `in_full`. With `paths`, only the parts that they lead to."""
    return _job_json(job_path(request, job), job, in_full, paths)


def _job_json(path: str, job: StoredJob, in_full: bool, paths: list[Path] | None) -> str:
    values = {
        "id": job.id,
        "kind": job.kind,
        "status": job.status,
        "progress": round(float(job.progress), 4),
        "attempts": job.attempts,
        "title": job.title,
        "replay_of": job.replay_of,
        "created_at": _time(job.created_at),
        "started_at": _time(job.started_at),
        "finished_at": _time(job.finished_at),
        "links": {name: path + tail for name, tail in (_LINKS | _LINKS_BY_KIND.get(job.kind, {})).items()},
    }
    texts: dict[str, str | None] = {"labels": job.labels or "{}", "from": job.origin, "error": job.error}
    if in_full:
        texts |= {"request": job.request, "result": job.result}
    if paths is None:
        return _spliced(values, texts)

    whole = {name: text for name, text in texts.items() if (name,) in paths}
    paths = [path for path in paths if path[0] not in whole]
    parsed = {name: json.loads(texts[name] or "null") for name in texts.keys() & {path[0] for path in paths}}
    return _spliced(select(values | parsed, paths), whole)


def model_json(model: ModelVersion) -> str:
    values = {"name": model.name, "version": model.version, "title": model.title, "created_at": _time(model.created_at)}
    return _spliced(values, {"request": model.request} if model.request else {})


def json_response(text: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(text, status, {"Cache-Control": "no-store"} | (headers or {}), "application/json")


def page_response(items: Iterable[str], next_cursor: str | None) -> Response:
    """`items` are JSON text."""
    return json_response(f'{{"items":[{",".join(items)}],"next_cursor":{_dumps(next_cursor)}}}')


async def job_response(
    request: Request, job: StoredJob, is_submission: bool = False, paths: list[Path] | None = None
) -> Response:
    """A job as the answer to a read or, with its status and `Location`, to the submission that made it."""
    text = await _cut_down(request, job, paths) if paths else job_json(request, job)
    headers = {} if job.ended else {"Retry-After": "1"}
    if not is_submission:
        return json_response(text, headers=headers)
    return json_response(text, 201 if job.ended else 202, headers | {"Location": job_path(request, job)})


async def _cut_down(request: Request, job: StoredJob, paths: list[Path]) -> str:
    """The parts of a job that `paths` lead to. A large document is parsed in a child, so as not to hold the GIL."""
    named = {path[0] for path in paths}
    job = job._replace(
        request=job.request if "request" in named else "", result=job.result if "result" in named else None
    )
    to_parse = named - {path[0] for path in paths if len(path) == 1}
    size = sum(len(getattr(job, name) or "") for name in to_parse & {"request", "result"})
    if size > LARGE_BYTES:
        cut_down = partial(_job_json, job_path(request, job), job, True, paths)
        with suppress(QuincunxError):  # A caller who has just made a job must hear of it, however busy the checks are.
            return await services_of(request).checker.run(request.state.owner, size, cut_down, str)
    return job_json(request, job, paths=paths)


def _spliced(values: dict[str, Any], texts: dict[str, str | None]) -> str:
    """A JSON object with the members `values`, and then `texts`, which are JSON already."""
    members = [_dumps(values)[1:-1]] if values else []
    members += [f'"{name}":{text or "null"}' for name, text in texts.items()]
    return f"{{{','.join(members)}}}"


def _time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(round(seconds, 3), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
