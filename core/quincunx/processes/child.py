"""The parent's side: start a child process, call functions in it, and kill it."""

import math
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self, TypeVar

import psutil

from quincunx.processes.channel import Channel, PipeChannel, SocketChannel
from quincunx.processes.serving import Bug, Parent, serve_sockets
from quincunx.schemas.errors import RunError

__all__ = ["Bug", "CannotStart", "ChildProcess", "Died", "Overdue", "Parent"]

R = TypeVar("R")
TICK_SECONDS = 0.05
"""How often a waiting caller looks at the clock and at the child's memory, and calls `watch`."""
_EXIT_SECONDS = 5


class Died(Exception):
    """The process was killed, or crashed."""


class CannotStart(Died):
    """The system would not start a process: it may be out of memory, processes or open files."""


class Overdue(Exception):
    """A call ran for longer than its `seconds`, and the process was killed."""


class ChildProcess:
    """A process that runs `function(parent, *args)` for one thread at a time, and ends if its parent dies.

    Functions, arguments and results must be picklable. Module state lasts from one call to the next.

    By default the child is a fresh interpreter. That works on every system, from any thread or daemon process, and
    never imports the user's script again. Where it can, the kernel then enforces `memory_limit` (in bytes) and
    `cpu_seconds` (over the child's whole life). With `forked`, the child comes from multiprocessing's fork server
    instead, in milliseconds and with that server's imports loaded. In both cases memory is also sampled every tick.
    """

    def __init__(self, memory_limit: int, *, forked: bool = False, cpu_seconds: int | None = None) -> None:
        self.memory_limit: float = memory_limit
        self.memory = 0
        """Resident bytes, when last sampled."""
        self.progress = 0.0
        """The share of the present call that the function has reported as done."""
        self._is_killed = False
        try:
            self.pid, self._channel = _fork() if forked else _start_interpreter(memory_limit, cpu_seconds)
            self._monitor = psutil.Process(self.pid)
        except (OSError, EOFError, RuntimeError, psutil.Error) as error:
            if hasattr(self, "pid"):
                self.kill()
            raise CannotStart(str(error)) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._channel.is_open and not self._is_killed

    def call(
        self,
        function: Callable[..., R],
        *args: Any,
        seconds: float = math.inf,
        watch: Callable[[], None] = lambda: None,
        feed: Iterator[Any] | None = None,
        keep: Callable[[Any], object] = lambda item: None,
    ) -> R:
        """Run `function(parent, *args)` in the child, and return its result.

        An error meant for the user (`QuincunxError`, `InvalidValue`) is raised here as it was there, and any other as
        `Bug`. The process survives those. It is killed after `seconds` (`Overdue`), past its memory limit (`RunError`),
        or if `watch` raises. The function reads `feed`, up to its first None, through `parent.feed()`, and
        what it passes to `parent.keep` goes to `keep`.
        """
        deadline = time.monotonic() + seconds

        def watch_with_deadline() -> None:
            if time.monotonic() > deadline:
                raise Overdue
            watch()

        try:
            self.submit(function, *args)
            reply = self._await_reply(watch_with_deadline, feed or iter(()), keep)
        except BaseException:
            self.kill()
            raise
        return _unpack(*reply)

    def submit(self, function: Callable[..., Any], *args: Any) -> None:
        """Start a call without waiting for it. Collect its `result` before the next."""
        self.progress = 0.0
        try:
            self._channel.send((function, args))
        except EOFError as error:
            raise Died from error

    def result(self, watch: Callable[[], None] = lambda: None) -> Any:
        """Wait for the submitted call. If `watch` raises, the call goes on, and can be waited for again."""
        return _unpack(*self._await_reply(watch, iter(()), lambda item: None))

    def cpu_seconds(self) -> float:
        """The processor time used so far, or 0 if the system will not say."""
        with suppress(OSError, psutil.Error):
            return sum(self._monitor.cpu_times()[:2])
        return 0.0

    def lower_priority(self, steps: int) -> None:
        """Raise the process's niceness."""
        with suppress(OSError, psutil.Error):
            self._monitor.nice(min(self._monitor.nice() + steps, 19))

    def kill(self) -> None:
        """Kill the process. Any thread may call this, and it opens no file, so it works at the open-file limit."""
        # While its end of the channel is open the child exists, so its id cannot have passed to another process.
        if self.is_alive:
            self._is_killed = True
            with suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def close(self) -> None:
        """Kill the process, and wait until it has gone."""
        self.kill()
        self._channel.wait_closed(_EXIT_SECONDS)

    def _await_reply(
        self, watch: Callable[[], None], feed: Iterator[Any], keep: Callable[[Any], object]
    ) -> tuple[str, Any]:
        try:
            while True:
                match self._channel.receive(TICK_SECONDS):
                    case ("progress", share):
                        self.progress = min(max(share, self.progress), 1.0)
                    case ("feed", _):
                        self._channel.send(next(feed, None))
                    case ("keep", item):
                        keep(item)
                    case (outcome, value):
                        return outcome, value
                watch()
                self._check_memory()
        except EOFError as error:
            raise Died from error

    def _check_memory(self) -> None:
        with suppress(OSError, psutil.Error):  # A sample that cannot be taken is no reason to stop the work.
            self.memory = self._monitor.memory_info().rss
        if self.memory > self.memory_limit:
            self.kill()
            detail = f"The work needs more memory than the limit of {self.memory_limit:,} bytes (max_memory_bytes)."
            raise RunError("memory_limit", detail, extra={"limit": "max_memory_bytes"})


def _unpack(outcome: str, value: Any) -> Any:
    if outcome == "raised":
        raise value
    return value


def _fork() -> tuple[int, Channel]:
    with ExitStack() as ours, ExitStack() as theirs:

        def socket_pair() -> tuple[socket.socket, socket.socket]:
            our_end, their_end = socket.socketpair()
            return ours.enter_context(our_end), theirs.enter_context(their_end)

        (messages, lifeline), their_ends = zip(socket_pair(), socket_pair(), strict=True)
        process = multiprocessing.get_context("forkserver").Process(target=serve_sockets, args=their_ends, daemon=True)
        process.start()
        assert process.pid
        channel = SocketChannel(messages, lifeline, on_close=process.join)
        ours.pop_all()  # From here on the channel closes them.
        return process.pid, channel


def _start_interpreter(memory_limit: int, cpu_seconds: int | None) -> tuple[int, Channel]:
    code = f"from quincunx.processes.serving import serve_standard_streams as s; s({memory_limit}, {cpu_seconds})"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "PYTHONHASHSEED": "0",  # SymPy's answers can depend on the order of a set.
        "OPENBLAS_NUM_THREADS": "1",  # Each further thread's buffers would count towards the memory limit.
    }
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    assert process.stdin and process.stdout
    return process.pid, PipeChannel(process.stdout, process.stdin, on_close=process.wait)
