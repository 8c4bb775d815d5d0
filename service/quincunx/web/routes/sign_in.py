"""Signing in and out. `api.sessions` makes and checks the cookie."""

import re

from fastapi import APIRouter, Request, Response

from quincunx.api.access import require_own_page
from quincunx.api.messages.inputs import body_within
from quincunx.api.messages.responses import path_to
from quincunx.api.services import services_of
from quincunx.api.sessions import COOKIE, SESSION_SECONDS
from quincunx.web.actions import Form, refusal
from quincunx.web.pages import go_to, link, page

router = APIRouter()
_MOST_FORM_BYTES = 16_384
_OWN_PAGE = re.compile(r"/(edit|jobs|compare)(/\w+)?(\?[!-~]*)?", re.ASCII)
"""Where a sign-in may lead. Anything else could be made to lead to another site."""


@router.get("/sign-in")
async def sign_in_page(request: Request, next: str = "") -> Response:
    if not services_of(request).settings.api_keys:
        return go_to(request, link(request, "/"))
    return page(request, "sign_in.html", next=next)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    require_own_page(request.method, dict(request.scope["headers"]))
    form = Form.of(await body_within(request, _MOST_FORM_BYTES) or b"", request.headers.get("content-type", ""))
    if not (token := request.app.state.access.start_session(form.text("secret"))):
        raise refusal("That is not the secret of any key. In NAME:SECRET, it is the part after the colon.")
    response = go_to(request, link(request, form.text("next") if _OWN_PAGE.fullmatch(form.text("next")) else "/"))
    is_https = request.headers.get("origin", "").startswith("https:")  # A proxy may have ended the TLS.
    response.set_cookie(COOKIE, token, SESSION_SECONDS, path=path_to(request, "/"), secure=is_https, httponly=True)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    require_own_page(request.method, dict(request.scope["headers"]))
    response = go_to(request, link(request, "/sign-in"))
    response.delete_cookie(COOKIE, path=path_to(request, "/"), httponly=True)
    return response
