"""The routes that store, read, list and delete models."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from quincunx.analysis.kinds import KINDS
from quincunx.api.messages.errors import problems
from quincunx.api.messages.inputs import Labels, Limit, Title, query_tags, read_submission
from quincunx.api.messages.responses import json_response, model_json, page_response, path_to
from quincunx.api.openapi import request_body, returns
from quincunx.api.services import services_of
from quincunx.jobs.admission import admit_model
from quincunx.jobs.schema import MAX_VERSION, MODEL_NAME, ModelPage, StoredModel
from quincunx.schemas.errors import QuincunxError
from quincunx.store.models import NewModel

router = APIRouter(prefix="/v1/models", tags=["Models"], default_response_class=Response, responses=problems(422))
Name = Annotated[
    str, Path(pattern=MODEL_NAME, description="Up to 128 letters, digits and `_.-`, starting with a letter or a digit.")
]


@router.put(
    "/{name}",
    summary="Store a model",
    responses={
        200: returns(StoredModel, "The latest version, which was the same."),
        201: returns(StoredModel, "The new version."),
    }
    | problems(400, 404, 413, 429, 507),
    openapi_extra=request_body(KINDS["simulation"]),
)
async def put_model(request: Request, name: Name, title: Title = None, label: Labels = None) -> Response:
    """The body is a simulation request, and is checked as one. A changed one makes the next version."""
    services, owner = services_of(request), request.state.owner

    def store(new: NewModel) -> Response:
        model, is_new = services.models.put(owner, name, new)
        location = {"Location": path_to(request, f"/v1/models/{name}?version={model.version}")}
        return json_response(model_json(model), 201 if is_new else 200, location)

    submission = await read_submission(request, "simulation", query_tags(title, label))
    return await services.check(owner, admit_model, submission, store)


@router.get("", summary="List your models", responses={200: returns(ModelPage, "The latest version of each.")})
async def list_models(
    request: Request,
    limit: Limit = 50,
    cursor: Annotated[str | None, Query(pattern=MODEL_NAME, description="The last page's `next_cursor`.")] = None,
) -> Response:
    models = await asyncio.to_thread(services_of(request).models.page, request.state.owner, limit + 1, cursor)
    return page_response(map(model_json, models[:limit]), models[limit - 1].name if len(models) > limit else None)


@router.get("/{name}", summary="Read a model", responses={200: returns(StoredModel, "One version.")} | problems(404))
async def get_model(
    request: Request,
    name: Name,
    version: Annotated[int | None, Query(ge=1, le=MAX_VERSION, description="By default, the latest.")] = None,
) -> Response:
    return json_response(model_json(await services_of(request).find_model(request.state.owner, name, version)))


@router.delete("/{name}", summary="Delete a model", status_code=204, responses=problems(404))
async def delete_model(request: Request, name: Name) -> None:
    """Deletes every version. Jobs that were made from them are not affected."""
    if not await asyncio.to_thread(services_of(request).models.delete, request.state.owner, name):
        raise QuincunxError("not_found", f"There is no model '{name}'.")
