"""Checks what a caller sent, and makes of it a job to queue, a model to store or a dry run.

These functions run in a sandbox, which cannot reach the database. So when a request has `from`, they first return
`BaseNeeded`, and the API calls them again with the stored request in `Submission.base`.
"""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from quincunx.analysis.job_kind import content_hash
from quincunx.analysis.kinds import KINDS
from quincunx.analysis.simulation.validation import validate
from quincunx.jobs.composition import Composed, compose, origin_of
from quincunx.jobs.documents import decode, screen
from quincunx.jobs.forms import Body
from quincunx.jobs.readers import reader_of
from quincunx.jobs.schema import Origin
from quincunx.jobs.tables.parts import TableParts
from quincunx.schemas.correlation import CorrelateRequest
from quincunx.schemas.errors import RequestError, pointer
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest
from quincunx.store.models import NewModel
from quincunx.store.records import NewJob


class Base(NamedTuple):
    """The stored request that a `from` names."""

    origin: dict[str, Any]
    """As the job will show it, with the model's version filled in."""
    request: str
    """JSON text."""
    tags: dict[str, Any]
    """A job's title and labels. A model's are in its request."""


class BaseNeeded(NamedTuple):
    """Asks the API for the stored request that a `from` names."""

    origin: Origin
    fingerprint: str | None


@dataclass(frozen=True)
class Submission:
    """A request as it reached the API."""

    kind: str
    body: Body
    tags: dict[str, Any] = field(default_factory=dict)
    """The title and the labels in the query."""
    is_keyed: bool = False
    """Whether it has an idempotency key."""
    is_replay: bool = False
    """If so, the body is a stored request: JSON that passed the limits on size when it first came."""
    base: Base | None = None


def admit(submission: Submission, limits: Limits) -> NewJob | BaseNeeded:
    """Check a request of any kind, and give the job to queue."""
    kind, sent = KINDS[submission.kind], _read(submission, limits)
    if isinstance(composed := _compose(submission, sent, limits), BaseNeeded):
        return composed
    accepted = composed.checked(kind.request, kind.check, limits)
    if isinstance(accepted.request, CorrelateRequest):  # Here the order of keys can be that of the matrix's rows.
        sent["variables"] = accepted.request.variables
    return NewJob(
        kind.name,
        accepted.request.model_dump_json(),
        accepted.work,
        accepted.shards,
        _fingerprint(submission, sent),
        title=composed.tags.title,
        labels=composed.tags.labels,
        origin=submission.base.origin if submission.base else None,
    )


def admit_model(submission: Submission, limits: Limits) -> NewModel | BaseNeeded:
    """Check a simulation request, and give the model to store.

    A model keeps no defaults, so that each job made from it draws its own seed unless the model gives one.
    """
    if isinstance(composed := _compose(submission, _read(submission, limits), limits), BaseNeeded):
        return composed
    composed.checked(SimulationRequest, KINDS["simulation"].check, limits)
    document = composed.tags.model_dump(exclude_defaults=True) | composed.document
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    return NewModel(text, composed.tags.title, content_hash(document))


def dry_run(submission: Submission, limits: Limits) -> str | BaseNeeded:
    """Check a simulation request, and say as JSON what it would do."""
    if isinstance(composed := _compose(submission, _read(submission, limits), limits), BaseNeeded):
        return composed
    return composed.checked(SimulationRequest, validate, limits).model_dump_json()


def _read(submission: Submission, limits: Limits) -> Any:
    """The document that the caller sent, with the title and the labels of the query put in."""
    if submission.is_replay:
        sent = decode(submission.body.content, limits)
    else:
        sent = reader_of(submission.kind).read(submission.body, limits)
    screen(submission.tags, limits)
    for name, value in submission.tags.items() if isinstance(sent, dict) else ():
        if sent.setdefault(name, value) != value:
            detail = f"'{name}' has one value in the body and another in the query."
            raise RequestError.at(pointer(name), detail)
    return sent


def _compose(submission: Submission, sent: Any, limits: Limits) -> Composed | BaseNeeded:
    """The whole request, with its tables read in. If it has a `from` that is not yet fetched, what to fetch."""
    if submission.base is None and (origin := origin_of(KINDS[submission.kind].request, sent)):
        return BaseNeeded(origin, _fingerprint(submission, sent))
    base = json.loads(submission.base.request) | submission.base.tags if submission.base else None
    if tables := _table_parts(submission):
        sent = tables.read_into(sent, limits, base)
    return compose(KINDS[submission.kind].request, sent, limits, base)


def _table_parts(submission: Submission) -> TableParts | None:
    reader = reader_of(submission.kind)
    return TableParts(submission.body, reader.parts) if reader.takes_tables else None


def _fingerprint(submission: Submission, sent: Any) -> str | None:
    """A hash of what was sent. The whole request would not do: its seed may be drawn, and its model may change."""
    if not submission.is_keyed:
        return None
    tables = _table_parts(submission)
    return content_hash([submission.kind, sent, *(tables.hashes() if tables else ())])
