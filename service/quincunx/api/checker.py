"""Runs the checks of requests in child processes, so that none can tie up the API, and slow ones delay no quick one."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TypeVar

from quincunx.api.traffic.turns import SharedSlots
from quincunx.jobs.sandbox import Sandboxes
from quincunx.jobs.settings import ServiceLimits
from quincunx.processes.child import Died, Overdue, Parent
from quincunx.schemas.errors import ErrorDetail, QuincunxError, RequestError

R = TypeVar("R")
T = TypeVar("T")
QUICK_BYTES = 64 * 1024
QUICK_CPU_SECONDS = 0.3
_CHECKS_IN_EACH_LANE = 4
_CHANGE_LANE_SECONDS = 1
"""How long a check's thread waits for the event loop, which may have stopped."""


class _NotQuick(Exception):
    """A check in the quick lane has proved slow, and the slow lane has no room for it."""


class _Abandoned(Exception):
    """Nobody is waiting for the check any more."""


def _run_check(_: Parent, check: Callable[[], R]) -> R:
    return check()


class Checker:
    """Checks requests in two lanes, each of which takes keys in turn.

    A small request starts in the quick lane, and a large one in the slow lane. A check that proves slow moves to the
    slow lane if a slot is free there. If none is, it is stopped, and starts again when its turn there comes. A check
    whose request is cancelled, as when its client hangs up, is killed.
    """

    def __init__(self, sandboxes: Sandboxes, limits: ServiceLimits) -> None:
        self._sandboxes, self._limits = sandboxes, limits
        self._quick, self._slow = SharedSlots(_CHECKS_IN_EACH_LANE), SharedSlots(_CHECKS_IN_EACH_LANE)
        self._threads = ThreadPoolExecutor(2 * _CHECKS_IN_EACH_LANE)
        self._slow_by_owner: Counter[str] = Counter()

    async def run(self, owner: str, size: int, check: Callable[[], R], then: Callable[[R], T]) -> T:
        """Return `then(check())`, for a request of `size` bytes.

        `check` runs in a child process, so it must be picklable, as a `partial` of a module's function is. `then` runs
        in this process, on a thread, so it may block.
        """
        try:
            if size <= QUICK_BYTES:
                with suppress(_NotQuick, Died):
                    return await self._attempt(owner, check, then, is_quick=True)
            return await self._attempt(owner, check, then, is_quick=False)
        except Died:
            raise QuincunxError("unavailable", "The process that checked the request died. Try again.") from None

    async def _attempt(self, owner: str, check: Callable[[], R], then: Callable[[R], T], is_quick: bool) -> T:
        """Run a check once, holding a slot of the lane in which it starts or of the one to which it moves."""
        loop, slot, is_over = asyncio.get_running_loop(), AsyncExitStack(), threading.Event()

        async def change_lane() -> bool:
            """It never waits, so the attempt cannot end between giving up one slot and taking the other."""
            if can_move := not is_over.is_set() and self._may_queue(owner) and self._slow.is_free_for(owner):
                await slot.aclose()
                await slot.enter_async_context(self._slow_slot(owner))
            return can_move

        def on_slow() -> None:
            with suppress(TimeoutError):
                if asyncio.run_coroutine_threadsafe(change_lane(), loop).result(_CHANGE_LANE_SECONDS):
                    return
            raise _NotQuick

        def work() -> T:
            return then(self._call(check, is_over, on_slow if is_quick else None))

        async with slot:
            await slot.enter_async_context(self._quick.take(owner) if is_quick else self._slow_slot(owner))
            try:
                return await loop.run_in_executor(self._threads, work)
            finally:
                is_over.set()

    def _may_queue(self, owner: str) -> bool:
        return self._slow_by_owner[owner] < self._limits.max_slow_checks

    @asynccontextmanager
    async def _slow_slot(self, owner: str) -> AsyncIterator[None]:
        if not self._may_queue(owner):
            detail = "Too many of your large requests are waiting to be checked (max_slow_checks)."
            raise QuincunxError("queue_full", detail, extra={"limit": "max_slow_checks"})
        self._slow_by_owner[owner] += 1
        try:
            async with self._slow.take(owner):
                yield
        finally:
            self._slow_by_owner[owner] -= 1

    def _call(self, check: Callable[[], R], is_over: threading.Event, on_slow: Callable[[], None] | None) -> R:
        """Run a check in a sandbox. `on_slow` is called once, if the check passes `QUICK_CPU_SECONDS`."""
        limit = self._limits.max_check_seconds
        with self._sandboxes.borrow() as sandbox:
            cpu_seconds: list[float] = []

            def watch() -> None:
                nonlocal on_slow
                if is_over.is_set():
                    raise _Abandoned
                if on_slow:  # Processor time, so that a busy machine does not make a check count as slow.
                    cpu_seconds.append(sandbox.cpu_seconds())
                    if cpu_seconds[-1] - cpu_seconds[0] > QUICK_CPU_SECONDS:
                        on_slow()
                        on_slow = None

            try:
                return sandbox.call(_run_check, check, seconds=limit, watch=watch)
            except Overdue:
                detail = f"Checking the request took longer than the limit of {limit:g} s (max_check_seconds)."
                raise RequestError.of(
                    ErrorDetail("", detail), code="limit_exceeded", limit="max_check_seconds"
                ) from None
