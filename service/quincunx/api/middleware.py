"""What happens around every request: it gets an id, its path prefix and its caller are found, and it is logged."""

import asyncio
import logging
import re
import secrets
import time
from contextlib import suppress
from functools import partial

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quincunx.api.access import Access, challenge
from quincunx.api.messages.errors import problem_response
from quincunx.jobs.problems import internal_error
from quincunx.jobs.settings import PATH_PREFIX
from quincunx.schemas.errors import QuincunxError

log = logging.getLogger(__name__)
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_SCHEME_AND_HOST = re.compile(rb"^https?://[^/]*")
_LINGER_SECONDS = 10
"""How long the rest of a refused request's body is read and thrown away."""
_PROBES = ("/healthz", "/readyz", "/metrics")


class _Exchange:
    """Wraps one request's ASGI `receive` and `send`, to add our headers and to note the status."""

    def __init__(self, receive: Receive, send: Send, headers: dict[bytes, bytes]) -> None:
        self._receive, self._send = receive, send
        self._is_sending = b"content-length" in headers or b"transfer-encoding" in headers
        given = headers.get(b"x-request-id", b"")
        self.id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8).encode()
        self.status = 0

    async def receive(self) -> Message:
        message = await self._receive()
        self._is_sending = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            ours = [(b"x-request-id", self.id), (b"x-content-type-options", b"nosniff")]
            # The router's redirects name a scheme and a host, which behind a proxy are not the caller's.
            theirs = [
                (name, _SCHEME_AND_HOST.sub(b"", value) if name == b"location" else value)
                for name, value in message.get("headers", ())
            ]
            message["headers"] = [*theirs, *ours]
        elif self.status >= 400 and self._is_sending:
            # Many clients read no answer until they have sent everything. Closing now would hide the refusal.
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while self._is_sending:
                        await self.receive()
            message = {**message, "body": b""}
        await self._send(message)


def _forwarded_prefix(headers: dict[bytes, bytes]) -> str:
    """The prefix that a proxy says it took off. Anyone may send one, so it can be a plain path and nothing else."""
    prefix = headers.get(b"x-forwarded-prefix", b"").decode("latin-1").rstrip("/")
    if not re.fullmatch(PATH_PREFIX, prefix):
        raise QuincunxError("bad_request", "X-Forwarded-Prefix should be a path such as /risk.")
    return prefix


class RequestMiddleware:
    """Authenticates and logs each request, and answers with a problem object if anything is raised.

    It sets `owner` and `request_id` in the request's state. A route may add `job_id`, for the log. `prefix` is the path
    under which a proxy offers the service, whether or not the proxy takes it off.
    """

    def __init__(self, app: ASGIApp, access: Access, prefix: str = "") -> None:
        self._app, self._access, self._prefix = app, access, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        if self._prefix and f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix) or "/"
        exchange = _Exchange(receive, send, headers)
        state = scope["state"] = {"request_id": exchange.id.decode()}
        try:
            # In ASGI, the path includes the prefix.
            scope["root_path"] = prefix = self._prefix or _forwarded_prefix(headers)
            scope["path"] = prefix + path
            state["owner"] = self._access.owner(method, path, headers)
            await self._app(scope, exchange.receive, exchange.send)
        except Exception as error:
            if not isinstance(error, QuincunxError):
                log.exception("a request hit a fault in the service", extra=state)
            if not exchange.status:
                known = error if isinstance(error, QuincunxError) else internal_error()
                extra = {"WWW-Authenticate": challenge(path)} if known.code == "unauthorized" else None
                await problem_response(Request(scope), known, headers=extra)(scope, exchange.receive, exchange.send)
        finally:
            seconds = round(time.perf_counter() - started, 4)
            line = state | {"method": method, "path": path, "status": exchange.status, "seconds": seconds}
            level = logging.DEBUG if path in _PROBES else logging.INFO
            # The loop writes the response once this returns, and the caller need not wait for the log.
            asyncio.get_running_loop().call_soon(partial(log.log, level, "request", extra=line))
