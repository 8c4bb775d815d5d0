"""Each owner's event feed: their jobs, numbered 1, 2, 3... in the order in which they ended.

A reader remembers the last position that it saw, so positions must become visible in order. A sequence or a clock
would not ensure that, since a transaction can take a number and commit after one with a higher number. So the
position comes from the owner's row in `feeds`, which stays locked until the job's end is committed.
"""

from typing import Any

from sqlalchemy import bindparam, insert, select, update

from quincunx.store.sql.database import Session, upserts
from quincunx.store.sql.schema import endings, feeds


def _lengthen(dialect_insert: Any) -> Any:
    first = dialect_insert(feeds).values(owner=bindparam("owner"), length=bindparam("count"))
    later = first.on_conflict_do_update(
        index_elements=[feeds.c.owner], set_={"length": feeds.c.length + bindparam("count")}
    )
    return later.returning(feeds.c.length)


_LENGTHEN = upserts(_lengthen)
_ADD = insert(endings)
_LENGTH = select(feeds.c.length).where(feeds.c.owner == bindparam("owner"))


def append(session: Session, owner: str, job_id: str) -> None:
    """Give a job the next position in its owner's feed. Call it in the transaction that ends the job."""
    [(position,)] = session.run(_LENGTHEN[session.is_postgresql], owner=owner, count=1)
    session.run(_ADD, job_id=job_id, owner=owner, position=position)


def hand_over(session: Session, old: str, new: str) -> None:
    """Move one owner's endings, in their order, to the end of another's feed."""
    count = length(session, old)
    [(total,)] = session.run(_LENGTHEN[session.is_postgresql], owner=new, count=count)
    session.run(
        update(endings).where(endings.c.owner == old).values(owner=new, position=endings.c.position + (total - count))
    )


def length(session: Session, owner: str) -> int:
    """The last position given out. Deleting jobs does not lower it."""
    rows = session.run(_LENGTH, owner=owner)
    return rows[0].length if rows else 0
