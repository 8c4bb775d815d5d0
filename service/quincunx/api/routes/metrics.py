"""The route that gives Prometheus its metrics."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, product

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from quincunx.analysis.kinds import KINDS
from quincunx.api.services import Services, services_of
from quincunx.store import counters, storage
from quincunx.store.liveness import count_workers
from quincunx.store.records import LANES
from quincunx.store.tasks import TaskQueue

router = APIRouter(tags=["Operations"])


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    return Response(generate_latest(_Metrics(services_of(request))), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Metrics(Collector):
    """The service's metrics. They are read from SQL, so they cover every worker, and every server reports the same."""

    def __init__(self, services: Services) -> None:
        with services.database.read() as session:
            self._tallies = counters.totals(session)
        self._depths = TaskQueue(services.database, services.settings.lease_seconds).depths()
        self._workers = count_workers(services.database)
        self._stored_bytes = storage.total(services.database)

    def collect(self) -> Iterator[Metric]:
        yield self._gauge("quincunx_queue_depth", "Tasks waiting for a worker.", "queued")
        yield self._gauge("quincunx_tasks_running", "Tasks that a worker holds.", "running")
        yield GaugeMetricFamily("quincunx_workers", "Live processes that run jobs.", self._workers)
        yield GaugeMetricFamily("quincunx_stored_bytes", "Size of all jobs and models.", self._stored_bytes)
        yield from self._counters()
        yield self._durations()
        yield from PROCESS_COLLECTOR.collect()

    def _gauge(self, name: str, description: str, state: str) -> Metric:
        gauge = GaugeMetricFamily(name, description, labels=["lane"])
        for lane in LANES:
            gauge.add_metric([lane], self._depths.get((state, lane), 0))
        return gauge

    def _counters(self) -> Iterator[Metric]:
        events: Counter[tuple[str, str]] = Counter()
        for tally in self._tallies:
            events[tally.kind, tally.outcome] += tally.events
        ended = CounterMetricFamily("quincunx_jobs", "Jobs that have ended.", labels=["kind", "status"])
        for labels in product(KINDS, ("succeeded", "failed", "cancelled")):
            ended.add_metric(labels, events[labels])
        retries = CounterMetricFamily("quincunx_retries", "Tasks queued again after losing a worker.", labels=["kind"])
        for kind in KINDS:
            retries.add_metric([kind], events[kind, counters.RETRIED])
        yield from (ended, retries)

    def _durations(self) -> Metric:
        bounds = [*map(str, counters.BUCKETS), "+Inf"]
        histogram = HistogramMetricFamily("quincunx_job_seconds", "From a job's start to its end.", labels=["kind"])
        for kind in KINDS:
            ends = [tally for tally in self._tallies if tally.kind == kind and tally.outcome != counters.RETRIED]
            counts = [sum(tally.events for tally in ends if tally.bucket == index) for index in range(len(bounds))]
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            histogram.add_metric([kind], buckets, sum(tally.seconds for tally in ends))
        return histogram
