"""Bounds the server's connections, and closes those that stall. uvicorn does neither, so this extends its protocol."""

import asyncio
import logging
import resource
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = logging.getLogger(__name__)
_FILES_FOR_OTHER_USES = 320
"""For child processes (four each), database connections, and the libraries' own files."""
_FEWEST_CONNECTIONS = 16
_MOST_HEADER_BYTES = 2**16
_ABANDONED_GRACE_SECONDS = 0.5
"""How long a request goes on after its client has hung up. A quick one that was sent whole is still carried out."""


def connections_within_file_limit(wanted: int) -> int:
    """Raise this process's open-file limit as far as `wanted` connections need, and return how many it then allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = wanted + _FILES_FOR_OTHER_USES
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (needed if hard == resource.RLIM_INFINITY else min(needed, hard), hard)
        )
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(wanted, max(soft - _FILES_FOR_OTHER_USES, soft // 4, _FEWEST_CONNECTIONS))


class Connections:
    """All of a server's open connections: at most `most`, and none that has stalled for `stall_seconds`."""

    def __init__(self, most: int, stall_seconds: float) -> None:
        self._most, self._stall_seconds = most, stall_seconds
        self.open: set[Connection] = set()

    def admit(self, connection: "Connection") -> None:
        """At the limit, a new connection replaces the least used one, so that idle sockets cannot lock callers out."""
        if len(self.open) >= self._most:
            others = (other for other in self.open if not other.is_serving_a_key)
            if not (least_used := min(others, key=lambda other: (other.is_serving, other.active_at), default=None)):
                connection.transport.abort()
                return
            self._drop(least_used)
        self.open.add(connection)

    def drop_stalled(self) -> None:
        """Call this often: it is also how progress in writing is noticed."""
        now = time.monotonic()
        for connection in [each for each in self.open if now - each.stalled_since(now) > self._stall_seconds]:
            log.info("a stalled connection was closed", extra={"limit": "max_stall_seconds"})
            self._drop(connection)

    def _drop(self, connection: "Connection") -> None:
        self.open.discard(connection)
        connection.transport.abort()  # `close` would wait for the client to read what is buffered.


class Connection(HttpToolsProtocol):
    """One client's connection. It notes when it last made progress, and cancels a request whose client has gone."""

    def __init__(self, connections: Connections, **options: Any) -> None:
        super().__init__(**options)
        self._connections = connections
        self._inner_app, self.app = self.app, self._run_while_connected
        self._cancellation: asyncio.Timeout | None = None
        self.active_at = self._wrote_at = time.monotonic()
        self._headers_since: float | None = self.active_at
        """When the wait for the present request's headers began. Sending them byte by byte does not extend it."""
        self._header_bytes = self._unwritten_bytes = 0
        self._is_reading_body = False

    @property
    def is_serving(self) -> bool:
        return self._cancellation is not None

    @property
    def is_serving_a_key(self) -> bool:
        return self.is_serving and bool(self.cycle.scope["state"].get("owner"))

    def stalled_since(self, now: float) -> float:
        """Since when the server has waited in vain for the client to send or to read. `now` if it is not waiting."""
        unwritten = self.transport.get_write_buffer_size()
        if not unwritten or not self._unwritten_bytes or unwritten < self._unwritten_bytes:
            self._wrote_at = now
        self._unwritten_bytes = unwritten
        if self.flow.read_paused or (self.is_serving and self.cycle.waiting_for_100_continue):
            self.active_at = now  # It is the client that waits.
        return min(self._wrote_at, self._headers_since or now, self.active_at if self._is_reading_body else now)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connections.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._connections.open.discard(self)
        if self._cancellation:
            self._cancellation.reschedule(self.loop.time() + _ABANDONED_GRACE_SECONDS)

    def data_received(self, data: bytes) -> None:
        self.active_at = time.monotonic()
        if not self._is_reading_body:
            self._headers_since = self._headers_since or self.active_at
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are longer than {_MOST_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._headers_since, self._header_bytes, self._is_reading_body = None, 0, True
        super().on_headers_complete()

    def on_message_begin(self) -> None:
        self._headers_since = self._headers_since or self.active_at
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_reading_body = False
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # A large body may have paused it, and then a hang-up would go unnoticed.

    def resume_writing(self) -> None:
        self._wrote_at = time.monotonic()
        super().resume_writing()

    async def _run_while_connected(self, *arguments: Any) -> None:
        cancellation = asyncio.timeout(None if self in self._connections.open else _ABANDONED_GRACE_SECONDS)
        try:
            async with cancellation:
                self._cancellation = cancellation
                await self._inner_app(*arguments)
        except TimeoutError:
            if not cancellation.expired():
                raise
        finally:
            if self._cancellation is cancellation:  # The next request may have begun already.
                self._cancellation = None
            self.active_at = time.monotonic()
