"""Counts of ended jobs and of retries, kept in SQL so that any API process reports those of every worker."""

import secrets
from bisect import bisect_left
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, bindparam, func, select

from quincunx.store.sql.database import Session, upserts
from quincunx.store.sql.schema import tallies

BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0)
"""The upper bounds of the histogram of running times, in seconds. One more bucket holds the rest."""
RETRIED = "retried"
_STRIPES = 16
"""Each count is spread over this many rows, so that workers which finish together rarely wait for the same one."""


class OutcomeCount(NamedTuple):
    """How often jobs of one kind had one outcome (a final status, or `RETRIED`) within one bucket of running time."""

    kind: str
    outcome: str
    bucket: int
    events: int
    seconds: float


def _add_to_row(insert: Any) -> Any:
    first = insert(tallies).values({column.name: bindparam(column.name) for column in tallies.c})
    sums = {name: tallies.c[name] + first.excluded[name] for name in ("events", "seconds")}
    return first.on_conflict_do_update(index_elements=list(tallies.primary_key), set_=sums)


_ADD = upserts(_add_to_row)
_GROUP = (tallies.c.kind, tallies.c.outcome, tallies.c.bucket)
_TOTALS = select(*_GROUP, func.sum(tallies.c.events).cast(BigInteger), func.sum(tallies.c.seconds)).group_by(*_GROUP)


def add(session: Session, kind: str, outcome: str, seconds: float = 0.0) -> None:
    """Count one outcome."""
    place = {"bucket": bisect_left(BUCKETS, seconds), "stripe": secrets.randbelow(_STRIPES)}
    session.run(_ADD[session.is_postgresql], kind=kind, outcome=outcome, events=1, seconds=seconds, **place)


def totals(session: Session) -> list[OutcomeCount]:
    return [OutcomeCount(*row) for row in session.run(_TOTALS)]
