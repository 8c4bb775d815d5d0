"""Which servers and workers are alive. Each keeps a row in `processes`, and renews it as it would a lease."""

import secrets

from sqlalchemy import Double, bindparam, delete, func, select

from quincunx.store.sql.database import Database, upserts
from quincunx.store.sql.schema import Now, processes

_until = Now() + bindparam("seconds", type_=Double)
_RENEW = upserts(
    lambda insert: (
        insert(processes)
        .values(id=bindparam("id"), runs_jobs=bindparam("runs_jobs"), alive_until=_until)
        .on_conflict_do_update(
            index_elements=[processes.c.id], set_={"runs_jobs": bindparam("runs_jobs"), "alive_until": _until}
        )
    )
)
_lapsed = select(processes.c.id).where(processes.c.alive_until < Now()).with_for_update(skip_locked=True)
_FORGET_LAPSED = delete(processes).where(processes.c.id.in_(_lapsed.correlate(None)))
_WORKERS = select(func.count()).where(processes.c.runs_jobs, processes.c.alive_until >= Now())


class Liveness:
    """One process's row. The process counts as alive for `seconds` after each renewal."""

    def __init__(self, database: Database, runs_jobs: bool, seconds: float) -> None:
        self._database, self._seconds = database, seconds
        self._row = {"id": secrets.token_hex(8), "runs_jobs": runs_jobs}

    def renew(self) -> None:
        """Say that this process is alive. It is a real write, so it also proves that the database takes writes."""
        with self._database.write(durable=False) as session:
            session.run(_RENEW[session.is_postgresql], seconds=self._seconds, **self._row)
            session.run(_FORGET_LAPSED)

    def end(self) -> None:
        self._seconds = -1
        self.renew()


def count_workers(database: Database) -> int:
    """The live processes that run jobs."""
    with database.read() as session:
        return session.run(_WORKERS)[0][0]
