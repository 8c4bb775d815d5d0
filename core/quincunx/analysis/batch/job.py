"""The batch job: checking a request, running it whole or in shards, and passing its rows on in pages."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import Field
from pydantic_core import from_json, to_json

from quincunx.analysis.batch.answers import RowData, answer_rows, row_id, rows_in_a_group, single_run
from quincunx.analysis.common.replacements import require_known
from quincunx.analysis.job_kind import Accepted, JobKind, Sharding
from quincunx.analysis.simulation.job import assess, planned
from quincunx.engine.context import Context
from quincunx.schemas.base import Notice
from quincunx.schemas.batch import BATCH_FIELDS, BatchRequest, BatchResult
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer
from quincunx.schemas.limits import Limits

PAGE_BYTES = 2**18
"""About how much of a batch's answers is stored, or read back, at once."""
RESULT_BYTES = 2**22
"""About how much of them a stored result holds itself."""
_WORK_PER_ROW = 10**5
"""What a row costs besides its trials."""
_WORK_PER_SHARD = 10**9
_MAX_SHARDS = 32
_MAX_ID_LENGTH = 256
# Exact answers are found under a time limit, so they depend on the machine.
_EXACT_ANSWERS: dict[str, Any] = {"queries": {"__all__": {"exact", "exact_reason"}}}


class _ResultToStore(BatchResult):
    """A result that is only going to be written as JSON, so its rows can stay the JSON that its pages hold."""

    rows: list[Any] = Field(exclude=True)

    def model_dump_json(self, **options: Any) -> str:
        rows = b",".join(line.rstrip() for line in self.rows).decode()
        return f'{super().model_dump_json(**options).removesuffix("}")},"rows":[{rows}]}}'


def _check(batch: BatchRequest, limits: Limits) -> Accepted[BatchRequest]:
    limits.require("max_batch_rows", len(batch.rows), "/rows", "rows")
    if faults := [*_field_faults(batch), *_id_faults(batch)]:
        raise RequestError.of(*faults)
    if len(batch.rows) > 1:  # An unknown name that every row sets, such as a misspelt column, is no one row's fault.
        in_all = set(batch.rows[0].set).intersection(*(row.set for row in batch.rows))
        require_known(batch.model.model_dump(exclude_unset=True), sorted(in_all), "/rows/0/set")
    work = _work(batch, limits)
    what = f"operations ({len(batch.rows):,} rows of {batch.settings.samples:,} trials)"
    limits.require("max_work", work, "/rows", what)
    return Accepted(batch, work, len(_shards(batch, work, limits)))


def _field_faults(batch: BatchRequest) -> Iterator[ErrorDetail]:
    if not batch.queries:
        yield ErrorDetail("/queries", 'A batch needs queries to answer for each row, such as {"mean": "E(cost)"}.')
    for name, value in batch:
        if value and name not in (*BATCH_FIELDS, "outputs"):
            yield ErrorDetail(pointer(name), f"A batch answers only queries. Ask for '{name}' in a simulation.")


def _id_faults(batch: BatchRequest) -> Iterator[ErrorDetail]:
    """The first id that is too long or repeated. Ids are compared as text, as they stand in a downloaded table."""
    seen: dict[str, int] = {}
    for index in range(len(batch.rows)):
        name = str(row_id(batch, index))
        if len(name) > _MAX_ID_LENGTH:
            detail = f"A row's id may have at most {_MAX_ID_LENGTH} characters."
        elif (first := seen.setdefault(name, index)) != index:
            detail = f"Rows {first + 1} and {index + 1} have the same id, '{name}'."
        else:
            continue
        yield ErrorDetail(pointer("rows", index, "id"), detail)
        return


def _work(batch: BatchRequest, limits: Limits) -> float:
    """Checks the model as it stands, and takes every row to cost as much. A row's own faults are found when it runs."""
    plan = planned(single_run(batch), Context(limits, threads=1), piloted=False)
    answers = len(batch.rows) * len(plan.lowered.queries)
    limits.require("max_batch_answers", answers, "/rows", "answers (rows times queries, with each element counted)")
    return len(batch.rows) * (assess(plan)[1] + _WORK_PER_ROW)


