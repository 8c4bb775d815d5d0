"""Assembles the HTTP application from its routes, middleware and error handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware

from quincunx.api.access import Access
from quincunx.api.messages.errors import add_error_handlers
from quincunx.api.messages.inputs import refuse_unused_input
from quincunx.api.middleware import RequestMiddleware
from quincunx.api.routes import catalogue, docs, events, health, jobs, metrics, models, reports, rows, submissions
from quincunx.api.services import Services
from quincunx.api.traffic.allowances import AllowanceMiddleware

DESCRIPTION = """Monte Carlo simulation as a REST service.

**Start here:** open `POST /v1/simulations` below and press **Execute**. Its example runs as it is, and the answers come
with a link to the report. To fit distributions to your data, open `POST /v1/fits` and press **Upload a file**.
If the server has keys, press **Authorize** first. To work without writing JSON, use the [workbench](./).

Every POST that computes makes a **job**. Set `wait` to get its result in the same call.
Errors are RFC 9457 problem objects with a stable `code`.
"""
_COMPRESS_FROM_BYTES = 4096


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with app.state.services.watcher.running():
        yield


def routed_app() -> FastAPI:
    """The routes alone, which is enough to describe them."""
    app = FastAPI(
        title="Quincunx",
        version=version("quincunx"),
        description=DESCRIPTION,
        openapi_url=None,
        lifespan=_lifespan,
        dependencies=[Depends(refuse_unused_input)],
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (submissions, models, jobs, rows, events, reports, catalogue, health, metrics, docs):
        app.include_router(module.router)
    return app


def create_app(services: Services) -> FastAPI:
    app = routed_app()
    app.state.services = services
    app.state.access = Access(services.settings.api_keys)
    app.state.error_page = lambda request, problem: None  # The workbench puts its own here: see `problem_response`.
    # The middleware that is added last sees a request first.
    app.add_middleware(
        GZipMiddleware,
        minimum_size=_COMPRESS_FROM_BYTES,
        compresslevel=1,  # Higher levels take several times as long over numbers, and save little more.
        exclude_content_types=(*DEFAULT_EXCLUDED_CONTENT_TYPES, "application/vnd.apache.parquet"),
    )
    app.add_middleware(AllowanceMiddleware, limits=services.limits, has_keys=bool(services.settings.api_keys))
    app.add_middleware(RequestMiddleware, access=app.state.access, prefix=services.settings.root_path)
    add_error_handlers(app)
    return app
