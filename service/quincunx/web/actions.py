"""What the workbench's forms do: read their fields, make jobs and store models."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fastapi import Request, Response

from quincunx.api.messages.inputs import read_body
from quincunx.api.services import services_of
from quincunx.jobs.admission import Submission, admit, admit_model
from quincunx.jobs.forms import Body, parts_of
from quincunx.jobs.schema import MODEL_NAME
from quincunx.schemas.errors import RequestError
from quincunx.web.pages import go_to, link

T = TypeVar("T")
_WAIT_SECONDS = 1
"""A job that ends within this time leads straight to its report, with no page of progress between."""


class Form(NamedTuple):
    """A posted form. All of the workbench's are multipart."""

    fields: dict[str, str]
    files: dict[str, bytes]
    """By file name."""

    @classmethod
    def of(cls, content: bytes, content_type: str) -> "Form":
        parts = parts_of(Body(content, content_type))
        fields = {part.name: part.content for part in parts if part.file_name is None}
        return cls(
            {name: value.decode(errors="replace").replace("\r\n", "\n") for name, value in fields.items()},
            {part.file_name: part.content for part in parts if part.file_name},
        )

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def only_file(self) -> tuple[str, bytes]:
        if len(self.files) != 1:
            raise refusal("Choose one file.")
        return next(iter(self.files.items()))


def refusal(detail: str) -> RequestError:
    return RequestError.at("", detail)


async def read_form(request: Request) -> Form:
    content = await read_body(request, "max_body_bytes", "max_upload_bytes")
    return await asyncio.to_thread(Form.of, content, request.headers.get("content-type", ""))


async def in_child(request: Request, size: int, function: Callable[..., T], *args: Any) -> T:
    """`function(*args)` in a child process, under the limits on a request's checks. `size` is that of the arguments."""
    checker = services_of(request).checker
    return await checker.run(request.state.owner, size, partial(function, *args), lambda found: found)


async def start_job(request: Request, submission: Submission) -> Response:
    """Make a job, and lead to its page."""
    services, owner = services_of(request), request.state.owner
    job = await services.check(owner, admit, submission, lambda new: services.enqueue(owner, new, None))
    request.state.job_id = job.id
    await services.wait(owner, job, _WAIT_SECONDS, in_full=False)
    return go_to(request, link(request, f"/jobs/{job.id}"))


async def store_model(request: Request, name: str, submission: Submission) -> Response:
    """Store a model, and open that version in the editor."""
    if not re.fullmatch(MODEL_NAME, name):
        raise refusal("A model's name has up to 128 letters, digits and _.-, and starts with a letter or a digit.")
    services, owner = services_of(request), request.state.owner
    model, _ = await services.check(owner, admit_model, submission, lambda new: services.models.put(owner, name, new))
    return go_to(request, link(request, "/edit", model=name, version=model.version))
