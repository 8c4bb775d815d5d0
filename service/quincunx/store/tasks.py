"""The queue of tasks, as workers see it: claim, renew, finish, give back.

A task is a whole job, one shard of it, or the merge of its shards. A worker holds a task under a lease, which it renews
while it works. Each claim raises the task's attempt number, and every later write must name that number ("fencing"), so
a worker that has lost its lease changes nothing.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Double, Integer, bindparam, case, exists, func, insert, select, tuple_, update

from quincunx.store import counters, row_pages, storage
from quincunx.store.ending import end_job
from quincunx.store.records import LANES, LARGE, WHOLE, Demand, Lease, NewJob, Task
from quincunx.store.sql.database import Database, Session
from quincunx.store.sql.schema import Now, accounts, jobs, tasks

_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 0.25, 60.0
_SECONDS_PER_OPERATION = 1e-9


_of_job = tasks.c.job_id == bindparam("job")
_is_part = _of_job & (tasks.c.part == bindparam("this_part"))
_is_held = _is_part & (tasks.c.attempt == bindparam("this_attempt")) & (tasks.c.state == "running")
_is_ready = (tasks.c.state == "queued") & (tasks.c.due_at <= Now())
_is_lapsed = (tasks.c.state == "running") & (tasks.c.due_at < Now())
_later = Now() + bindparam("delay", type_=Double)
_lease = [tasks.c[name] for name in Lease._fields]
_next = (
    select(tasks.c.job_id, tasks.c.part)
    .where(_is_ready, tasks.c.lane == bindparam("in_lane"), tasks.c.owner == bindparam("of_owner"))
    .order_by(tasks.c.turn)
    .limit(1)
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_attempt = bindparam("this_attempt", type_=Integer)

_ADD = insert(tasks).values(
    {name: bindparam(name) for name in ("job_id", "owner", "part", "lane", "turn")}
    | {"state": "queued", "due_at": 0.0, "attempt": 0, "losses": 0, "progress": 0.0}
)
_ADD_LEASED = _ADD.values(state="running", attempt=1, due_at=_later)
_CLAIM = (
    update(tasks)
    .where(tuple_(tasks.c.job_id, tasks.c.part) == _next.scalar_subquery())
    .values(state="running", attempt=tasks.c.attempt + 1, due_at=_later)
    .returning(*_lease)
)
_START = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), jobs.c.finished_at.is_(None))
    .values(
        status="running",
        started_at=func.coalesce(jobs.c.started_at, Now()),
        attempts=case((jobs.c.attempts < _attempt, _attempt), else_=jobs.c.attempts),
    )
    .returning(*(jobs.c[name] for name in Task._fields[1:]))
)
_unless_locked = (
    select(jobs.c.id).where(jobs.c.id == bindparam("job")).with_for_update(key_share=True, skip_locked=True)
)
_START_UNLESS_LOCKED = _START.where(jobs.c.id == _unless_locked.correlate(None).scalar_subquery())
_RENEW = (
    update(tasks)
    .where(_is_held)
    .values(due_at=_later, progress=func.coalesce(bindparam("share", type_=Double), tasks.c.progress))
    .returning(tasks.c.part)
)
_LOCK_JOB = select(jobs.c.kind, jobs.c.owner).where(jobs.c.id == bindparam("job")).with_for_update()
_HOLD = select(_is_lapsed).where(_is_held).with_for_update()
_REQUEUE = update(tasks).where(_is_part).values(state="queued", due_at=_later, losses=bindparam("losses"), progress=0.0)
_MOVE_TO_LARGE = update(tasks).where(_is_held).values(lane=LARGE)
_SAVE = (
    update(tasks)
    .where(_is_part)
    .values(state="done", progress=1.0, **{name: bindparam(name) for name in ("seconds", "engine", "output")})
)
_STATES = select(tasks.c.state).where(_of_job).distinct()
_SPENT = select(func.coalesce(func.sum(tasks.c.seconds), 0.0)).where(_of_job)
_ENGINES = select(tasks.c.engine).where(_of_job, tasks.c.state == "done").distinct()
_OUTPUT = select(tasks.c.output).where(_is_part)
_LAPSED = select(*_lease).where(_is_lapsed)
_other = tasks.alias()
_UNMERGED = (
    select(tasks.c.job_id)
    .where(tasks.c.state == "done", tasks.c.part == 0)
    .where(~exists().where(_other.c.job_id == tasks.c.job_id, _other.c.state != "done"))
)
_DEPTHS = select(tasks.c.state, tasks.c.lane, func.count()).group_by(tasks.c.state, tasks.c.lane)


def _running_if_any_ready(lane: str) -> Any:
    """For a row of `accounts`: the owner's running tasks in a lane, or NULL if none of its tasks there is ready."""
    is_theirs = (tasks.c.lane == lane) & (tasks.c.owner == accounts.c.owner)
    running = select(func.count()).where(is_theirs, tasks.c.state == "running").scalar_subquery()
    # In the index's order, so that the database looks at one entry however long the backlog is.
    first = select(tasks.c.turn).where(is_theirs, _is_ready).order_by(tasks.c.turn).limit(1).scalar_subquery()
    return case((first.is_not(None), running))


