"""The routes that say whether the process is alive, and whether it can take jobs."""

import asyncio
import logging

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from quincunx.api.messages.errors import problems
from quincunx.api.services import Services, services_of
from quincunx.schemas.base import Record
from quincunx.schemas.errors import QuincunxError
from quincunx.store.liveness import count_workers
from quincunx.store.sql.database import Unavailable

log = logging.getLogger(__name__)
_PROBE_SECONDS = 3
router = APIRouter(tags=["Operations"])


class Health(Record):
    status: str = "ok"


class Readiness(Health):
    checks: dict[str, bool]
    workers: int
    """The live processes that run jobs. With none, jobs are accepted and wait."""


@router.get("/healthz", summary="Is the process alive?")
async def get_health() -> Health:
    return Health()


@router.get("/readyz", summary="Can the service take jobs?", responses=problems(503))
async def get_readiness(request: Request) -> Readiness:
    """Checks that the database can be read and written and has room, and checks the embedded workers or the broker."""
    state = request.app.state
    # Anyone may call this, so callers who come together share one probe.
    if not (probe := getattr(state, "readiness_probe", None)) or probe.done():
        probe = state.readiness_probe = asyncio.create_task(_probe(services_of(request)))
    readiness = await asyncio.shield(probe)
    if failing := [name for name, is_ready in readiness.checks.items() if not is_ready]:
        raise QuincunxError("unavailable", f"Not ready: {', '.join(failing)}.", extra={"checks": readiness.checks})
    return readiness


async def _probe(services: Services) -> Readiness:
    readiness = Readiness(checks={"database": False} | await run_in_threadpool(services.dispatcher.health), workers=0)
    try:
        readiness.workers = await asyncio.wait_for(asyncio.to_thread(_probe_database, services), _PROBE_SECONDS)
        readiness.checks["database"] = True
    except (Unavailable, TimeoutError) as error:  # A frozen database neither answers nor fails.
        log.warning("the database is not ready", extra={"reason": str(error) or "it does not answer"})
    return readiness


def _probe_database(services: Services) -> int:
    """Raises `Unavailable` unless the database is fit for new jobs. Returns the number of live workers."""
    services.database.require_fit()
    services.liveness.renew()
    return count_workers(services.database)
