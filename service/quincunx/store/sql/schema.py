"""The database's tables, as the newest migration leaves them.

Times are seconds since the epoch, by the database's clock. Requests, results and errors are JSON text, which is stored
and returned as it is. An `owner` is the name of an API key, or "" on a server without keys.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

metadata = MetaData()


def _job_id() -> Column[str]:
    """The first key column of a table whose rows are deleted with their job."""
    return Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("shards", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("idempotency_key", Text),
    Column("fingerprint", Text),
    Column("replay_of", Text),
    Column("replayed_engine", Text),
    Column("engine", Text),
    # The large columns come last, so that SQLite can list jobs without walking through them.
    Column("error", Text),
    Column("request", Text, nullable=False),
    Column("result", Text),
    Index("jobs_by_owner", "owner", "id"),
    Index("jobs_by_status", "owner", "status", "id"),
    Index("jobs_by_kind", "owner", "kind", "id"),
    Index("jobs_by_key", "owner", "idempotency_key", unique=True),
    Index("jobs_by_time", "owner", "created_at", "id"),
)

# For the jobs that have any of them: the title, the labels, and the model or job that the request started from.
# As columns of `jobs` they would come after its large ones, and slow every listing on SQLite.
job_details = Table(
    "job_details",
    metadata,
    _job_id(),
    Column("title", Text),
    Column("labels", Text),
    Column("origin", Text),
    Column("final_progress", Double),  # the share that was done when the job was cancelled or failed
)

# The index behind a listing's filters: one row for each label of a job, and one for the model that it started from.
job_terms = Table(
    "job_terms",
    metadata,
    _job_id(),
    Column("term", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Index("job_terms_by_term", "owner", "term", "job_id"),
)

# A batch's answers. Each page holds the rows from `start` up to, but not including, `stop`.
row_pages = Table(
    "row_pages",
    metadata,
    _job_id(),
    Column("stop", Integer, primary_key=True, autoincrement=False),
    Column("start", Integer, nullable=False),
    Column("lines", LargeBinary, nullable=False),
)

# One row for each version of a stored model.
models = Table(
    "models",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("created_at", Double, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("title", Text),
    Column("request", Text, nullable=False),
)

# The event feed: how many jobs of each owner have ever ended, and the position of each in that order.
feeds = Table(
    "feeds",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("length", BigInteger, nullable=False),
)
endings = Table(
    "endings",
    metadata,
    _job_id(),
    Column("owner", Text, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("endings_by_position", "owner", "position", unique=True),
)

# The work still to do. A job's tasks go when it ends, so this table stays as small as the backlog.
tasks = Table(
    "tasks",
    metadata,
    _job_id(),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("lane", Text, nullable=False),
    Column("state", Text, nullable=False),  # queued, running, or done (a shard that awaits the merge)
    Column("turn", Double, nullable=False),  # lowest first
    Column("due_at", Double, nullable=False),  # queued: when it may start; running: when its lease ends
    Column("attempt", Integer, nullable=False),
    Column("losses", Integer, nullable=False),
    Column("progress", Double, nullable=False),
    Column("seconds", Double),
    Column("engine", Text),
    Column("output", LargeBinary),
    Column("owner", Text, nullable=False, server_default=""),
    Index("tasks_by_turn", "state", "lane", "owner", "turn"),
)

# The size of each job's request, result and error, and of a batch's rows.
job_sizes = Table(
    "job_sizes",
    metadata,
    _job_id(),
    Column("document_bytes", BigInteger, nullable=False),
    Column("row_bytes", BigInteger, nullable=False),
)

# One row for each owner that has ever stored anything, with the total size of its jobs and models.
accounts = Table(
    "accounts",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("stored_bytes", BigInteger, nullable=False),
)

# The servers and workers that are alive.
processes = Table(
    "processes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("runs_jobs", Boolean, nullable=False),
    Column("alive_until", Double, nullable=False),
)

# Counts for the metrics, which outlive both processes and deleted jobs.
tallies = Table(
    "tallies",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("bucket", Integer, primary_key=True, autoincrement=False),
    Column("stripe", Integer, primary_key=True, autoincrement=False),
    Column("events", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)


class Now(FunctionElement[float]):
    """The database's clock, so that leases hold between machines whose clocks differ."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class ByteLength(FunctionElement[int]):
    """The length of a text in bytes."""

    type = Integer()
    inherit_cache = True


@compiles(ByteLength, "sqlite")
def _sqlite_byte_length(element: ByteLength, compiler: Any, **options: Any) -> str:
    return f"length(CAST({compiler.process(element.clauses, **options)} AS BLOB))"


@compiles(ByteLength, "postgresql")
def _postgresql_byte_length(element: ByteLength, compiler: Any, **options: Any) -> str:
    return f"octet_length({compiler.process(element.clauses, **options)})"