_DEMAND = select(accounts.c.owner, *map(_running_if_any_ready, LANES))


def queue_tasks(session: Session, owner: str, job_id: str, new: NewJob, now: float) -> None:
    """Queue a new job, as one task or as one for each shard.

    A task's turn is when it would end if its job had a core to itself. So short jobs pass long ones, and none starves.
    """
    seconds_each = new.work * _SECONDS_PER_OPERATION / new.shards
    rows = [
        {"owner": owner, "job_id": job_id, "part": part, "lane": new.lane, "turn": now + count * seconds_each}
        for count, part in enumerate(range(new.shards) if new.shards > 1 else [WHOLE], 1)
    ]
    session.connection.execute(_ADD, rows)


def add_leased_task(session: Session, owner: str, job_id: str, new: NewJob, now: float, lease_seconds: float) -> Task:
    """Add a new job's only task as if it had been queued and claimed."""
    turn = now + new.work * _SECONDS_PER_OPERATION
    session.run(_ADD_LEASED, owner=owner, job_id=job_id, part=WHOLE, lane=new.lane, turn=turn, delay=lease_seconds)
    return Task(Lease(job_id, WHOLE, attempt=1, losses=0), new.kind, 1, new.replayed_engine, new.request)


class TaskQueue:
    """All that workers read and write. Methods that take a lease do nothing once it has passed to someone else."""

    def __init__(self, database: Database, lease_seconds: float, storage_limit: float = math.inf) -> None:
        self._database, self.lease_seconds, self._storage_limit = database, lease_seconds, storage_limit

    def demand(self) -> list[Demand]:
        """Who is waiting, and in which lanes. While the disk is full nothing may start, since no result would fit."""
        with self._database.read() as session:
            rows = session.run(_DEMAND) if session.has_room(0) else []
        return [
            Demand(owner, lane, running)
            for owner, *counts in rows
            for lane, running in zip(LANES, counts, strict=True)
            if running is not None
        ]

    def claim(self, owner: str, lane: str) -> Task | None:
        """Lease the first of an owner's ready tasks in a lane."""
        while True:
            with self._database.write(durable=False) as session:
                if not (rows := session.run(_CLAIM, of_owner=owner, in_lane=lane, delay=self.lease_seconds)):
                    return None
                lease = Lease(*rows[0])
                for job in session.run(_START_UNLESS_LOCKED, **lease.fence):
                    return Task(lease, *job)
            # Another transaction has locked the job. Waiting for it while holding the task's lock could deadlock.
            with self._database.write(durable=False) as session:
                for job in session.run(_START, **lease.fence):
                    return Task(lease, *job)

    def renew(self, lease: Lease, share: float | None) -> bool:
        """Extend a lease and record any `share` done. False if the task was cancelled, deleted or given away."""
        with self._database.write(durable=False) as session:
            return bool(session.run(_RENEW, delay=self.lease_seconds, share=share, **lease.fence))

    def end(self, lease: Lease, status: str, **documents: str) -> bool:
        """End the whole job. Raises `storage_full` if its result does not fit."""
        with self._database.write() as session:
            if held := _hold(session, lease):
                end_job(session, lease.job_id, status, storage_limit=self._storage_limit, **documents)
            return bool(held)

    def save_shard(self, lease: Lease, output: bytes, engine: str, seconds: float) -> bool:
        """Keep a shard's output. True if it was the last one, and the merge is now queued."""
        with self._database.write() as session:
            if not (held := _hold(session, lease)):
                return False
            # The output goes when the job ends, so it does not count against its owner.
            storage.require_disk(session, len(output))
            session.run(_SAVE, output=output, engine=engine, seconds=seconds, **lease.fence)
            return _queue_merge_if_due(session, held.owner, lease.job_id)

    def save_page(self, lease: Lease, start: int, lines: bytes) -> bool:
        """Keep a page of a batch's rows. Raises `storage_full` if it does not fit."""
        # Durable, because the task may outlive a crash of the database, and would then succeed with a page missing.
        with self._database.write() as session:
            if held := _hold(session, lease):
                growth = row_pages.add(session, lease.job_id, start, lines)
                storage.grow_job(session, held.owner, lease.job_id, rows=growth, limit=self._storage_limit)
            return bool(held)

    def move_to_large_lane(self, lease: Lease) -> None:
        """The task has proved larger than its estimate. It stays in that lane if it has to start again."""
        with self._database.write(durable=False) as session:
            session.run(_MOVE_TO_LARGE, **lease.fence)

    def release(self, lease: Lease) -> None:
        """Give a task back unharmed, for another worker to start at once."""
        with self._database.write() as session:
            if _hold(session, lease):
                session.run(_REQUEUE, delay=0.0, losses=lease.losses, **lease.fence)

    def lose(self, lease: Lease, error: str | None, only_if_lapsed: bool) -> bool:
        """The task's worker died. Queue it again after a back-off or, given an `error`, fail its job."""
        with self._database.write() as session:
            held = _hold(session, lease)
            if not held or (only_if_lapsed and not held.lapsed):
                return False
            if error:
                end_job(session, lease.job_id, "failed", error=error)
            else:
                delay = min(_FIRST_BACK_OFF_SECONDS * (2**lease.losses - 1), _LONGEST_BACK_OFF_SECONDS)
                session.run(_REQUEUE, delay=delay, losses=lease.losses + 1, **lease.fence)
                counters.add(session, held.kind, counters.RETRIED)
            return True

    def lapsed(self) -> list[Lease]:
        """The leases that their workers have not renewed in time."""
        return [Lease(*row) for row in self._read(_LAPSED)]

    def queue_missing_merges(self) -> list[str]:
        """Queue the merge of each job that has all its shards done and yet has none. Returns those jobs' ids."""
        repaired = []
        for (job_id,) in self._read(_UNMERGED):
            with self._database.write() as session:
                for _, owner in session.run(_LOCK_JOB, job=job_id):
                    if _queue_merge_if_due(session, owner, job_id):
                        repaired.append(job_id)
        return repaired

    def depths(self) -> dict[tuple[str, str], int]:
        """Tasks by state and lane."""
        return {(state, lane): count for state, lane, count in self._read(_DEPTHS)}

    def seconds_spent(self, job_id: str) -> float:
        """The time that a job's finished shards took."""
        return self._read(_SPENT, job=job_id)[0][0]

    def shard_engines(self, job_id: str) -> list[str]:
        """The distinct engine versions on which a job's shards ran."""
        return [engine for (engine,) in self._read(_ENGINES, job=job_id)]

    def shard_outputs(self, job_id: str, shards: int) -> Iterator[bytes | None]:
        """Each shard's output in order, read one at a time to keep memory flat. None once the job has gone."""
        for part in range(shards):
            rows = self._read(_OUTPUT, job=job_id, this_part=part)
            yield rows[0][0] if rows else None

    def _read(self, statement: Any, **values: Any) -> list[Any]:
        with self._database.read() as session:
            return session.run(statement, **values)


class _Held(NamedTuple):
    """What `_hold` learns: the job's kind and owner, and whether the lease has run out."""

    kind: str
    owner: str
    lapsed: bool


def _hold(session: Session, lease: Lease) -> _Held | None:
    """Lock the job and the task, unless the lease has passed to someone else."""
    job = session.run(_LOCK_JOB, job=lease.job_id)
    task = session.run(_HOLD, **lease.fence)
    return _Held(job[0].kind, job[0].owner, task[0][0]) if job and task else None


def _queue_merge_if_due(session: Session, owner: str, job_id: str) -> bool:
    """Queue the merge of a locked job if all its shards are done. It goes first, since it frees their outputs."""
    if is_due := session.run(_STATES, job=job_id) == [("done",)]:
        session.run(_ADD, owner=owner, job_id=job_id, part=WHOLE, lane=LARGE, turn=0.0)
    return is_due
