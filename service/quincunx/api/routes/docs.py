"""Swagger UI, served with its own assets so that it works offline."""

import json
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from quincunx.api.messages.responses import path_to
from quincunx.api.openapi import document
from quincunx.schemas.errors import QuincunxError

router = APIRouter(include_in_schema=False)
_ASSETS = {
    "swagger-ui-bundle.js": "fastapi_swagger.resources",
    "swagger-ui.css": "fastapi_swagger.resources",
    "favicon-32x32.png": "fastapi_swagger.resources",
    "swagger.js": "quincunx.api.routes",
}
"""The package that holds each file."""
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quincunx API</title>
<link rel="icon" href="docs/favicon-32x32.png">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/swagger.js"></script>
"""


@router.get("/openapi.json")
def openapi(request: Request) -> Response:
    app = request.app
    app.openapi_schema = app.openapi_schema or document(app)
    servers = {"servers": [{"url": prefix}]} if (prefix := path_to(request, "")) else {}
    headers = {"Vary": "X-Forwarded-Prefix"}
    return Response(json.dumps(app.openapi_schema | servers), headers=headers, media_type="application/json")


@router.get("/docs")
async def swagger() -> Response:
    return HTMLResponse(_PAGE, headers={"Content-Security-Policy": "frame-ancestors 'none'"})


@router.get("/docs/{name}")
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise QuincunxError("not_found", "There is no such file.")
    return FileResponse(str(files(_ASSETS[name]) / name))
