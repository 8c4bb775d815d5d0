"""Jobs as their owners see them: add, read, list, cancel, delete."""

import json
import math
import secrets
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from operator import eq, ge, lt
from typing import Any

from sqlalchemy import (
    JSON,
    Select,
    Text,
    bindparam,
    case,
    cast,
    exists,
    func,
    insert,
    null,
    or_,
    select,
)

from quincunx.schemas.errors import QuincunxError
from quincunx.store import feed, row_pages, storage
from quincunx.store.ending import SHARE_DONE, end_job
from quincunx.store.records import IdleWorker, JobFilter, NewJob, StoredJob
from quincunx.store.sql.database import Database, Session
from quincunx.store.sql.schema import Now, endings, job_details, job_sizes, job_terms, jobs
from quincunx.store.tasks import add_leased_task, queue_tasks

_EXPIRED_AT_ONCE = 1000
_AFTER_EVERY_ID = "g"  # Ids are hexadecimal.
Announce = Callable[[str, str, int], None]
"""Takes a job's id, its lane and its number of tasks."""


_is_this = jobs.c.id == bindparam("job")
_is_owned = jobs.c.owner == bindparam("owner")
_is_active = or_(jobs.c.status == "queued", jobs.c.status == "running")
_so_far = func.coalesce(SHARE_DONE, job_details.c.final_progress, 0.0)
_progress = case((jobs.c.status == "succeeded", 1.0), else_=_so_far)
_detailed = jobs.outerjoin(job_details)
_by_name = {"progress": _progress, **dict(jobs.c.items()), **dict(job_details.c.items())}
_columns = [_by_name[name] for name in StoredJob._fields]
_summary = [*_columns[:-2], null(), null()]

_GET = select(*_columns).select_from(_detailed).where(_is_this, _is_owned)
_size = func.coalesce(job_sizes.c.document_bytes, 0)
_if_small = [case((_size <= bindparam("most_bytes"), column)) for column in _columns[-2:]]
_GET_IF_SMALL = (
    select(_size, *_columns[:-2], *_if_small)
    .select_from(_detailed.outerjoin(job_sizes, job_sizes.c.job_id == jobs.c.id))
    .where(_is_this, _is_owned)
)
_BY_KEY = (
    select(jobs.c.fingerprint, *_columns)
    .select_from(_detailed)
    .where(_is_owned, jobs.c.idempotency_key == bindparam("key"))
)
_ENDED = (
    select(endings.c.position, *_summary)
    .select_from(_detailed.join(endings, endings.c.job_id == jobs.c.id))
    .where(endings.c.owner == bindparam("owner"), endings.c.position > bindparam("after"))
    .order_by(endings.c.position)
    .limit(bindparam("most"))
)
_ID_RANGE = select(func.min(jobs.c.id), func.max(jobs.c.id)).where(
    _is_owned, jobs.c.created_at >= bindparam("created_from"), jobs.c.created_at < bindparam("created_until")
)
_ACTIVE = select(func.count()).where(_is_owned, _is_active)
_given = ("id", "owner", "idempotency_key", "kind", "request", "shards", "fingerprint", "replay_of", "replayed_engine")
_ADD = (
    insert(jobs)
    .values(status="queued", attempts=0, created_at=Now(), **{name: bindparam(name) for name in _given})
    .returning(jobs.c.created_at)
)
_ADD_STARTED = _ADD.values(status="running", attempts=1, started_at=Now())
_ADD_DETAILS, _ADD_TERMS = insert(job_details), insert(job_terms)
_LOCK_OWNED = select(jobs.c.id).where(_is_this, _is_owned).with_for_update()
_LOCK_EXPIRED = (
    select(jobs.c.id)
    .where(jobs.c.id < bindparam("before"), jobs.c.finished_at < Now() - bindparam("age"))
    .limit(_EXPIRED_AT_ONCE)
    .with_for_update(skip_locked=True)
)


def _listing(owner: str, wanted: JobFilter, first_id: str, before: str) -> Select[Any]:
    """The query for the jobs that pass a filter and have ids in a range, newest first."""
    query = select(*_summary).select_from(_detailed)
    terms = _terms(wanted.labels, wanted.model)
    if terms:  # Walk the first term's index entries, which are in order of id, and never the owner's other jobs.
        job_id = job_terms.c.job_id
        query = query.join(job_terms, job_id == jobs.c.id).where(
            job_terms.c.owner == owner, job_terms.c.term == terms[0]
        )
    else:
        job_id = jobs.c.id
        query = query.where(jobs.c.owner == owner)
    for term in terms[1:]:
        other = job_terms.alias()
        query = query.where(exists().where(other.c.job_id == job_id, other.c.term == term))
    for column, compare, value in (
        (jobs.c.status, eq, wanted.status),
        (jobs.c.kind, eq, wanted.kind),
        (jobs.c.created_at, ge, wanted.created_from),
        (jobs.c.created_at, lt, wanted.created_until),
    ):
        if value is not None:
            query = query.where(compare(column, value))
    return query.where(job_id >= first_id, job_id < before).order_by(job_id.desc())


