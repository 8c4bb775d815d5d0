"""The limits, threads and progress reporting that a computation is given."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from typing import TypeVar

from quincunx.processes.quotas import cpu_quota
from quincunx.schemas.limits import Limits

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 256
"""They are started only as they are needed."""


@cache
def cores() -> int:
    """The cores that this process may use, within its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, cpu_quota()))


@dataclass(frozen=True)
class Context:
    """What every long computation takes from its caller. Results never depend on `threads`.

    `progress` takes the share done, from 0 to 1. It is called often, from any thread, so it must be cheap.
    A share below an earlier one only says that the work goes on. To stop the work, it raises.
    """

    limits: Limits = field(default_factory=Limits)
    threads: int = field(default_factory=cores)
    progress: Callable[[float], None] = lambda share: None
    keep: Callable[[int, bytes], None] | None = None
    """Stores a page of a batch's rows, given the number of its first row. Without it, the result holds them all."""

    def part(self, start: float, end: float) -> "Context":
        """The context of a step that takes the work from share `start` to share `end`."""
        return replace(self, progress=lambda share: self.progress(start + share * (end - start)))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply a function that releases the GIL to each item, on this context's threads, keeping the order.

        If any call raises, no more are started, and the error of the earliest item is raised.
        """
        items = list(items)
        if self.threads == 1 or len(items) < 2:
            return [function(item) for item in items]
        places, found, errors = count(), dict[int, R](), dict[int, BaseException]()

        def work() -> None:
            while not errors and (place := next(places)) < len(items):
                try:
                    found[place] = function(items[place])
                except BaseException as error:
                    errors[place] = error

        # This thread works too, so the items get done even while every thread of the pool is busy.
        others = [_pool().submit(work) for _ in range(min(self.threads, len(items)) - 1)]
        work()
        wait([other for other in others if not other.cancel()])
        if errors:
            raise errors[min(errors)]
        return [found[place] for place in range(len(items))]


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads are kept between uses, because starting one takes as long as a small job's trials."""
    return ThreadPoolExecutor(_MOST_THREADS, "quincunx")


if hasattr(os, "register_at_fork"):  # A child process has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
