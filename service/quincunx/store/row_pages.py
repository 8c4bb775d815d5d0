"""A batch's answers, kept apart from its result in pages, so that no process has to hold them all.

A page is some neighbouring rows, each as one line of JSON.
"""

from sqlalchemy import bindparam, delete, func, insert, select

from quincunx.store.sql.database import Session
from quincunx.store.sql.schema import row_pages

_of_job = row_pages.c.job_id == bindparam("job")
_ADD = insert(row_pages)
_DROP = delete(row_pages).where(_of_job).returning(func.length(row_pages.c.lines))
_COUNT = select(func.coalesce(func.max(row_pages.c.stop), 0)).where(_of_job)
_HOLDING = (
    select(row_pages.c.start, row_pages.c.lines)
    .where(_of_job, row_pages.c.stop > bindparam("row"))
    .order_by(row_pages.c.stop)
    .limit(1)
)


def add(session: Session, job_id: str, start: int, lines: bytes) -> int:
    """Store the page that begins at row `start`, and return the bytes by which the job has grown.

    The first page replaces all that an earlier attempt left.
    """
    dropped = drop(session, job_id) if start == 0 else 0
    session.run(_ADD, job_id=job_id, start=start, stop=start + lines.count(b"\n"), lines=lines)
    return len(lines) - dropped


def drop(session: Session, job_id: str) -> int:
    """Delete a job's pages, and return their size."""
    return sum(size for (size,) in session.run(_DROP, job=job_id))


def count(session: Session, job_id: str) -> int:
    return session.run(_COUNT, job=job_id)[0][0]


def read(session: Session, job_id: str, row: int) -> list[bytes]:
    """The lines from row number `row` (counted from 0) to the end of its page. Empty past the last row."""
    pages = session.run(_HOLDING, job=job_id, row=row)
    return pages[0].lines.splitlines()[row - pages[0].start :] if pages else []