@cache
def _unfinished(is_postgresql: bool) -> Any:
    """The query behind `JobStore.unfinished`. The ids come as one JSON list, so any number of them fit."""
    listed = bindparam("ids", type_=Text)
    elements = func.json_array_elements_text(cast(listed, JSON)) if is_postgresql else func.json_each(listed)
    ids = elements.table_valued("value")
    return (
        select(*_summary).select_from(_detailed).where(jobs.c.id.in_(select(ids.c.value)), jobs.c.finished_at.is_(None))
    )


def _id_prefix(nanoseconds: int) -> str:
    """How the ids made at a moment begin. They start with the time, so they sort by age and serve as cursors."""
    return f"{max(nanoseconds, 0):016x}"


def _terms(labels: Iterable[tuple[str, str]], model: str | None) -> list[str]:
    """The entries of `job_terms` that stand for these labels and this model. A label's name holds no colon."""
    return [f"label:{name}:{value}" for name, value in labels] + ([f"model:{model}"] if model else [])


def _add_details(session: Session, owner: str, job_id: str, new: NewJob) -> tuple[str | None, str | None]:
    """Store a job's title, labels and origin. Returns the last two as they are stored."""
    labels, origin = (json.dumps(value, separators=(",", ":")) if value else None for value in (new.labels, new.origin))
    if new.title is not None or labels or origin:
        session.run(_ADD_DETAILS, job_id=job_id, title=new.title, labels=labels, origin=origin)
    if terms := _terms(new.labels.items(), (new.origin or {}).get("model")):
        session.connection.execute(_ADD_TERMS, [{"job_id": job_id, "owner": owner, "term": term} for term in terms])
    return labels, origin


def _made_with_key(session: Session, owner: str, key: str, fingerprint: str | None) -> StoredJob | None:
    for stored_fingerprint, *row in session.run(_BY_KEY, owner=owner, key=key):
        if stored_fingerprint != fingerprint:
            raise QuincunxError("idempotency_conflict", "This Idempotency-Key was used for another request.")
        return StoredJob(*row)
    return None


def _delete(session: Session, lock: Select[Any], **values: Any) -> int:
    """Delete the jobs that a query locks, and return their number."""
    if job_ids := [job_id for (job_id,) in session.run(lock, **values)]:
        storage.delete_jobs(session, job_ids)
    return len(job_ids)


