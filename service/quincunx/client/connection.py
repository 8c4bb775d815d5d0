"""One kept-alive connection to a server, with retries."""

import itertools
import random
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from time import monotonic, sleep, time
from typing import Any

import httpx
from pydantic import ValidationError

from quincunx.client.errors import ProblemError, Refused, Unavailable
from quincunx.jobs.problems import Problem
from quincunx.schemas.errors import QuincunxError

_PASSING = (429, 502, 503, 504)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_FIRST_CONTACT_SECONDS = 2


class Connection:
    """Sends HTTP requests, and tries again after a passing fault. So each request must be safe to repeat."""

    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or (base.port or 0) > 65535:
            raise _error(Refused, "bad_request", "A server's URL has the form http://HOST:PORT or https://HOST.")
        if api_key and not api_key.strip().isprintable():
            raise _error(Refused, "bad_request", "The API key holds a line break or another control character.")
        self.url = str(base).rstrip("/")
        self._retry_seconds, self._has_answered = retry_seconds, False
        is_loopback = bool(_LOOPBACK.fullmatch(base.host))
        headers = {b"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else {}
        if is_loopback:  # Compressing would take longer than sending.
            headers[b"Accept-Encoding"] = b"identity"
        self._open = partial(
            httpx.Client,
            base_url=base,
            headers=headers,
            timeout=httpx.Timeout(120, connect=10),
            limits=httpx.Limits(keepalive_expiry=60),
            trust_env=not is_loopback,  # A proxy's loopback is not ours.
            verify=base.scheme == "https",  # Loading certificates is slow, and no redirect is followed.
        )

    @cached_property
    def _http(self) -> httpx.Client:
        return self._open()

    def close(self) -> None:
        """Close the connection. A later request, as for a result's draws, opens it again."""
        if http := vars(self).pop("_http", None):
            http.close()

    def send(self, method: str, path: str, about: Any = None, patient: bool = True, **options: Any) -> httpx.Response:
        """A successful reply. Faults point into the request `about`. `options` are those of `httpx.request`."""
        stream = options.pop("stream", False)
        options["params"] = {key: value for key, value in options.get("params", {}).items() if value is not None}
        request = self._http.build_request(method, path, **options)
        start = monotonic()
        for attempt in itertools.count():
            pause = min(0.1 * 2**attempt, 5) * random.uniform(0.75, 1.25)
            try:
                reply = self._http.send(request, stream=stream)
                self._has_answered = True
                if reply.is_success:
                    return reply
                reply.read()
                error = self._problem(reply, about)
                if reply.status_code not in _PASSING:
                    raise error
                pause = max(pause, _retry_after(reply))
            except httpx.TransportError as cause:
                self._has_answered |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                error = self._unreachable(cause, path)
            # A server that has never answered more likely has another address than a passing fault.
            patience = self._retry_seconds if self._has_answered else min(self._retry_seconds, _FIRST_CONTACT_SECONDS)
            if not patient or monotonic() + pause - start > patience:
                break
            sleep(pause)
        raise error

    def stream(self, path: str, **params: Any) -> Iterator[bytes]:
        try:
            with closing(self.send("GET", path, params=params, stream=True)) as reply:
                yield from reply.iter_bytes()
        except httpx.TransportError as cause:
            raise self._unreachable(cause, path) from cause

    def foreign(self, reply: httpx.Response) -> ProblemError:
        """The error for a reply that is not from Quincunx."""
        moved = f" It points to {reply.headers['location']}." if reply.has_redirect_location else ""
        detail = f"{self.url} answered {reply.status_code} {reply.reason_phrase}, but not as Quincunx does.{moved}"
        return _error(Unavailable, "unavailable", detail)

    def _unreachable(self, cause: httpx.TransportError, path: str) -> ProblemError:
        return _error(Unavailable, "unreachable", f"Cannot reach {self.url}{path}: {cause or type(cause).__name__}")

    def _problem(self, reply: httpx.Response, about: Any) -> ProblemError:
        try:
            problem = Problem.model_validate_json(reply.content)
        except ValidationError:
            return self.foreign(reply)
        return (Unavailable if reply.status_code in _PASSING or reply.is_server_error else Refused)(problem, about)


def _error(kind: type[ProblemError], code: str, detail: str) -> ProblemError:
    return kind(Problem.of(QuincunxError(code, detail), 400 if kind is Refused else 503))


def _retry_after(reply: httpx.Response) -> float:
    text = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time()
    return 0
