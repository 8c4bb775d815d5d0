"""Batches beside a NumPy loop, and listings among many jobs, all through HTTP."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from benchmarks.timing import Interfaces, ms, seconds, table, times
from pydantic_core import from_json, to_json
from sqlalchemy import insert
from tests.harness import Stack

from quincunx.store.sql.database import Database
from quincunx.store.sql.schema import job_details, job_terms, jobs

ROWS, TRIALS, JOBS = 5000, 4096, 100_000
RNG = np.random.default_rng()


class Case(NamedTuple):
    """A model with the constants `a` and `b`, which each row sets, and the same in NumPy."""

    name: str
    variables: dict[str, str]
    queries: dict[str, str]
    numpy: Callable[[float, float], Any]
    changes: Callable[[float, float], dict[str, Any]] = lambda a, b: {"a": a, "b": b}


def _lease(a: float, b: float) -> Any:
    margin = RNG.normal(15, 3, TRIALS) + RNG.normal(3, 3, TRIALS) + RNG.normal(6, 2, TRIALS)
    savings = margin * RNG.normal(25_000 * a, 6000 * b, TRIALS)
    return savings.mean(), (savings < 400_000).mean()


def _stock(a: float, b: float) -> Any:
    demand = RNG.lognormal(4 * a, 0.3 * b, TRIALS) * RNG.triangular(2, 3 * a, 6, TRIALS)
    return demand.mean(), (demand > 300).mean(), np.quantile(demand, 0.95)


def _project(a: float, b: float) -> Any:
    def pert(low: float, mode: float, high: float) -> np.ndarray:
        share = (mode - low) / (high - low)
        return low + (high - low) * RNG.beta(1 + 4 * share, 5 - 4 * share, TRIALS)

    cost = pert(5, 10 * a, 20 * b) + pert(3, 4, 9) + pert(1, 2, 5)
    return cost.mean(), (cost > 20).mean()


CASES = [
    Case(
        "Four normals; a mean and a chance",
        {"savings": "(normal(15, 3) + normal(3, 3) + normal(6, 2)) * normal(25000 * a, 6000 * b)"},
        {"mean": "E(savings)", "loss": "P(savings < 400000)"},
        _lease,
    ),
    Case(
        "The same, with each row's distribution written out",
        {"units": "normal(25000, 6000)", "savings": "(normal(15, 3) + normal(3, 3) + normal(6, 2)) * units"},
        {"mean": "E(savings)", "loss": "P(savings < 400000)"},
        _lease,
        lambda a, b: {"units": f"normal({25000 * a}, {6000 * b})"},
    ),
    Case(
        "A lognormal and a triangle; also a quantile",
        {"demand": "lognormal(mu=4 * a, sigma=0.3 * b) * triangular(2, 3 * a, 6)"},
        {"mean": "E(demand)", "short": "P(demand > 300)", "enough": "quantile(demand, 0.95)"},
        _stock,
    ),
    Case(
        "Three PERTs, one with a new shape in each row",
        {"cost": "pert(5, 10 * a, 20 * b) + pert(3, 4, 9) + pert(1, 2, 5)"},
        {"mean": "E(cost)", "over": "P(cost > 20)"},
        _project,
    ),
]


def batch_request(case: Case, rows: int) -> dict[str, Any]:
    """With new values, and no seed, each time."""
    values = RNG.uniform(0.8, 1.2, (rows, 2)).tolist()
    return {
        "model": {"variables": {"a": 1, "b": 1, **case.variables}},
        "queries": case.queries,
        "settings": {"samples": TRIALS},
        "rows": [{"id": str(k), "set": case.changes(a, b)} for k, (a, b) in enumerate(values)],
    }


def running(through: Interfaces, case: Case, rows: int) -> Callable[[], None]:
    """A call that sends a new batch, and parses every answer."""
    request = batch_request(case, rows)
    through.fresh()

    def call() -> None:
        answer = through.exchange("/v1/batches?wait=60&fields=id,status,result", to_json(request))
        result = through.server.finish(from_json(answer))["result"]
        assert (len(result["rows"]), result["error_count"]) == (rows, 0)

    return call


def batches(through: Interfaces) -> None:
    """Our time includes sending the rows and parsing every answer. The loop gives no intervals."""

    def ours(case: Case, _: float) -> Callable[[], None]:
        return running(through, case, ROWS)

    def loop(case: Case, _: float) -> Callable[[], Any]:
        values = RNG.uniform(0.8, 1.2, (ROWS, 2)).tolist()
        return lambda: [case.numpy(a, b) for a, b in values]

    def line(case: Case) -> list[str]:
        here, there = (seconds(partial(attempt, case), patience=3) for attempt in (ours, loop))
        return [case.name, ms(here), ms(there), times(there / here)]

    title = f"A batch of {ROWS:,} rows of {TRIALS:,} trials"
    table(title, ["Model", "HTTP, ms", "NumPy loop, ms", "Speed"], map(line, CASES))


def _fill(url: str) -> None:
    """Write ended jobs straight into the tables, as 1,000 customers' jobs over a day, since running them takes long."""
    start = time.time() - 86_400
    made = [(f"{int((start + k / 2) * 1e9):016x}{k:016x}", start + k / 2, str(k % 1000)) for k in range(JOBS)]
    common = {"owner": "", "kind": "simulation", "status": "succeeded", "attempts": 1, "shards": 1, "request": "{}"}
    with closing(Database(url)) as database, database.engine.begin() as connection:
        if database.is_sqlite:
            connection.exec_driver_sql("BEGIN")
        for target, rows in (
            (jobs, [common | {"id": id, "created_at": at, "finished_at": at} for id, at, _ in made]),
            (job_details, [{"job_id": id, "labels": json.dumps({"customer": who})} for id, _, who in made]),
            (job_terms, [{"job_id": id, "owner": "", "term": f"label:customer:{who}"} for id, _, who in made]),
        ):
            connection.execute(insert(target), rows)
        if not database.is_sqlite:
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would have by now.


def listings(_: Interfaces) -> None:
    queries = {"A plain listing": "", "By label": "label=customer:42", "By a label that none has": "label=customer:x"}
    columns = []
    for uses_postgres in (False, True):
        with Stack() as stack:
            server = stack.server(**{"database_url": stack.postgres().url} if uses_postgres else {})
            _fill(server.database_url)
            through = Interfaces(server)
            assert len(json.loads(through.exchange("/v1/jobs?label=customer:42"))["items"]) == 50
            calls = [partial(through.exchange, f"/v1/jobs?{query}") for query in queries.values()]
            columns.append([ms(seconds(lambda _, call=call: call)) for call in calls])
    header = ["A page of 50", "SQLite, ms", "PostgreSQL, ms"]
    table(f"Finding jobs among {JOBS:,}", header, zip(queries, *columns, strict=True))