def _shards(batch: BatchRequest, work: float, limits: Limits) -> list[range]:
    """The rows of each shard, which are whole groups."""
    size, rows = rows_in_a_group(batch, Context(limits, threads=1)), range(len(batch.rows))
    groups = math.ceil(len(rows) / size)
    count = min(math.ceil(work / _WORK_PER_SHARD), _MAX_SHARDS, groups)
    return [rows[k * groups // count * size : (k + 1) * groups // count * size] for k in range(count)]


def _line(row: RowData, exclude: dict[str, Any] | None = None) -> bytes:
    return to_json(row, exclude=exclude) + b"\n"


def _run(batch: BatchRequest, context: Context) -> BatchResult:
    return _result(batch, answer_rows(batch, range(len(batch.rows)), context), context)


def _shard(batch: BatchRequest, index: int, context: Context) -> bytes:
    rows = _shards(batch, _work(batch, context.limits), context.limits)[index]
    return b"".join(map(_line, answer_rows(batch, rows, context)))


def _merge(batch: BatchRequest, shards: Iterable[bytes], context: Context) -> BatchResult:
    return _result(batch, (from_json(line) for s in shards for line in s.splitlines()), context)


def _result(batch: BatchRequest, rows: Iterable[RowData], context: Context) -> BatchResult:
    """Hand the rows to `context.keep` in pages, and hold on to the first. With nowhere to keep them, hold them all."""
    held: list[Any] = []
    page, page_start, size = bytearray(), 0, 0
    digest, errors, warned = hashlib.sha256(), 0, Counter[str]()
    count, not_in_digest = 0, {"warnings": True} | (_EXACT_ANSWERS if batch.settings.exact else {})
    for count, row in enumerate(rows, 1):
        line = _line(row)
        digest.update(_line(row, not_in_digest) if "warnings" in row or batch.settings.exact else line)
        errors += "error" in row
        if "warnings" in row:
            warned.update({notice["code"] for notice in row["warnings"]})
        if (size := size + len(line)) <= RESULT_BYTES or not context.keep:
            held.append(line if context.keep else row)
        if context.keep:
            page += line
            if len(page) >= PAGE_BYTES or count == len(batch.rows):
                context.keep(page_start, bytes(page))
                page, page_start = bytearray(), count
    assert count == len(batch.rows), "the shards do not hold each row once"
    return (_ResultToStore if context.keep else BatchResult)(
        digest=digest.hexdigest(),
        warnings=list(_notices(batch, errors, warned)),
        samples=batch.settings.samples,
        seed=batch.settings.seed,
        sampler=batch.settings.sampler,
        row_count=count,
        error_count=errors,
        rows=held,
        next_cursor=str(len(held)) if len(held) < count else None,
    )


def _notices(batch: BatchRequest, errors: int, warned: Counter[str]) -> Iterator[Notice]:
    of_all = f"of {len(batch.rows):,} rows"
    if errors:
        yield Notice(code="row_errors", message=f"There is an error in place of the answers in {errors:,} {of_all}.")
    for code, count in sorted(warned.items()):
        yield Notice(code=code, message=f"This warning is given in {count:,} {of_all}. See each row's `warnings`.")
    if batch.outputs or batch.settings.percentiles != type(batch.settings).model_fields["percentiles"].default:
        message = (
            "A batch answers only queries, so `outputs` and `percentiles` have no effect. "
            "Ask for what you need with queries such as E(x) and quantile(x, 0.9)."
        )
        yield Notice(code="no_summaries", message=message)


BATCH = JobKind(
    name="batch",
    path="batches",
    summary="Run a model for many rows of values",
    request=BatchRequest,
    result=BatchResult,
    check=_check,
    compute=_run,
    examples={
        "One model for three customers": {
            "model": {"variables": {"usual": 100, "stock": 120, "demand": "normal(usual, 0.2 * usual)"}},
            "queries": {"shortage": "P(demand > stock)", "unsold": "E(max(stock - demand, 0))"},
            "settings": {"samples": 4096},
            "rows": [
                {"id": "north", "set": {"usual": 80}},
                {"id": "south", "set": {"usual": 140, "stock": 150}},
                {"id": "west", "set": {"demand": "pert(60, 100, 200)"}},
            ],
        }
    },
    sharding=Sharding(_shard, _merge),
)
