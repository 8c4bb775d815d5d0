"""Hands all that one owner has stored to another: usually, what was made before keys were set, to a key."""

from typing import NamedTuple

from sqlalchemy import exists, func, select, update

from quincunx.store import feed, storage
from quincunx.store.sql.database import Database, Session
from quincunx.store.sql.schema import ByteLength, job_sizes, job_terms, jobs, models, tasks


class Adopted(NamedTuple):
    jobs: int
    models: int
    clashing_models: list[str]
    """The names of models that stayed where they were, because the new owner has its own of that name."""


def count_jobs(database: Database, owner: str) -> int:
    with database.read() as session:
        return session.run(select(func.count()).where(jobs.c.owner == owner))[0][0]


def adopt(database: Database, old: str, new: str) -> Adopted:
    """Move jobs and models in one transaction, even while servers and workers run. No quota stops it."""
    with database.write() as session:
        for owner in sorted((old, new)):
            session.lock(f"owner {owner}")
        job_count, job_bytes = _move_jobs(session, old, new)
        names, model_bytes = _move_models(session, old, new)
        for owner, sign in sorted([(old, -1), (new, 1)]):
            storage.charge(session, owner, sign * (job_bytes + model_bytes))
        clashing = session.run(select(models.c.name).where(models.c.owner == old).distinct().order_by(models.c.name))
    return Adopted(job_count, len(names), [name for (name,) in clashing])


def _move_jobs(session: Session, old: str, new: str) -> tuple[int, int]:
    """Returns their number and their size."""
    count = len(session.run(select(jobs.c.id).where(jobs.c.owner == old).with_for_update()))
    sizes = func.coalesce(func.sum(job_sizes.c.document_bytes + job_sizes.c.row_bytes), 0)
    [(size,)] = session.run(select(sizes).join_from(jobs, job_sizes).where(jobs.c.owner == old))
    # An idempotency key that both have used goes on naming the new owner's own job.
    theirs = jobs.alias()
    is_taken = exists().where(theirs.c.owner == new, theirs.c.idempotency_key == jobs.c.idempotency_key)
    session.run(update(jobs).where(jobs.c.owner == old, is_taken).values(idempotency_key=None))
    for table in (jobs, tasks, job_terms):
        session.run(update(table).where(table.c.owner == old).values(owner=new))
    feed.hand_over(session, old, new)
    return count, int(size)


def _move_models(session: Session, old: str, new: str) -> tuple[set[str], int]:
    """Returns the names of those moved, and their size."""
    taken = [name for (name,) in session.run(select(models.c.name).where(models.c.owner == new).distinct())]
    move = update(models).where(models.c.owner == old, models.c.name.not_in(taken)).values(owner=new)
    moved = session.run(move.returning(models.c.name, ByteLength(models.c.request)))
    return {name for name, _ in moved}, sum(size for _, size in moved)
