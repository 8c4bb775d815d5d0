"""A job's page, which shows its progress and then its report, and what can be done from there."""

import asyncio
import json
import re
from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from quincunx.api.messages.responses import job_json
from quincunx.api.services import CallersJob, CallersJobSummary, services_of
from quincunx.jobs.admission import Submission
from quincunx.jobs.forms import Body
from quincunx.report import tasks
from quincunx.store.records import JobFilter, StoredJob
from quincunx.web import headlines
from quincunx.web.actions import in_child, read_form, refusal, start_job, store_model
from quincunx.web.pages import go_to, job_title, link, page

router = APIRouter(prefix="/jobs/{id}")
_REPORT_PARTS = re.compile(r"<header>(.*?)</header>(.*)</body>", re.DOTALL)
"""The saved report's heading and the rest. Users' text is escaped there, so it cannot hold these tags."""
_LONGEST_TITLE = 200
_MODELS_OFFERED, _JOBS_OFFERED = 100, 10


@router.get("")
async def job_page(request: Request, job: CallersJob) -> Response:
    if not job.ended:
        return page(request, "progress.html", job=job)
    work = tasks.report, job_json(request, job), services_of(request).limits
    saved = await request.app.state.render_pool.rendered(request.state.owner, (job.id,), *work)
    [(heading, report)] = _REPORT_PARTS.findall(saved.decode())
    choices = await _choices(request, job)
    return page(request, "report.html", job=job, heading=Markup(heading), report=Markup(report), **choices)


async def _choices(request: Request, job: StoredJob) -> dict[str, Any]:
    """What the forms above a report offer."""
    services, owner = services_of(request), request.state.owner
    if job.result and job.kind == "simulation":
        return {"variables": await in_child(request, len(job.request), headlines.variables, job.request)}
    if job.result and job.kind == "fit":
        simulations = JobFilter(kind="simulation")
        return {
            "families": await in_child(request, len(job.result), headlines.fitted, job.result),
            "models": await asyncio.to_thread(services.models.page, owner, _MODELS_OFFERED, None),
            "simulations": await asyncio.to_thread(services.store.page, owner, _JOBS_OFFERED, None, simulations),
        }
    return {}


def _from(job: StoredJob, **fields: Any) -> Submission:
    """A request that starts from this job's, and so has its seed."""
    return Submission("simulation", Body(json.dumps({"from": {"job": job.id}} | fields).encode()))


@router.post("/ask")
async def ask(request: Request, job: CallersJob) -> Response:
    form = await read_form(request)
    if job.kind != "simulation":
        raise refusal("Only a simulation takes questions.")
    name, query = form.text("name"), form.text("query")
    queries = await in_child(request, len(job.request), headlines.with_question, job.request, name, query)
    return await start_job(request, _from(job, queries=queries))


@router.post("/change")
async def change(request: Request, job: CallersJobSummary) -> Response:
    form = await read_form(request)
    name, value = form.text("variable"), form.text("value")
    title = f"{job_title(job)}, {name} = {value}"
    title = title[:_LONGEST_TITLE] + "…" * (len(title) > _LONGEST_TITLE)
    return await start_job(request, _from(job, set={name: value}, title=title))


@router.post("/store")
async def store(request: Request, job: CallersJobSummary) -> Response:
    return await store_model(request, (await read_form(request)).text("name"), _from(job))


@router.post("/again")
async def run_again(request: Request, job: CallersJobSummary) -> Response:
    return await start_job(request, _from(job))


@router.post("/cancel")
async def cancel(request: Request, job: CallersJobSummary) -> Response:
    """A job that has ended meanwhile stays as it is, and its page shows that."""
    await services_of(request).cancel(job)
    return go_to(request, link(request, f"/jobs/{job.id}"))
