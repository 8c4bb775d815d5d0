"""Ends a job. Success, failure and cancellation all come through here, so each job is counted and fed once."""

import math

from sqlalchemy import bindparam, delete, func, insert, select, update

from quincunx.store import counters, feed, row_pages, storage
from quincunx.store.sql.database import Session
from quincunx.store.sql.schema import Now, job_details, jobs, tasks

SHARE_DONE = select(func.sum(tasks.c.progress)).where(tasks.c.job_id == jobs.c.id).scalar_subquery() / jobs.c.shards
"""For a row of `jobs`: how far its tasks have got, from 0 to 1. NULL once it has ended."""

_is_this = jobs.c.id == bindparam("job")
_ADD_DETAILS = insert(job_details)
_END = (
    update(jobs)
    .where(_is_this, jobs.c.finished_at.is_(None))
    .values(finished_at=Now(), **{name: bindparam(name) for name in ("status", "result", "error", "engine")})
    .returning(jobs.c.owner, jobs.c.kind, jobs.c.finished_at - func.coalesce(jobs.c.started_at, jobs.c.finished_at))
)
_PROGRESS = select(SHARE_DONE).where(_is_this)
_KEEP_PROGRESS = (
    update(job_details)
    .where(job_details.c.job_id == bindparam("job"))
    .values(final_progress=bindparam("share"))
    .returning(job_details.c.job_id)
)
_DROP_TASKS = delete(tasks).where(tasks.c.job_id == bindparam("job"))


def end_job(
    session: Session,
    job_id: str,
    status: str,
    result: str | None = None,
    error: str | None = None,
    engine: str | None = None,
    storage_limit: float = math.inf,
) -> None:
    """Store a job's outcome and delete its tasks. It does nothing to a job that has ended already.

    Raises `storage_full` if a result does not fit. An error always fits.
    """
    for owner, kind, seconds in session.run(_END, job=job_id, status=status, result=result, error=error, engine=engine):
        if status != "succeeded":
            _keep_progress(session, job_id)
        session.run(_DROP_TASKS, job=job_id)
        dropped = 0 if status == "succeeded" else row_pages.drop(session, job_id)
        feed.append(session, owner, job_id)
        counters.add(session, kind, status, seconds)
        size = storage.size_of(result, error)
        storage.grow_job(session, owner, job_id, size, -dropped, storage_limit if result else None)
        session.announce_end(job_id)


def _keep_progress(session: Session, job_id: str) -> None:
    """Note how far a job got, before its tasks, which hold that, are deleted."""
    [(share,)] = session.run(_PROGRESS, job=job_id)
    if share and not session.run(_KEEP_PROGRESS, job=job_id, share=share):
        session.run(_ADD_DETAILS, job_id=job_id, final_progress=share)
