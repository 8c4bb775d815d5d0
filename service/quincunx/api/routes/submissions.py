"""The routes that make jobs: one for each entry in the table of kinds, and replay. Also the dry run."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from quincunx.analysis.job_kind import JobKind
from quincunx.analysis.kinds import KINDS
from quincunx.api.messages.errors import problems
from quincunx.api.messages.fields import Fields, parse_fields
from quincunx.api.messages.inputs import IdempotencyKey, Labels, Title, Wait, query_tags, read_submission, require_wait
from quincunx.api.messages.responses import job_response, json_response
from quincunx.api.openapi import job_model, request_body, returns, submission_responses
from quincunx.api.services import CallersJob, services_of
from quincunx.jobs.admission import Submission, admit, dry_run
from quincunx.jobs.forms import Body
from quincunx.schemas.errors import RequestError
from quincunx.schemas.results import Validation
from quincunx.store.records import NewJob, StoredJob

router = APIRouter(prefix="/v1")


async def _submit(
    request: Request,
    submission: Submission,
    wait: float,
    key: str | None,
    fields: list[str] | None,
    replayed: StoredJob | None = None,
) -> Response:
    services, owner = services_of(request), request.state.owner
    require_wait(request, wait)
    paths = parse_fields(fields, job_model(submission.kind))

    def enqueue(new: NewJob) -> StoredJob:
        if replayed:
            new = replace(new, fingerprint=replayed.id, replay_of=replayed.id, replayed_engine=replayed.engine)
            new = replace(new, **replayed.tags, origin=json.loads(replayed.origin or "null"))
        return services.enqueue(owner, new, key or None)

    async def made_before(fingerprint: str | None) -> StoredJob | None:
        return await asyncio.to_thread(services.store.made_with_key, owner, key, fingerprint) if key else None

    job = await services.check(owner, admit, submission, enqueue, made_before)
    request.state.job_id = job.id
    return await job_response(request, await services.wait(owner, job, wait), is_submission=True, paths=paths)


def _add_route(kind: JobKind[Any]) -> None:
    @router.post(
        "/" + kind.path.lstrip("/"),
        tags=["Compute"],
        summary=kind.summary,
        name="submit_" + kind.name.replace("-", "_"),
        status_code=202,
        response_class=Response,
        responses=submission_responses(kind) | problems(400, 404, 413, 422, 429, 507),
        openapi_extra=request_body(kind),
    )
    async def submit(
        request: Request,
        wait: Wait = 0,
        fields: Fields = None,
        title: Title = None,
        label: Labels = None,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        submission = await read_submission(request, kind.name, query_tags(title, label), bool(idempotency_key))
        return await _submit(request, submission, wait, idempotency_key, fields)


for _kind in KINDS.values():
    _add_route(_kind)


@router.post(
    "/validate",
    tags=["Compute"],
    summary="Check a simulation without running it",
    response_class=Response,
    responses={200: returns(Validation, "The resolved inputs, the graph and the cost.")}
    | problems(400, 404, 413, 422, 429),
    openapi_extra=request_body(KINDS["simulation"]),
)
async def validate(request: Request, wait: Wait = 0) -> Response:
    """It answers as soon as the check is done, whatever `wait` is. So a call can go here or to /v1/simulations."""
    require_wait(request, wait)
    submission = await read_submission(request, "simulation")
    return await services_of(request).check(request.state.owner, dry_run, submission, json_response)


@router.post(
    "/jobs/{id}/replay",
    tags=["Jobs"],
    summary="Run a job again",
    status_code=202,
    response_class=Response,
    responses=submission_responses(None) | problems(404, 422, 429, 507),
)
async def replay_job(
    request: Request, job: CallersJob, wait: Wait = 0, fields: Fields = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Makes a new job with this one's request, seed, title and labels.

    If the engine's version has changed, a warning says so.
    """
    if job.kind not in KINDS:
        raise RequestError("invalid_request", f"This version of the service has no jobs of the kind '{job.kind}'.")
    submission = Submission(job.kind, Body(job.request.encode()), is_replay=True)
    return await _submit(request, submission, wait, idempotency_key, fields, job)
