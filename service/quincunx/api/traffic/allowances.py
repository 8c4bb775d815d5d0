"""Bounds what one key's requests take from the API process: their number, their memory, and its attention.

- A key may have `max_open_requests` under way, waits and event streams included.
- Large documents (bodies, stored jobs, responses) that its requests hold may add up to `max_buffered_bytes`. A request
  that needs more waits until others have finished.
- Only a few of its requests are worked on at a time, so that another key's request never queues behind hundreds.
"""

import asyncio
from collections import defaultdict, deque
from contextvars import ContextVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quincunx.jobs.settings import ServiceLimits
from quincunx.schemas.errors import QuincunxError

LARGE_BYTES = 2**17
"""Smaller documents are not counted, since the number of requests bounds them."""
_WAIT_FOR_MEMORY_SECONDS = 30
_WORKED_ON_AT_ONCE = 4
_LONGEST_TURN_SECONDS = 0.25
_JOB_ACCEPTED = (201, 202)


class TooMuchMemory(QuincunxError):
    """The key's other requests hold all of its `max_buffered_bytes`."""

    def __init__(self) -> None:
        detail = "Your other requests are sending or fetching too much at once (max_buffered_bytes). Try again shortly."
        super().__init__("queue_full", detail, extra={"limit": "max_buffered_bytes"})


class _Allowance:
    """What one key's requests are using."""

    def __init__(self) -> None:
        self.requests = self.held_bytes = 0
        self.waiting_for_memory: deque[tuple[_Usage, int, asyncio.Future[None]]] = deque()
        self.turns = asyncio.Semaphore(_WORKED_ON_AT_ONCE)


class _Usage:
    """One request's part of its key's allowance."""

    def __init__(self, allowance: _Allowance, limits: ServiceLimits) -> None:
        self._allowance, self._most_bytes = allowance, limits.max_buffered_bytes
        self._turn_timer: asyncio.TimerHandle | None = None
        self.held_bytes = 0

    async def take_turn(self) -> None:
        """Wait to be among the few requests of this key that are worked on. The turn ends by itself if it is long."""
        await self._allowance.turns.acquire()
        self._turn_timer = asyncio.get_running_loop().call_later(_LONGEST_TURN_SECONDS, self.end_turn)

    def end_turn(self) -> None:
        if self._turn_timer:
            self._turn_timer.cancel()
            self._turn_timer = None
            self._allowance.turns.release()

    def fits(self, size: int) -> bool:
        """Whether the key has room for `size` more bytes. One document always fits, however large."""
        return not self._allowance.held_bytes or self._allowance.held_bytes + size <= self._most_bytes

    async def hold(self, size: int) -> None:
        """Wait in line for room. What was held before is given up first, so that two requests cannot deadlock."""
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._allowance.waiting_for_memory.append((self, size, granted))
        self.set_held(0)
        if not granted.done():
            self.end_turn()
            try:
                await asyncio.wait_for(granted, _WAIT_FOR_MEMORY_SECONDS)
            except TimeoutError:
                raise TooMuchMemory from None

    def set_held(self, size: int) -> None:
        """Record what this request holds, and let in those that wait for room, in order, as far as they now fit."""
        self._record(size)
        line = self._allowance.waiting_for_memory
        while line and (line[0][2].done() or self.fits(line[0][1])):
            usage, wanted, granted = line.popleft()
            if not granted.done():
                usage._record(wanted)
                granted.set_result(None)

    def _record(self, size: int) -> None:
        self._allowance.held_bytes += size - self.held_bytes
        self.held_bytes = size


_current: ContextVar[_Usage | None] = ContextVar("usage", default=None)


async def hold_memory(size: int) -> None:
    """Wait until the present request may load a document of `size` bytes. It counts until the request has ended."""
    if (usage := _current.get()) and size > max(usage.held_bytes, LARGE_BYTES):
        await usage.hold(size)


def end_turn() -> None:
    """Say that the present request is about to wait, so that its key's next request may be worked on."""
    if usage := _current.get():
        usage.end_turn()


class AllowanceMiddleware:
    """Applies each key's allowance. It goes inside the middleware that authenticates, and outside any compression."""

    def __init__(self, app: ASGIApp, limits: ServiceLimits, has_keys: bool) -> None:
        self._app, self._limits, self._has_keys = app, limits, has_keys
        self._allowances: defaultdict[str, _Allowance] = defaultdict(_Allowance)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        owner = scope["state"]["owner"]
        allowance, most = self._allowances[owner], self._limits.max_open_requests
        # Refusing a public page would let anyone make the probes fail. Its connection can be dropped instead.
        is_public = self._has_keys and not owner
        if allowance.requests >= most and not is_public:
            detail = f"You have {most:,} requests under way, which is the limit (max_open_requests)."
            raise QuincunxError("queue_full", detail, extra={"limit": "max_open_requests"})
        usage = _Usage(_Allowance() if is_public else allowance, self._limits)
        allowance.requests += 1
        token = _current.set(usage)
        try:
            if owner:
                await usage.take_turn()
            await self._app(scope, self._counting_body(scope, receive), self._counting_response(usage, send))
        finally:
            _current.reset(token)
            allowance.requests -= 1
            usage.end_turn()
            usage.set_held(0)

    def _counting_body(self, scope: Scope, receive: Receive) -> Receive:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > LARGE_BYTES and message["type"] == "http.request":
                most = max(self._limits.max_body_bytes, self._limits.max_upload_bytes)
                await hold_memory(min(int(Headers(scope=scope).get("content-length", most)), most))
            return message

        return counted

    def _counting_response(self, usage: _Usage, send: Send) -> Send:
        async def counted(message: Message) -> None:
            usage.end_turn()
            if message["type"] == "http.response.start":
                size = int(Headers(raw=list(message.get("headers", ()))).get("content-length", 0))
                if size > max(usage.held_bytes, LARGE_BYTES):
                    # It is in memory already, so waiting would not help. But the caller must hear of a new job.
                    if not (usage.held_bytes or usage.fits(size) or message["status"] in _JOB_ACCEPTED):
                        raise TooMuchMemory
                    usage.set_held(size)
            elif usage.held_bytes and not message.get("more_body"):
                # The server accepts a further message only once the client has read most of this one.
                await send({**message, "more_body": True})
                message = {**message, "body": b""}
            await send(message)

        return counted
