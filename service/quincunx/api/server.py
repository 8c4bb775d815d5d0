"""Serves the app over HTTP until a signal says to stop."""

import gc
import logging
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI

from quincunx.api.services import Services
from quincunx.api.traffic.connections import Connection, Connections

log = logging.getLogger(__name__)
_KEEP_ALIVE_SECONDS = 75
"""Longer than the 60 s after which most proxies close an idle connection, so that they are the ones to close it."""
_TICKS_BETWEEN_STALL_CHECKS = 5  # uvicorn ticks ten times a second.


class Server(uvicorn.Server):
    """uvicorn with our limits on connections. `on_stop` is called as soon as it begins to shut down."""

    def __init__(self, app: FastAPI, on_stop: Callable[[], None]) -> None:
        services: Services = app.state.services
        self._services, self._on_stop = services, on_stop
        self._stopping = threading.Event()
        self._connections = Connections(services.limits.max_connections, services.limits.max_stall_seconds)
        protocol: Any = partial(Connection, self._connections)
        config = uvicorn.Config(
            app,
            http=protocol,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=max(1, int(services.settings.drain_seconds)),
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if not self._services.database.is_sqlite:
            from quincunx.store.sql.listener import listen

            args = (self._services.database, self._services.watcher.ended, self._stopping)
            threading.Thread(target=listen, args=args, daemon=True).start()
        gc.freeze()  # All that was imported lives for ever, so the collector need not search it again.

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_BETWEEN_STALL_CHECKS == 0:
            self._connections.drop_stalled()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("draining")
        self._on_stop()
        self._stopping.set()
        self._services.watcher.close()
        await super().shutdown(sockets)
