"""Decides whose task a worker starts next, so that no key can keep another waiting.

A worker has `size` slots for tasks of any lane, and one more for small tasks. When those are full, a key with nothing
running in a lane may still start one task there, in one of two spare slots, of which at most one holds a large task.
One key alone can never fill both, so another key's small job always starts at once.

Among the keys that may start a task, the one with the fewest running goes first, and then the one that has lately used
this worker least. The order of one key's own tasks is their `turn`, which is set when they are queued.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from quincunx.store.records import LARGE, SMALL, Demand
from quincunx.store.tasks import TaskQueue

SMALL_SLOTS, SPARE_SLOTS = 1, 2
_USAGE_HALF_LIFE_SECONDS = 60


def most_at_once(size: int) -> int:
    """The most tasks that a worker with `size` slots ever runs together."""
    return size + SMALL_SLOTS + SPARE_SLOTS


@dataclass(eq=False)
class Slot:
    """The right to run one task of this owner, from this lane."""

    owner: str
    lane: str
    taken_at: float


class Scheduler:
    """Hands out one worker's slots. It is shared by that worker's threads."""

    def __init__(self, queue: TaskQueue, size: int) -> None:
        self._queue, self._size = queue, size
        self._taken: list[Slot] = []
        self._usage: dict[tuple[str, str], float] = {}
        """For each owner and lane, the seconds for which it has held slots. Older ones count for less."""
        self._usage_at = time.monotonic()
        self._lock = threading.Lock()

    def next_slot(self) -> AbstractContextManager[Slot | None]:
        """A slot for the owner and lane whose turn it is, or None if no waiting task may start here now."""
        waiting = self._queue.demand()
        return self._slot(lambda: min(filter(self._may_start, waiting), key=self._priority, default=None))

    def first_slot(self, owner: str, lane: str) -> AbstractContextManager[Slot | None]:
        """A slot for this owner and lane, or None if any slot is taken."""
        return self._slot(lambda: None if self._taken else Demand(owner, lane, running=0))

    def could_start(self) -> int:
        """An upper bound on the number of waiting tasks that may start here now."""
        waiting = self._queue.demand()
        with self._lock:
            return most_at_once(self._size) - len(self._taken) if any(map(self._may_start, waiting)) else 0

    def promote(self, slot: Slot) -> bool:
        """Count a small task as large from now on, if there is room for another large one."""
        with self._lock:
            if has_room := self._count(LARGE) < self._size:
                slot.lane = LARGE
            return has_room

    def is_small_task_blocked(self) -> bool:
        """Whether a small task is waiting that may not start here."""
        waiting = self._queue.demand()
        with self._lock:
            return any(demand.lane == SMALL and not self._may_start(demand) for demand in waiting)

    @contextmanager
    def _slot(self, choose: Callable[[], Demand | None]) -> Iterator[Slot | None]:
        with self._lock:
            chosen = choose()
            if slot := chosen and Slot(chosen.owner, chosen.lane, time.monotonic()):
                self._taken.append(slot)
        try:
            yield slot
        finally:
            if slot:
                self._give_back(slot)

    def _may_start(self, demand: Demand) -> bool:
        is_newcomer = self._running(demand) == 0
        most_tasks = most_at_once(self._size) if is_newcomer else self._size + SMALL_SLOTS
        most_large = self._size + 1 if is_newcomer else self._size
        return len(self._taken) < most_tasks and (demand.lane == SMALL or self._count(LARGE) < most_large)

    def _priority(self, demand: Demand) -> tuple[int, float]:
        return self._running(demand), self._usage.get((demand.owner, demand.lane), 0.0)

    def _running(self, demand: Demand) -> int:
        """The owner's running tasks in the lane. The database's count misses slots taken here a moment ago."""
        return max(demand.running, sum((slot.owner, slot.lane) == (demand.owner, demand.lane) for slot in self._taken))

    def _count(self, lane: str) -> int:
        return sum(slot.lane == lane for slot in self._taken)

    def _give_back(self, slot: Slot) -> None:
        with self._lock:
            self._taken.remove(slot)
            now, key = time.monotonic(), (slot.owner, slot.lane)
            decay = 0.5 ** ((now - self._usage_at) / _USAGE_HALF_LIFE_SECONDS)
            self._usage = {other: seconds * decay for other, seconds in self._usage.items()}
            self._usage[key] = self._usage.get(key, 0.0) + now - slot.taken_at
            self._usage_at = now
