"""How the API tells workers that there is work."""

from contextlib import AbstractContextManager
from typing import Protocol

from quincunx.store.records import IdleWorker


class Dispatcher(Protocol):
    """Wakes workers: the server's own, or Celery's. That only saves time, since the queue itself is in the database.

    No method raises, and only `health` may wait for the network.
    """

    splits_jobs: bool
    """Whether large jobs run as shards."""

    def reserve(self, owner: str, lane: str) -> AbstractContextManager[IdleWorker | None]:
        """A worker in this process that has nothing to do, kept for a job that is about to be stored."""

    def announce(self, job_id: str, lane: str, tasks: int) -> None:
        """So many tasks of a job were just committed."""

    def health(self) -> dict[str, bool]:
        """For each thing that starting a job promptly depends on, whether it is ready."""
