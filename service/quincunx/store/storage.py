"""Counts the bytes that each owner stores, and holds them to `max_storage_bytes`.

What counts is the text of requests, results, errors and stored models, and the rows of batches. Each owner's total is
kept up to date in `accounts`, because adding up 100,000 jobs would slow every submission.
"""

import math
from collections import Counter

from sqlalchemy import bindparam, delete, insert, select, update

from quincunx.schemas.errors import QuincunxError
from quincunx.store.sql.database import Database, Session, upserts
from quincunx.store.sql.schema import accounts, job_sizes, jobs

_CHARGE = upserts(
    lambda insert: (
        insert(accounts)
        .values(owner=bindparam("owner"), stored_bytes=bindparam("size"))
        .on_conflict_do_update(
            index_elements=[accounts.c.owner], set_={"stored_bytes": accounts.c.stored_bytes + bindparam("size")}
        )
        .returning(accounts.c.stored_bytes)
    )
)
_ADD_JOB = insert(job_sizes)
_GROW_JOB = (
    update(job_sizes)
    .where(job_sizes.c.job_id == bindparam("job"))
    .values(
        document_bytes=job_sizes.c.document_bytes + bindparam("documents"),
        row_bytes=job_sizes.c.row_bytes + bindparam("rows"),
    )
    .returning(job_sizes.c.job_id)
)
_is_listed = jobs.c.id.in_(bindparam("ids", expanding=True))
_SIZES = (
    select(jobs.c.owner, job_sizes.c.document_bytes + job_sizes.c.row_bytes)
    .join_from(jobs, job_sizes)
    .where(_is_listed)
)
_DELETE_JOBS = delete(jobs).where(_is_listed)


class DiskFull(QuincunxError):
    """The disk has no room. Unlike an owner's limit, that may change without the owner deleting anything."""


def size_of(*texts: str | None) -> int:
    """The length of some texts in UTF-8."""
    return sum(len(text) if text.isascii() else len(text.encode()) for text in texts if text)


def charge(session: Session, owner: str, size: int, limit: float | None = None) -> None:
    """Add `size` bytes, which may be negative, to an owner's total.

    With a `limit`, which may be infinite, it raises `storage_full` if the total would pass it or the disk is nearly
    full, and so undoes the transaction. With none it never refuses, so that a job can always fail or be deleted.
    """
    [(total,)] = session.run(_CHARGE[session.is_postgresql], owner=owner, size=size)
    if limit is not None:
        if total > limit:
            detail = (
                f"Storing {size:,} more bytes would take your jobs and models past the limit of {limit:,} bytes"
                " (max_storage_bytes). Delete some of them."
            )
            raise QuincunxError("storage_full", detail, extra={"limit": "max_storage_bytes"})
        require_disk(session, size)


def require_disk(session: Session, size: int) -> None:
    if not session.has_room(size):
        raise DiskFull("storage_full", "The database's disk is full. Delete some jobs, or tell the operator.")


def add_job(session: Session, owner: str, job_id: str, size: int, limit: float = math.inf) -> None:
    """Charge for a new job's request."""
    session.run(_ADD_JOB, job_id=job_id, document_bytes=size, row_bytes=0)
    charge(session, owner, size, limit)


def grow_job(
    session: Session, owner: str, job_id: str, documents: int = 0, rows: int = 0, limit: float | None = None
) -> None:
    """Charge for bytes added to a job: to its result or error (`documents`), or to a batch's `rows`."""
    if (documents or rows) and session.run(_GROW_JOB, job=job_id, documents=documents, rows=rows):
        charge(session, owner, documents + rows, limit)


def delete_jobs(session: Session, job_ids: list[str]) -> None:
    """Delete jobs that the transaction has locked, and give their space back to their owners."""
    freed: Counter[str] = Counter()
    for owner, size in session.run(_SIZES, ids=job_ids):
        freed[owner] += size
    session.run(_DELETE_JOBS, ids=job_ids)
    for owner, size in sorted(freed.items()):
        charge(session, owner, -size)


def total(database: Database) -> int:
    """The bytes that all owners store."""
    with database.read() as session:
        return sum(size for (size,) in session.run(select(accounts.c.stored_bytes)))
