"""Runs requests in this process, by the steps that a server takes, so that both give the same numbers."""

import json
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from quincunx.client.errors import JobFailed, Refused, raising
from quincunx.client.progress import Progress, reporting
from quincunx.client.requests import Runnable, as_request, encoded
from quincunx.client.runner import Runner
from quincunx.engine.context import Context
from quincunx.jobs.composition import compose
from quincunx.jobs.documents import decode, parse
from quincunx.jobs.schema import Job
from quincunx.jobs.settings import Settings
from quincunx.schemas.batch import RowResult
from quincunx.schemas.request import SimulationRequest
from quincunx.schemas.results import Validation

if TYPE_CHECKING:
    import pyarrow

    from quincunx.analysis.job_kind import JobKind
    from quincunx.numerics.arrays import Floats


class Local(Runner):
    """Runs requests in this process, with no server.

    Threads and limits come from the same `QUINCUNX_` variables as a server's, unless they are given here.
    """

    def __init__(self, **settings: Any) -> None:
        found = Settings(**settings)
        self.limits, self._threads = found.limits(), found.threads

    def _context(self, progress: Callable[[float], None] = Context.progress) -> Context:
        return Context(self.limits, self._threads, progress)

    def validate(self, model: Runnable, **fields: Any) -> Validation:
        from quincunx.analysis.simulation.validation import validate

        request = as_request(model, fields, self.limits)
        with raising(Refused, request):
            composed = compose(SimulationRequest, decode(encoded(request), self.limits), self.limits)
            return composed.checked(SimulationRequest, validate, self.limits)

    def compute(self, kind: str, request: Any, progress: Progress = None) -> Job:
        from threadpoolctl import threadpool_limits

        start, entry = datetime.now(UTC), _kind(kind)
        with threadpool_limits(1):  # As on a server. BLAS rounds differently on more threads.
            with raising(Refused, request):
                composed = compose(entry.request, decode(encoded(request), self.limits), self.limits)
                accepted = composed.checked(entry.request, entry.check, self.limits)
            filled = json.loads(accepted.request.model_dump_json())
            with raising(JobFailed, request), reporting(progress) as report, _stoppable(report) as step:
                result = entry.run(parse(entry.request, filled), self._context(step))
        return Job(
            **{"id": "", "kind": kind, "status": "succeeded", "progress": 1, "attempts": 1, "links": {}},
            **{"replay_of": None, "error": None, "created_at": start, "started_at": start},
            **composed.tags.model_dump(),
            finished_at=datetime.now(UTC),
            request=filled,
            result=json.loads(result.model_dump_json()),
        )

    def report(self, job: Job) -> str:
        from quincunx.report.page import render

        return render(job.model_dump(mode="json"), self._context())

    def draws(self, job: Job, variables: list[str] | None, limit: int | None) -> "pyarrow.Table":
        import pyarrow as pa

        with raising(Refused):
            names, blocks = self._columns(job, variables, limit)
            batches = [pa.record_batch([pa.array(column.copy()) for column in block.T], names) for block in blocks]
        return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(names, pa.float64())))

    def download(self, job: Job, format: str, variables: list[str] | None, limit: int | None) -> Iterator[bytes]:
        from quincunx.report.downloads import encoded as pieces

        with raising(Refused):
            yield from pieces(*self._columns(job, variables, limit), format)

    def rows(self, job: Job, cursor: str | None = None) -> Iterator[RowResult]:
        assert job.result
        return map(RowResult.model_validate, job.result["rows"][int(cursor or 0) :])

    def download_rows(self, job: Job, format: str) -> Iterator[bytes]:
        from quincunx.report.row_tables import encoded as pieces

        rows = list(self.rows(job))
        return pieces(rows, [rows], format)

    def _columns(
        self, job: Job, variables: list[str] | None, limit: int | None
    ) -> "tuple[list[str], Iterator[Floats]]":
        from quincunx.analysis.simulation.draws import columns
        from quincunx.report.run import FinishedSimulation

        run = FinishedSimulation.of({"request": job.request, "result": job.result}, self._context())
        return columns(run.plan_with(variables or ()), variables, limit)


def _kind(name: str) -> "JobKind[Any]":
    if name == "simulation":  # The other kinds take a while to import.
        from quincunx.analysis.simulation.job import SIMULATION

        return SIMULATION
    from quincunx.analysis.kinds import KINDS

    return KINDS[name]


@contextmanager
def _stoppable(report: Callable[[float], None]) -> Iterator[Callable[[float], None]]:
    """Ctrl-C reaches only the main thread. The others stop at their next report of progress."""
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def step(share: float) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        report(share)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield report
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield step
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
