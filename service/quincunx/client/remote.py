"""The client of a server."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from quincunx.client.connection import Connection
from quincunx.client.errors import ProblemError
from quincunx.client.progress import Progress, reporting
from quincunx.client.requests import Runnable, as_request, encoded
from quincunx.client.rows import Rows, as_rows
from quincunx.client.runner import Runner
from quincunx.jobs.schema import (
    EventPage,
    Job,
    JobPage,
    JobSummary,
    ModelPage,
    ModelSummary,
    Origin,
    Status,
    StoredModel,
)

if TYPE_CHECKING:
    import pyarrow

    from quincunx.schemas.batch import RowResult
    from quincunx.schemas.results import Validation

M = TypeVar("M", bound=BaseModel)
DEFAULT_URL = "http://127.0.0.1:8000"
_PATHS = {"simulation": "simulations", "batch": "batches", "fit": "fits", "workbook": "workbooks"}
_POLL_SECONDS = 1
"""For how long the server holds a request. It answers as soon as the job ends."""


class _State(BaseModel):
    """The part of a job that is polled while it runs."""

    status: Status
    progress: float


class Client(Runner):
    """Runs requests on a server, and manages the jobs and models that are stored there.

    `url` and `api_key` default to QUINCUNX_URL and QUINCUNX_API_KEY. Faults are retried for `retry_seconds`.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60) -> None:
        url = url or os.environ.get("QUINCUNX_URL") or DEFAULT_URL
        self._connection = Connection(url, api_key or os.environ.get("QUINCUNX_API_KEY"), retry_seconds)
        self.url = self._connection.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __reduce__(self) -> tuple[type["Client"], tuple[str]]:
        """So that a result can be pickled. The key stays out of the pickle: the copy reads QUINCUNX_API_KEY."""
        return type(self), (self.url,)

    def close(self) -> None:
        self._connection.close()

    def validate(self, model: Runnable, **fields: Any) -> "Validation":
        from quincunx.schemas.results import Validation

        return self._post(Validation, "/v1/validate", as_request(model, fields, self.limits))

    def submit(
        self, model: Runnable, rows: Rows | None = None, *, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Start a simulation, or with `rows` a batch, and return at once.

        The same key and request never make a second job.
        """
        kind = "simulation" if rows is None else "batch"
        fields["rows"] = None if rows is None else as_rows(rows, self.limits)
        request = as_request(model, fields, self.limits, kind)
        return self._post(Job, f"/v1/{_PATHS[kind]}", request, idempotency_key)

    def compute(self, kind: str, request: Any, progress: Progress = None) -> Job:
        path, key, job = f"/v1/{_PATHS.get(kind, kind)}", uuid4().hex, None
        try:
            with reporting(progress) as report:
                job = self._post(Job, path, request, key, params={"wait": _POLL_SECONDS})
                return self._follow(job, report, None)
        except KeyboardInterrupt:
            with suppress(ProblemError):
                # If the first reply has not come, the key finds the job.
                job = job or self._post(Job, path, request, key, patient=False, timeout=10)
                self._call(Job, "POST", _path(job, "/cancel"), patient=False, timeout=10)
            raise

    def wait(self, job: JobSummary | str, *, timeout: float | None = None, progress: Progress = None) -> Job:
        """The job once it has ended. After Ctrl-C or a `TimeoutError`, the job goes on."""
        with reporting(progress) as report:
            return self._follow(job if isinstance(job, Job) else self.job(job), report, timeout)

    def job(self, job: JobSummary | str) -> Job:
        return self._call(Job, "GET", _path(job))

    def job_fields(self, job: JobSummary | str, *paths: str) -> dict[str, Any]:
        """Only some parts of a job, named by dotted paths such as `result.queries`."""
        return self._connection.send("GET", _path(job), params={"fields": ",".join(paths)}).json()

    def jobs(
        self,
        status: Status | None = None,
        kind: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        model: str | None = None,
        created_after: date | str | None = None,
        created_before: date | str | None = None,
    ) -> Iterator[JobSummary]:
        """Your jobs that pass every filter, newest first. A time without a zone is in UTC."""
        label = [f"{name}:{value}" for name, value in (labels or {}).items()]
        period = {"created_after": created_after, "created_before": created_before}
        return self._pages(JobPage, "/v1/jobs", status=status, kind=kind, label=label, model=model, **period)

    def events(self, after: str | None = None, wait: float = 0) -> EventPage:
        """The next jobs to have ended. Pass its `next_cursor` as `after` to go on, and you will miss none."""
        return self._call(EventPage, "GET", "/v1/events", params={"after": after, "wait": wait})

    def put_model(self, name: str, model: Runnable, **fields: Any) -> StoredModel:
        """Store a simulation request under a name. If it differs from the latest version, it becomes the next."""
        request = as_request(model, fields, self.limits)
        # A request that starts from the model's own latest version would be applied twice if it were sent twice.
        options = {"about": request, "content": encoded(request), "patient": "from" not in request}
        return self._call(StoredModel, "PUT", _model_path(name), **options)

    def model(self, name: str, version: int | None = None) -> StoredModel:
        """One version of a stored model: by default, the latest."""
        return self._call(StoredModel, "GET", _model_path(name), params={"version": version})

    def models(self) -> Iterator[ModelSummary]:
        """The latest version of each of your models, in order of name."""
        return self._pages(ModelPage, "/v1/models")

    def delete_model(self, name: str) -> None:
        self._connection.send("DELETE", _model_path(name))

    def cancel(self, job: JobSummary | str) -> Job:
        return self._call(Job, "POST", _path(job, "/cancel"))

    def replay(self, job: JobSummary | str) -> Job:
        """Start a new job from this one's request and seed."""
        return self._call(Job, "POST", _path(job, "/replay"), headers={"Idempotency-Key": uuid4().hex})

    def delete(self, job: JobSummary | str) -> None:
        self._connection.send("DELETE", _path(job))

    def report(self, job: JobSummary | str) -> str:
        return self._connection.send("GET", _path(job, "/report")).text

    def draws(self, job: JobSummary | str, variables: list[str] | None, limit: int | None) -> "pyarrow.Table":
        from quincunx.client.frames import read_parquet

        return read_parquet(self.download(job, "parquet", variables, limit))

    def download(
        self, job: JobSummary | str, format: str, variables: list[str] | None, limit: int | None
    ) -> Iterator[bytes]:
        names = None if variables is None else ",".join(variables)
        return self._connection.stream(_path(job, "/samples"), format=format, variables=names, limit=limit)

    def rows(self, job: JobSummary | str, cursor: str | None = None) -> "Iterator[RowResult]":
        from quincunx.schemas.batch import RowPage

        return self._pages(RowPage, _path(job, "/rows"), cursor=cursor)

    def download_rows(self, job: JobSummary | str, format: str) -> Iterator[bytes]:
        return self._connection.stream(_path(job, "/rows"), format=format)

    def _stored_request(self, origin: Origin) -> dict[str, Any]:
        return (self.job(origin.job) if origin.job else self.model(origin.model or "", origin.version)).request

    def _pages(self, schema: type[Any], path: str, **params: Any) -> Iterator[Any]:
        """The items of a listing. Pages are fetched as they are needed."""
        while True:
            page = self._call(schema, "GET", path, params=params)
            yield from page.items
            if not page.next_cursor:
                return
            params["cursor"] = page.next_cursor

    def _follow(self, job: Job, report: Callable[[float], None], timeout: float | None) -> Job:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while job.status in ("queued", "running"):
            report(job.progress)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Job {job.id} is still {job.status} after {timeout:g} s.")
            # A request can be large, so ask for the state alone until the job has ended.
            params = {"wait": min(left, _POLL_SECONDS), "fields": "status,progress"}
            state = self._call(_State, "GET", _path(job), params=params)
            job = job.model_copy(update=dict(state)) if state.status in ("queued", "running") else self.job(job)
        return job

    def _post(self, schema: type[M], path: str, request: Any, key: str | None = None, **options: Any) -> M:
        headers = {"Content-Type": "application/json", "Idempotency-Key": quote(key or uuid4().hex)}
        return self._call(schema, "POST", path, about=request, content=encoded(request), headers=headers, **options)

    def _call(self, schema: type[M], method: str, path: str, **options: Any) -> M:
        reply = self._connection.send(method, path, **options)
        try:
            return schema.model_validate_json(reply.content)
        except ValidationError as error:
            raise self._connection.foreign(reply) from error


def _path(job: JobSummary | str, tail: str = "") -> str:
    return f"/v1/jobs/{_segment(job if isinstance(job, str) else job.id)}{tail}"


def _model_path(name: str) -> str:
    return f"/v1/models/{_segment(name)}"


def _segment(name: str) -> str:
    """A name as one step of a path, which can lead nowhere else."""
    return quote(name, safe="").replace(".", "%2E") or "-"
