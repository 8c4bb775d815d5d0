"""Latency and throughput of the service itself, on both set-ups, over loopback.

python -m benchmarks.load
"""

import http.client
import json
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from sqlalchemy import insert, select
from tests.harness import Stack, lease

from quincunx.store.sql.database import Database
from quincunx.store.sql.schema import jobs

SMALL_JOB = json.dumps(lease(10_000)).encode()
CLIENTS = 8


def timings(server, path, body=None, count=300):
    """Seconds for each of some calls on one connection, after a few to warm up."""
    seconds = []
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for _ in range(count):
            started = time.perf_counter()
            connection.request("POST" if body else "GET", path, body)
            reply = connection.getresponse()
            content = reply.read()
            seconds.append(time.perf_counter() - started)
            assert reply.status == 200 or b'"status":"succeeded"' in content, content
    return seconds[count // 10 :]


def latency(*call):
    cuts = statistics.quantiles(timings(*call), n=20)
    return f"{cuts[9] * 1e3:.2f} ms ({cuts[18] * 1e3:.2f})"


def run_small_jobs(server, each=150):
    """Run `each` small jobs from each of several clients at once. Returns how many ran."""
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda _: timings(server, "/v1/simulations?wait=30", SMALL_JOB, each), range(CLIENTS)))
    return CLIENTS * each


def store_copies(database, job_id, numbers, **changes):
    """Fill the store with copies of a real job, whose ids are these numbers."""
    with database.write() as session:
        row = session.run(select(jobs).where(jobs.c.id == job_id))[0]._asdict() | changes
        session.connection.execute(insert(jobs), [row | {"id": f"{number:032x}"} for number in numbers])
        if session.is_postgresql:
            session.connection.exec_driver_sql("ANALYZE")  # As autovacuum would have, had the jobs come one by one.


def measure(server, database):
    job_id = server.run(lease())["id"]
    figures = {"`/healthz`": latency(server, "/healthz")}
    figures["10,000 trials, POST to result"] = latency(server, "/v1/simulations?wait=30", SMALL_JOB)
    started = time.perf_counter()
    figures[f"Such jobs a second, {CLIENTS} clients"] = (
        f"{run_small_jobs(server) / (time.perf_counter() - started):.0f}"
    )

    store_copies(database, job_id, [0], status="queued", finished_at=None)  # It has no task, so it stays queued.
    with ExitStack() as polls:
        for _ in range(200):
            poll = polls.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            poll.sendall(f"GET /v1/jobs/{0:032x}?wait=30 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        time.sleep(0.5)
        figures["`/healthz` beside 200 long polls"] = latency(server, "/healthz")
        figures["10,000 trials beside 200 long polls"] = latency(server, "/v1/simulations?wait=30", SMALL_JOB)
        server.client.delete(f"/v1/jobs/{0:032x}")

    for first, last in ((1, 10**4), (10**4, 10**5)):
        store_copies(database, job_id, range(first, last))
        figures[f"Read a job, of {last:,}"] = latency(server, f"/v1/jobs/{last // 2:032x}")
        figures[f"List 50 jobs, of {last:,}"] = latency(server, f"/v1/jobs?cursor={last // 2:032x}")
        figures[f"List by a rare status, of {last:,}"] = latency(server, "/v1/jobs?status=failed")
    figures["10,000 trials, with 100,000 jobs stored"] = latency(server, "/v1/simulations?wait=30", SMALL_JOB)
    return figures


def main():
    columns = []
    for start in (Stack.server, lambda stack: stack.cluster().server):
        with Stack() as stack:
            server = start(stack)
            with closing(Database(server.database_url)) as database:
                columns.append(measure(server, database))
    print("| Median (95th percentile) | Embedded, SQLite | Celery, PostgreSQL |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")


if __name__ == "__main__":
    main()
