"""The editor: opening a model in it, checking its text, and running or storing that."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from quincunx.api.services import services_of
from quincunx.jobs.admission import Submission, dry_run
from quincunx.jobs.forms import Body
from quincunx.jobs.schema import MAX_VERSION
from quincunx.schemas.errors import ErrorDetail, RequestError
from quincunx.web import examples, headlines
from quincunx.web.actions import Form, in_child, read_form, refusal, start_job, store_model
from quincunx.web.drafts import BLANK, Draft, Source, editable_text, request_json
from quincunx.web.pages import fragment, is_scripted, job_title, page, reply
from quincunx.web.places import place_faults
from quincunx.web.ranges import ranges

router = APIRouter(prefix="/edit")


class _Start(NamedTuple):
    """What the editor opens with."""

    text: str
    title: str = ""
    origin: str = "A new model"
    name: str = ""
    """Under which to store it."""


@router.get("")
async def editor(
    request: Request,
    example: str = "",
    model: str = "",
    version: Annotated[int | None, Query(ge=1, le=MAX_VERSION)] = None,
    job: str = "",
    fit: str = "",
    family: str = "",
    variable: str = "",
    into: str = "",
) -> Response:
    """With `fit`, that job's `family` becomes `variable`: in a new model, or `into` "model:NAME" or "job:ID"."""
    added = {variable: await _fitted_expression(request, fit, family, variable)} if fit else {}
    kind, _, target = into.partition(":")
    model, job = (target if kind == "model" else model), (target if kind == "job" else job)
    if example:
        found = examples.example(example)
        start = _Start(found.text, found.title, "An example", found.name)
    elif model:
        start = await _from_model(request, model, version, added)
    elif job:
        start = await _from_job(request, job, added)
    elif added:
        start = _Start(await _text(request, Source('{"model": {}}', variables=added)), origin="A new model, from a fit")
    else:
        start = _Start(BLANK)
    return _editor_page(request, start, example)


def _editor_page(request: Request, start: _Start, example: str, status: int = 200, **verdict: object) -> Response:
    tables = list(examples.example_tables(example)) if example else []
    return page(request, "editor.html", status, start=start, example=example, example_tables=tables, **verdict)


async def _text(request: Request, source: Source) -> str:
    return await in_child(request, len(source.document), editable_text, source)


async def _from_model(request: Request, name: str, version: int | None, added: dict[str, str]) -> _Start:
    model = await services_of(request).find_model(request.state.owner, name, version)
    text = await _text(request, Source(model.request, variables=added))
    return _Start(text, model.title or name, f"Version {model.version} of the stored model {name}", name)


async def _from_job(request: Request, job_id: str, added: dict[str, str]) -> _Start:
    job = await services_of(request).find(request.state.owner, job_id)
    if job.kind == "workbook" and job.result:
        source, origin = Source(job.result, is_result=True, variables=added), "From a workbook"
    elif job.kind == "simulation":
        source = Source(job.request, has_defaults=True, labels=json.loads(job.labels or "{}"), variables=added)
        origin = "From an earlier job, with its seed"
    else:
        raise refusal(f"The editor opens a simulation or an imported workbook, and {job_title(job)} is neither.")
    return _Start(await _text(request, source), job.title or "", origin)


async def _fitted_expression(request: Request, job_id: str, family: str, variable: str) -> str:
    job = await services_of(request).find(request.state.owner, job_id)
    if not re.fullmatch(r"[^\W\d]\w*", variable):
        raise refusal("A variable's name has letters, digits and underscores, and does not start with a digit.")
    if job.kind == "fit" and job.result:
        families = await in_child(request, len(job.result), headlines.fitted, job.result)
        if family in families:
            return families[family]
    raise refusal(f"That job has no fit of the family '{family[:100]}'.")


@router.post("/check")
async def check(request: Request) -> Response:
    async def describe(_: Form, submission: Submission) -> Response:
        validation = await services_of(request).check(request.state.owner, dry_run, submission, str)
        found = await in_child(request, len(validation), ranges, submission.body.content, validation)
        return reply(html=fragment(request, "verdict.html", ranges=found), marks=[])

    return await _with_draft(request, describe)


@router.post("/run")
async def run(request: Request) -> Response:
    return await _with_draft(request, lambda _, submission: start_job(request, submission))


@router.post("/store")
async def store(request: Request) -> Response:
    return await _with_draft(request, lambda form, submission: store_model(request, form.text("name"), submission))


async def _with_draft(request: Request, act: Callable[[Form, Submission], Awaitable[Response]]) -> Response:
    """Act on the request in the editor. If it is refused, answer with each fault at its place."""
    form, limits = await read_form(request), services_of(request).limits
    tables = examples.example_tables(form.text("example")) if form.text("example") else {}
    draft = Draft(form.fields.get("text", ""), form.text("title"), tables | form.files)
    try:
        content = await in_child(request, draft.size, request_json, draft, limits)
        return await act(form, Submission("simulation", Body(content)))
    except RequestError as error:
        details = error.faults or [ErrorDetail("", error.detail)]
    faults = await in_child(request, len(draft.text), place_faults, draft.text, details, limits)
    if is_scripted(request):
        marks = [[fault.start, fault.end] for fault in faults if fault.line]
        return reply(html=fragment(request, "verdict.html", faults=faults), marks=marks)
    start = _Start(draft.text, draft.title, "Not run yet", form.text("name"))
    return _editor_page(request, start, form.text("example"), 422, faults=faults)
