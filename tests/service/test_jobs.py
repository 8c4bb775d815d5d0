"""A job's life over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import httpx
import pytest
from sqlalchemy import update
from tests.harness import lease, until

from quincunx.jobs.schema import Job, JobPage
from quincunx.store.sql.database import Database
from quincunx.store.sql.schema import jobs

ENDLESS = lease(10**10)
MATRIX = {"matrix": [[1, 0.5], [0.5, 1]]}


def rewrite(server, job, **columns):
    with closing(Database(server.database_url)) as database, database.write() as session:
        session.run(update(jobs).where(jobs.c.id == job["id"]).values(**columns))


def test_a_job_that_ends_within_the_wait_comes_back_with_201(cluster):
    reply = cluster.server.client.post("/v1/simulations?wait=60", json=lease())
    job = Job.model_validate(reply.json())
    assert (reply.status_code, job.status, job.progress, job.error) == (201, "succeeded", 1, None)
    assert job.created_at <= job.started_at <= job.finished_at
    assert cluster.server.client.get(reply.headers["Location"]).json() == reply.json()


def test_an_unfinished_job_says_where_and_when_to_ask(server):
    reply = server.client.post("/v1/simulations?wait=0.05", json=ENDLESS)
    assert (reply.status_code, reply.headers["Retry-After"]) == (202, "1")
    assert server.client.get(reply.headers["Location"] + "?wait=0.05").json()["result"] is None
    assert server.client.delete(reply.headers["Location"]).status_code == 204
    assert server.client.get(reply.headers["Location"]).json()["code"] == "not_found"


def test_replay_repeats_a_drawn_seed(cluster):
    first = cluster.server.run({"model": {"variables": {"x": "normal(0, 1)"}}})
    again = cluster.server.run(None, first["links"]["replay"])
    assert first["request"]["settings"]["seed"] < 2**53
    assert (again["replay_of"], again["request"], again["result"]) == (first["id"], first["request"], first["result"])


def test_a_job_from_another_version_stays_readable_and_its_replay_says_so(server):
    job = server.run(lease())
    rewrite(server, job, result='{"of_old": 1}', engine=json.dumps(job["result"]["engine"] | {"numpy": "1.0"}))
    assert server.client.get(job["links"]["self"]).json()["result"] == {"of_old": 1}
    warning = server.run(None, job["links"]["replay"])["result"]["warnings"][-1]
    assert warning["code"] == "engine_changed"
    assert "numpy 1.0" in warning["message"]


def test_an_idempotency_key_gives_one_job_though_the_seed_is_drawn(cluster):
    server, headers = cluster.server, {"Idempotency-Key": str(uuid4())}
    body = {"model": {"variables": {"x": "normal(0, 1)", "y": 2}}}
    first = server.run(body, headers=headers)
    assert server.run({"model": {"variables": {"y": 2, "x": "normal(0, 1)"}}}, headers=headers) == first
    other = server.client.post("/v1/simulations", json=lease(), headers=headers)
    assert (other.status_code, other.json()["code"]) == (422, "idempotency_conflict")


def test_columns_in_another_order_are_another_request_unless_the_order_is_named(server):
    columns = {"a": [1, 2, 3, 4, 5], "b": [3, 1, 2, 5, 4], "c": [5, 3, 1, 2, 4]}
    body = {"columns": columns, "matrix": [[1], [0.7, 1], [0, 0, 1]]}
    turned, headers = body | {"columns": dict(reversed(columns.items()))}, {"Idempotency-Key": str(uuid4())}
    first = server.run(body, "/v1/correlate", headers=headers)
    assert server.client.post("/v1/correlate", json=turned, headers=headers).json()["code"] == "idempotency_conflict"
    assert server.run(turned | {"variables": ["a", "b", "c"]}, "/v1/correlate", headers=headers) == first


def test_listing_pages_through_a_filter_newest_first(cluster):
    server = cluster.server
    made = [server.run(MATRIX, "/v1/nearest-correlation")["id"] for _ in range(5)]
    server.run(lease())
    query, seen = {"kind": "nearest-correlation", "status": "succeeded", "limit": 2}, []
    while query.get("cursor", "first"):
        page = JobPage.model_validate(server.client.get("/v1/jobs", params=query).json())
        seen += [job.id for job in page.items]
        query["cursor"] = page.next_cursor
    assert seen[:5] == made[::-1]
    assert len(seen) == len(set(seen))


def test_cancel_wakes_every_long_poll_and_other_routes_work_meanwhile(cluster):
    server = cluster.server
    job = server.submit(ENDLESS)
    many = httpx.Client(base_url=server.url, timeout=90, limits=httpx.Limits(max_connections=200), trust_env=False)
    with many, ThreadPoolExecutor(200) as pool:
        polls = [pool.submit(many.get, job["links"]["self"] + "?wait=60") for _ in range(200)]
        assert server.run(lease())["status"] == "succeeded"
        assert not any(poll.done() for poll in polls)
        assert server.client.post(job["links"]["cancel"]).json()["status"] == "cancelled"
        assert {poll.result().json()["status"] for poll in polls} == {"cancelled"}
    assert server.client.post(job["links"]["cancel"]).status_code == 200


def test_a_finished_job_cannot_be_cancelled(server):
    job = server.run(lease())
    reply = server.client.post(job["links"]["cancel"])
    assert (reply.status_code, reply.json()["code"]) == (409, "job_ended")
    assert server.client.get(job["links"]["self"]).json() == job


def test_events_bring_progress_and_then_the_end(cluster):
    server = cluster.server
    job, events = server.submit(ENDLESS), []
    with server.client.stream("GET", job["links"]["events"]) as stream:
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data: "):
                events.append(json.loads(line[6:]))
                if events[-1]["progress"] > 0:
                    server.client.post(job["links"]["cancel"])
    assert 0 < events[-2]["progress"] < 1
    assert [event["status"] for event in events[-2:]] == ["running", "cancelled"]
    assert server.client.get(f"/v1/jobs/{'0' * 32}/events").status_code == 404


def test_metrics_count_jobs_and_the_queue(cluster):
    server = cluster.server
    names = ['quincunx_jobs_total{kind="simulation",status="succeeded"}', "quincunx_job_seconds_count"]
    before = [server.metric(name) for name in names]
    server.run(lease())
    assert [server.metric(name) for name in names] == [count + 1 for count in before]
    backlog = [server.submit(ENDLESS) for _ in range(2)]
    assert server.metric('quincunx_queue_depth{lane="large"}') >= 1
    for job in backlog:
        server.client.delete(job["links"]["self"])
    assert server.metric("quincunx_queue_depth") == 0


def test_logs_tie_a_request_to_its_job(cluster):
    request_id = str(uuid4())
    reply = cluster.server.client.post("/v1/simulations", json=lease(), headers={"X-Request-ID": request_id})
    assert reply.headers["X-Request-ID"] == request_id
    job_id = reply.json()["id"]
    assert until(lambda: cluster.server.events("request", request_id=request_id, job_id=job_id))
    assert until(lambda: cluster.runners[0].events("task ended", job_id=job_id, outcome="succeeded"))


CSV = b"day;cost\n" + b"".join(b"%d;%d,5\n" % (day, day * day) for day in range(1, 13))
COSTS = [day * day + 0.5 for day in range(1, 13)]
QUERY = {"column": "cost", "families": "norm,gamma", "seed": "3"}


@pytest.mark.parametrize(
    "options",
    [
        {"content": CSV, "params": QUERY},
        {"content": CSV, "params": QUERY, "headers": {"Content-Type": "application/json"}},
        {"files": {"file": ("costs.csv", CSV)}, "params": QUERY},
        {"files": {"upload": ("costs.csv", CSV)}, "data": QUERY},
        {"json": {"data": COSTS}, "params": QUERY | {"column": ""}},
        {"json": {"data": COSTS, "families": ["norm", "gamma"], "seed": 3}},
    ],
    ids=["raw", "mislabelled", "form", "form with fields", "json with query", "json"],
)
def test_a_fit_stores_the_same_request_however_its_data_arrives(server, options):
    job = server.finish(server.client.post("/v1/fits", **options).raise_for_status().json())
    assert (job["request"]["data"], job["request"]["seed"]) == (COSTS, 3)
    assert sorted(job["result"]["ranking"]) == ["gamma", "norm"]
