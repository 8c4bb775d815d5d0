"""Describes a kind of job to the service, and stamps each result with its digest and the versions that gave it."""

import hashlib
import json
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, Generic, TypeVar

from quincunx.engine.context import Context
from quincunx.schemas.base import Estimate, Record, Request, Result
from quincunx.schemas.limits import Limits
from quincunx.schemas.results import Answer, Input, Scenario, Summary, VectorAnswer, VectorSummary

Q = TypeVar("Q", bound=Request)

_WRITTEN_WHOLE: dict[type, tuple[str, ...]] = {
    Answer: ("exact", "exact_reason"),
    Summary: ("density",),
    Input: (),
    Estimate: (),
}
"""The parts of a result whose JSON does not depend on the order of the request's keys, each with its fields that are
searched for under a time limit. A slower machine may lack those, so the digest leaves them out."""


@dataclass(frozen=True)
class Accepted(Generic[Q]):
    """A request that passed its checks, with every default filled in."""

    request: Q
    work: float
    """A rough count of operations. One takes about a nanosecond on one core."""
    shards: int = 1
    """How many independent parts the job can run as."""


@dataclass(frozen=True)
class Sharding(Generic[Q]):
    """Runs a job in parts. `merge` takes the parts in order and gives exactly what one process would."""

    run: Callable[[Q, int, Context], bytes]
    merge: Callable[[Q, Iterable[bytes], Context], Result]


@dataclass(frozen=True)
class JobKind(Generic[Q]):
    """One kind of job, such as a simulation or a fit: its endpoint, its schemas, and how to check and run it.

    `check` raises `RequestError`. `compute` raises `RequestError` or `RunError`.
    """

    name: str
    path: str
    """Its endpoint, under `/v1/`."""
    summary: str
    request: type[Q]
    result: type[Result]
    check: Callable[[Q, Limits], Accepted[Q]]
    compute: Callable[[Q, Context], Result]
    examples: dict[str, dict[str, Any]]
    """Small requests that run as they are, by title."""
    sharding: Sharding[Q] | None = None

    def run(self, request: Q, context: Context) -> Result:
        return _stamped(self.compute(request, context))

    def merge(self, request: Q, shards: Iterable[bytes], context: Context) -> Result:
        assert self.sharding
        return _stamped(self.sharding.merge(request, shards, context))


@cache
def engine_versions() -> dict[str, str]:
    """The versions of the packages on which a result's last bits depend."""
    return {name: version(name) for name in ("quincunx", "numpy", "scipy", "numba")}


def content_hash(document: Any) -> str:
    """A hash of a JSON document, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(_packed(document), sort_keys=True).encode()).hexdigest()


def _packed(value: Any) -> Any:
    """The value with each list of numbers replaced by its bytes, which are far quicker to write than decimals."""
    if isinstance(value, dict):
        return {key: _packed(member) for key, member in value.items()}
    if not isinstance(value, (list, tuple)):
        return value
    try:
        return ["bits", struct.pack(f"<{len(value)}d", *value).hex()]
    except struct.error:
        return ["items", *map(_packed, value)]


def _numbers(value: Any) -> Any:
    """Part of a result as plain data. A result may hold thousands of summaries, so each stands as one hash."""
    if (doubtful := _WRITTEN_WHOLE.get(type(value))) is not None:
        if any(getattr(value, name) is not None for name in doubtful):
            value = value.model_copy(update=dict.fromkeys(doubtful))
        return hashlib.sha256(value.model_dump_json().encode()).hexdigest()
    if isinstance(value, Scenario | VectorAnswer | VectorSummary | dict):
        return {name: _numbers(member) for name, member in dict(value).items()}
    if isinstance(value, list) and value and isinstance(value[0], Record):
        return [_numbers(member) for member in value]
    return value.model_dump() if isinstance(value, Record) else value


def _stamped(result: Result) -> Result:
    if not result.digest:  # A batch makes its own, because its result does not hold all of its rows.
        numbers = {name: _numbers(value) for name, value in result if name not in ("engine", "digest", "warnings")}
        result.digest = content_hash(numbers)
    result.engine = engine_versions()
    return result
