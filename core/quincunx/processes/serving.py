"""The child's side: it runs the functions that its parent sends, until the parent goes away."""

import gc
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from quincunx.processes.channel import Channel, PipeChannel, SocketChannel
from quincunx.schemas.errors import InvalidValue, QuincunxError, RunError

_SECONDS_BETWEEN_REPORTS = 0.05
# A large model is millions of objects without a cycle. By default, scanning them takes a third of the time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class Bug(Exception):
    """The function raised something that is not meant for the user. The message is its traceback."""


class Parent:
    """The first argument of a function in a child process: what it can ask of the process that called it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._share, self._reported_at = 0.0, time.monotonic()

    def report(self, share: float) -> None:
        """Say what share of the work is done, from 0 to 1. It is cheap, and may be called from any thread."""
        self._share = max(self._share, share)
        if (now := time.monotonic()) - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._reported_at = now
            self._channel.send(("progress", self._share))

    def feed(self) -> Iterator[Any]:
        """The items of the caller's `feed`, each fetched when it is needed."""
        while True:
            self._channel.send(("feed", None))
            if (item := self._channel.receive()) is None:
                return
            yield item

    def keep(self, item: Any) -> None:
        """Hand an item to the caller's `keep`, and go on while it is dealt with.

        A forked child cannot get far ahead of a slow caller, because sending waits once the socket is full.
        """
        self._channel.send(("keep", item))


def serve_sockets(messages: socket.socket, lifeline: socket.socket) -> None:
    """The main function of a forked child."""
    _serve(SocketChannel(messages, lifeline, on_close=_exit))


def serve_standard_streams(memory_limit: int, cpu_seconds: int | None) -> None:
    """The main function of a child that is a fresh interpreter."""
    with suppress(ImportError):  # Windows has no such limits. The parent's sampling of memory works everywhere.
        import resource

        limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: memory_limit, resource.RLIMIT_CPU: cpu_seconds}
        for limit, most in limits.items():
            if most is not None:
                with suppress(ValueError, OverflowError):  # A lower limit is in force already.
                    resource.setrlimit(limit, (most, most))
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints must not mix with the replies.
    _serve(PipeChannel(os.fdopen(os.dup(sys.stdin.fileno()), "rb"), replies, on_close=_exit))


def _exit() -> None:
    """End this process at once, whatever its other threads are doing."""
    os._exit(0)


def _serve(channel: Channel) -> None:
    # Ctrl-C and some supervisors signal the whole process group. What follows is the parent's decision.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    with suppress(EOFError):
        while True:
            channel.send(_outcome(Parent(channel), *channel.receive()))


def _outcome(parent: Parent, function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        return "returned", function(parent, *args)
    except (QuincunxError, InvalidValue) as error:
        return "raised", error
    except MemoryError:
        return "raised", RunError("memory_limit", "The work needs more memory than the machine can give.")
    except Exception:
        return "raised", Bug(traceback.format_exc())