class JobStore:
    """Adds, finds and deletes jobs. Workers change them through `TaskQueue`."""

    def __init__(self, database: Database, storage_limit: float = math.inf) -> None:
        self._database, self._storage_limit = database, storage_limit

    def add(
        self, owner: str, new: NewJob, key: str | None, quota: int, announce: Announce, worker: IdleWorker | None = None
    ) -> StoredJob:
        """Commit a job and its tasks, and then `announce` it. `quota` is the owner's limit on unfinished jobs.

        With an idle `worker`, the job is started there instead, as one task. Either way it is returned as queued.
        An idempotency key that was used before gives the job that it made.
        """
        with self._database.write() as session:
            session.lock(f"owner {owner}")
            if key and (earlier := _made_with_key(session, owner, key, new.fingerprint)):
                return earlier
            if session.run(_ACTIVE, owner=owner)[0][0] >= quota:
                detail = f"You have {quota:,} unfinished jobs, which is the limit (max_queued_jobs)."
                raise QuincunxError("queue_full", detail, extra={"limit": "max_queued_jobs"})
            job_id = _id_prefix(time.time_ns()) + secrets.token_hex(8)
            columns = {name: value for name, value in vars(new).items() if name in _given}
            [(now,)] = session.run(
                _ADD_STARTED if worker else _ADD, id=job_id, owner=owner, idempotency_key=key, **columns
            )
            labels, origin = _add_details(session, owner, job_id, new)
            if worker:
                dispatch = partial(
                    worker.start, add_leased_task(session, owner, job_id, new, now, worker.lease_seconds)
                )
            else:
                queue_tasks(session, owner, job_id, new, now)
                dispatch = partial(announce, job_id, new.lane, new.shards)
            storage.add_job(session, owner, job_id, storage.size_of(new.request), self._storage_limit)
        dispatch()
        return StoredJob(
            id=job_id,
            kind=new.kind,
            status="queued",
            progress=0.0,
            attempts=0,
            created_at=now,
            started_at=None,
            finished_at=None,
            replay_of=new.replay_of,
            engine=None,
            title=new.title,
            labels=labels,
            origin=origin,
            error=None,
            request=new.request,
            result=None,
        )

    def made_with_key(self, owner: str, key: str, fingerprint: str | None) -> StoredJob | None:
        """The job that an idempotency key made, if any. Refuses a key that was used for another request."""
        with self._database.read() as session:
            return _made_with_key(session, owner, key, fingerprint)

    def get(self, owner: str, job_id: str) -> StoredJob | None:
        with self._database.read() as session:
            rows = session.run(_GET, job=job_id, owner=owner)
        return StoredJob(*rows[0]) if rows else None

    def get_if_small(self, owner: str, job_id: str, most_bytes: int) -> tuple[StoredJob, int] | None:
        """A job and the size of its documents. If that is over `most_bytes`, its request and result are left out."""
        with self._database.read() as session:
            rows = session.run(_GET_IF_SMALL, job=job_id, owner=owner, most_bytes=most_bytes)
        return (StoredJob(*rows[0][1:]), rows[0][0]) if rows else None

    def page(self, owner: str, most: int, before: str | None, wanted: JobFilter | None = None) -> list[StoredJob]:
        """The newest jobs that are older than the id `before` and pass the filter, without requests and results."""
        wanted, first_id, before = wanted or JobFilter(), "", before or _AFTER_EVERY_ID
        with self._database.read() as session:
            if wanted.created_from is not None or wanted.created_until is not None:
                # Listings go by id, so find the ids that the period spans, and look at no job outside them.
                period = {
                    "created_from": -math.inf if wanted.created_from is None else wanted.created_from,
                    "created_until": math.inf if wanted.created_until is None else wanted.created_until,
                }
                [(first_id, last_id)] = session.run(_ID_RANGE, owner=owner, **period)
                if first_id is None:
                    return []
                before = min(before, last_id + _AFTER_EVERY_ID)
            return [StoredJob(*row) for row in session.run(_listing(owner, wanted, first_id, before).limit(most))]

    def ended(self, owner: str, most: int, after: int) -> list[tuple[int, StoredJob]]:
        """The owner's event feed past a position: each job's position, and the job without request and result."""
        with self._database.read() as session:
            rows = session.run(_ENDED, owner=owner, after=after, most=most)
        return [(position, StoredJob(*row)) for position, *row in rows]

    def feed_length(self, owner: str) -> int:
        with self._database.read() as session:
            return feed.length(session, owner)

    def row_count(self, job_id: str) -> int:
        with self._database.read() as session:
            return row_pages.count(session, job_id)

    def rows(self, job_id: str, row: int) -> list[bytes]:
        """A batch's answers as lines of JSON, from row number `row` to the end of the page that holds it."""
        with self._database.read() as session:
            return row_pages.read(session, job_id, row)

    def unfinished(self, job_ids: list[str]) -> dict[str, StoredJob]:
        """Those of some jobs that exist and have not ended, without their requests."""
        with self._database.read() as session:
            rows = session.run(_unfinished(session.is_postgresql), ids=json.dumps(job_ids))
        return {row.id: StoredJob(*row) for row in rows}

    def cancel(self, job_id: str) -> None:
        """End a job as cancelled. A worker that runs one of the job's tasks finds it gone at its next heartbeat."""
        with self._database.write(frees_space=True) as session:
            end_job(session, job_id, "cancelled")

    def delete(self, owner: str, job_id: str) -> bool:
        with self._database.write(frees_space=True) as session:
            return bool(_delete(session, _LOCK_OWNED, job=job_id, owner=owner))

    def expire(self, age: float) -> int:
        """Delete one batch of the jobs that ended more than `age` seconds ago."""
        old_enough = {"before": _id_prefix(time.time_ns() - int(age * 1e9)), "age": age}
        with self._database.read() as session:  # Most sweeps find none, and must then leave the disk's reserve alone.
            if not session.run(_LOCK_EXPIRED, **old_enough):
                return 0
        with self._database.write(durable=False, frees_space=True) as session:
            return _delete(session, _LOCK_EXPIRED, **old_enough)
