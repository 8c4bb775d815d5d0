"""Jobs and tasks as plain values, which pass between the store, the API, the workers and their sandboxes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WHOLE = -1
"""The part number of the task that ends a job: the whole run, or the merge of its shards."""
LANES = SMALL, LARGE = "small", "large"
SMALL_WORK = 1e9
"""About a second on one core. Some workers take nothing larger."""


class StoredJob(NamedTuple):
    """A job as the database holds it.

    `labels`, `origin`, `error`, `request` and `result` are JSON text. In a listing, the last two are None.
    """

    id: str
    kind: str
    status: str
    progress: float
    attempts: int
    created_at: float
    started_at: float | None
    finished_at: float | None
    replay_of: str | None
    engine: str | None
    title: str | None
    labels: str | None
    origin: str | None
    error: str | None
    request: str
    result: str | None

    @property
    def ended(self) -> bool:
        return self.finished_at is not None

    @property
    def tags(self) -> dict[str, Any]:
        """The title and the labels, as the fields of a request."""
        return {"title": self.title, "labels": json.loads(self.labels or "{}")}


@dataclass(frozen=True)
class NewJob:
    """A request that has passed its checks, ready to be stored and queued."""

    kind: str
    request: str
    """JSON text that needs nothing else in order to run."""
    work: float
    """A rough count of operations."""
    shards: int
    fingerprint: str | None = None
    """What a second use of the same idempotency key must match."""
    replay_of: str | None = None
    replayed_engine: str | None = None
    title: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    origin: dict[str, Any] | None = None
    """What the request started from: `{"model": name, "version": number}` or `{"job": id}`."""

    @property
    def lane(self) -> str:
        return SMALL if self.work <= SMALL_WORK and self.shards == 1 else LARGE


@dataclass(frozen=True)
class JobFilter:
    """Which jobs to list. A job must meet every condition that is given."""

    status: str | None = None
    kind: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    model: str | None = None
    created_from: float | None = None
    created_until: float | None = None
    """The first moment that is too late."""


class Lease(NamedTuple):
    """A worker's hold on one task. `part` is a shard's number, or `WHOLE`."""

    job_id: str
    part: int
    attempt: int
    losses: int
    """Earlier attempts whose worker died."""

    @property
    def fence(self) -> dict[str, Any]:
        """The bind parameters that name this attempt at this task."""
        return {"job": self.job_id, "this_part": self.part, "this_attempt": self.attempt}


class Task(NamedTuple):
    """A leased task, with what a worker needs to know of its job."""

    lease: Lease
    kind: str
    shards: int
    replayed_engine: str | None
    request: str


class IdleWorker(NamedTuple):
    """A worker that can run a new job at once. The job is stored with its task already leased to it."""

    lease_seconds: float
    start: Callable[[Task], None]
    """To be called with the task once the job is committed. It returns at once."""


class Demand(NamedTuple):
    """An owner has tasks that could start now in a lane, where so many of its tasks are `running` on all workers."""

    owner: str
    lane: str
    running: int
