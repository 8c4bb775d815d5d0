"""Shares a few threads or processes between keys."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from quincunx.api.traffic.allowances import end_turn


class SharedSlots:
    """`size` slots, of which one key may hold at most half. Keys that wait are served in turn.

    A request first queues for its key's half, and only then for a slot. So however many requests a key has waiting,
    only a few of them are ahead of another key's.
    """

    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)
        self._halves: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(max(1, size // 2)))
        self._halves[""] = asyncio.Semaphore(size)  # Without keys there is one caller, who may use them all.

    def is_free_for(self, owner: str) -> bool:
        """Whether `take` would return without waiting."""
        return not (self._halves[owner].locked() or self._slots.locked())

    @asynccontextmanager
    async def take(self, owner: str) -> AsyncIterator[None]:
        end_turn()
        async with self._halves[owner], self._slots:
            yield
