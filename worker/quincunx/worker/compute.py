"""The part of a task that runs in a sandbox."""

import json
from typing import NamedTuple

from quincunx.analysis.job_kind import engine_versions
from quincunx.analysis.kinds import KINDS
from quincunx.engine.context import Context
from quincunx.jobs.documents import parse
from quincunx.jobs.settings import ServiceLimits
from quincunx.processes.child import Parent
from quincunx.schemas.base import Notice
from quincunx.schemas.errors import RunError
from quincunx.store.records import WHOLE, Task
from quincunx.store.storage import size_of


class Output(NamedTuple):
    """What a task has computed."""

    content: str | bytes
    """A result as JSON text, or a shard's bytes."""
    engine: str
    """The versions of the libraries that computed it, as JSON text."""


def compute(parent: Parent, task: Task, shard_engines: list[str], limits: ServiceLimits, threads: int) -> Output:
    """Run a shard, a merge or a whole job. For a merge, `shard_engines` are the versions on which its shards ran."""
    kind = KINDS[task.kind]
    request = parse(kind.request, json.loads(task.request))
    context = Context(limits, threads, parent.report, keep=lambda start, lines: parent.keep((start, lines)))
    engine = json.dumps(engine_versions(), sort_keys=True)
    if task.lease.part != WHOLE:
        assert kind.sharding
        return Output(kind.sharding.run(request, task.lease.part, context), engine)

    # Shards from other versions, as in a rolling upgrade, would merge into numbers that no one version gives.
    can_merge = shard_engines == [engine]
    result = kind.merge(request, parent.feed(), context) if can_merge else kind.run(request, context)
    if task.replayed_engine not in (None, engine):
        result.warnings.append(_engine_changed(json.loads(task.replayed_engine or "{}")))
    text = result.model_dump_json()
    if (size := size_of(text)) > limits.max_result_bytes:
        detail = (
            f"The result is {size:,} bytes, which is past the limit of {limits.max_result_bytes:,} (max_result_bytes)."
            " Ask for fewer outputs or scenarios."
        )
        raise RunError("limit_exceeded", detail, extra={"limit": "max_result_bytes"})
    return Output(text, engine)


def _engine_changed(before: dict[str, str]) -> Notice:
    now = engine_versions()
    names = [name for name in before | now if before.get(name) != now.get(name)]
    changes = ", ".join(f"{name} {before.get(name)} is now {now.get(name)}" for name in names)
    message = f"The replayed job ran on another engine version ({changes}), so its numbers and digest may differ."
    return Notice(code="engine_changed", message=message)
