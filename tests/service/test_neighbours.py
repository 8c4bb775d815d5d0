"""Whatever one key does, another's small job still runs. `benchmarks.neighbours` measures how soon."""

import json
import socket
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from benchmarks.neighbours import SWEEP
from tests.harness import Stack, is_gone, lease, process_of, program, until

from quincunx.analysis.kinds import KINDS
from quincunx.schemas.limits import Limits
from quincunx.store.records import SMALL_WORK

HOG, ANN = ({"Authorization": f"Bearer {name}-secret"} for name in ("hog", "ann"))
KEYS = "hog:hog-secret,ann:ann-secret"
ENDLESS = lease(10**10)
OPEN_FILES, OPEN_REQUESTS = 400, 24


@pytest.fixture(scope="module")
def server():
    """It has few open files, one worker, and room in memory for one large document."""
    with Stack() as stack:
        yield stack.server(
            prefix=[program("prlimit"), f"--nofile={OPEN_FILES}"],
            api_keys=KEYS,
            workers=1,
            threads=1,
            max_open_requests=OPEN_REQUESTS,
            max_buffered_bytes=10_000_000,
            max_result_bytes=200_000,
            max_storage_bytes=40_000_000,
            max_stall_seconds=600,
            max_check_seconds=600,
            log_level="debug",
        )


@pytest.fixture
def hog(server):
    """Opens raw connections that never read. Afterwards they are closed, and all the hog's jobs deleted."""
    with ExitStack() as connections:
        yield lambda content=b"": connections.enter_context(connect(server, content))
    until(lambda: server.client.get("/v1/jobs", headers=HOG).is_success)
    for job in server.client.get("/v1/jobs?limit=1000", headers=HOG).json()["items"]:
        assert server.client.delete(job["links"]["self"], headers=HOG).status_code == 204


def connect(server, content):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", server.port))
    with suppress(ConnectionError):
        connection.sendall(content)
    return connection


def raw(path, body=b"", length=None):
    method = "POST" if body else "GET"
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {HOG['Authorization']}\r\n"
    return f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def large_job(server, headers=HOG):
    """A job whose request is 9 MB, and which takes no time to check or to run."""
    body = lease()
    body["model"]["variables"] |= {f"unused{k}": "1" + " " * 450_000 for k in range(20)}
    return server.run(body, headers=headers)


def assert_a_neighbour_is_served(server):
    job = server.run(lease(), headers=ANN)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)


def test_a_backlog_of_large_jobs_holds_up_no_other_keys_job_of_any_size(server, hog):
    first, *_ = (server.submit(ENDLESS, headers=HOG) for _ in range(5))
    process_of(server, first).suspend()
    assert_a_neighbour_is_served(server)
    other = server.submit(ENDLESS, headers=ANN)
    process_of(server, other)
    assert_a_neighbour_is_served(server)
    server.client.delete(other["links"]["self"], headers=ANN)


def test_a_job_that_overruns_gives_up_the_small_lane(server, hog):
    large = server.submit(ENDLESS, headers=HOG)
    process_of(server, large).suspend()
    while True:  # Until one is frozen before it ends.
        slow = server.submit(lease(2**22), headers=HOG)
        (process := process_of(server, slow)).suspend()
        if server.client.get(slow["links"]["self"] + "?wait=1", headers=HOG).json()["status"] == "running":
            break
        process.resume()
    assert_a_neighbour_is_served(server)
    assert server.run(lease(), headers=HOG)["status"] == "succeeded"
    assert until(lambda: is_gone(process))
    assert server.metric('quincunx_queue_depth{lane="large"}', headers=HOG) == 1
    server.client.delete(large["links"]["self"], headers=HOG)
    assert server.finish(slow, headers=HOG)["status"] == "succeeded"


def test_a_wide_sweep_of_few_trials_is_not_taken_for_a_small_job():
    kind = KINDS["simulation"]
    work = kind.check(kind.request.model_validate(SWEEP), Limits()).work
    assert work > SMALL_WORK


def test_checks_whose_client_has_gone_are_stopped(server, hog):
    """The checks are frozen, so only killing them can end them."""
    large_job(server)  # So that there are idle processes to freeze.
    frozen = [process for process in server.family()[1:] if process.ppid() != server.popen.pid]
    for process in frozen:
        process.suspend()
    try:
        connections = [hog(raw("/v1/validate", json.dumps(lease()).encode())) for _ in range(9)]
        for connection in connections:
            connection.close()
        assert until(lambda: any(map(is_gone, frozen)))
    finally:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    assert_a_neighbour_is_served(server)


def test_idle_connections_past_the_open_file_limit_harm_nothing(server, hog):
    running = server.submit(ENDLESS, headers=ANN)
    process = process_of(server, running)
    for _ in range(OPEN_FILES + 50):
        hog()
    with httpx.Client(base_url=server.url, headers=ANN, timeout=120, trust_env=False) as client:
        assert client.post("/v1/simulations?wait=60", json=lease()).json()["status"] == "succeeded"
        assert psutil.Process(server.popen.pid).num_fds() < OPEN_FILES / 2
        cancelled = client.post(running["links"]["cancel"]).json()
    assert (cancelled["status"], cancelled["attempts"]) == ("cancelled", 1)
    assert until(lambda: is_gone(process))


def test_a_keys_streams_are_capped_and_hanging_up_frees_them(server, hog):
    job = server.submit(ENDLESS, headers=HOG)
    streams = [hog(raw(job["links"]["events"])) for _ in range(OPEN_REQUESTS)]
    assert all(stream.recv(12) == b"HTTP/1.1 200" for stream in streams)
    refusal = server.client.get(job["links"]["events"], headers=HOG)
    assert (refusal.status_code, refusal.json()["limit"]) == (429, "max_open_requests")
    assert_a_neighbour_is_served(server)
    streams[0].close()
    assert until(lambda: server.client.get(job["links"]["self"], headers=HOG).is_success)


def test_stalled_readers_hold_no_more_than_their_keys_allowance(server, hog):
    job, api = large_job(server), psutil.Process(server.popen.pid)
    before = api.memory_info().rss
    first, *others = (hog(raw(job["links"]["self"])) for _ in range(20))
    assert first.recv(12) == b"HTTP/1.1 200"
    assert server.run(lease(), headers=HOG)["status"] == "succeeded"
    assert large_job(server, ANN)["status"] == "succeeded"
    assert api.memory_info().rss - before < 20 * 9_000_000
    for reader in others:
        reader.setblocking(False)
        with pytest.raises(BlockingIOError):
            reader.recv(1)
    for reader in (first, *others):
        reader.close()
    assert server.client.get(job["links"]["self"], headers=HOG).json() == job


def test_a_result_and_a_keys_storage_are_limited(server, hog):
    many = {"model": {"variables": {"x": "repeat(200, normal(0, 1))"}}, "outputs": ["x"], "settings": {"samples": 1024}}
    assert server.run(many, headers=HOG)["error"]["limit"] == "max_result_bytes"
    jobs = [large_job(server) for _ in range(4)]
    refusal = server.client.post(jobs[0]["links"]["replay"], headers=HOG)
    assert (refusal.status_code, refusal.json()["limit"]) == (507, "max_storage_bytes")
    assert_a_neighbour_is_served(server)
    server.client.delete(jobs[1]["links"]["self"], headers=HOG)
    assert server.client.post(jobs[0]["links"]["replay"], headers=HOG).is_success


def test_headers_have_a_largest_size(hog):
    connection = hog(b"GET /healthz HTTP/1.1\r\nX-Long: " + b"x" * 70_000)
    assert b"headers are longer" in connection.recv(1000)


def test_stalled_headers_uploads_and_readers_time_out_but_a_long_wait_does_not(stack):
    server = stack.server(max_stall_seconds=2, workers=1, threads=1)
    job, endless = large_job(server), server.submit(ENDLESS)
    stalls = [b"", b"GET /healthz HTTP/1.1\r\n", raw("/v1/validate", b"{", length=100), raw(job["links"]["self"])]
    with ExitStack() as connections:
        for content in stalls:
            connections.enter_context(connect(server, content))
        assert server.client.get(endless["links"]["self"] + "?wait=3").status_code == 200
        assert until(lambda: len(server.events("a stalled connection was closed")) >= len(stalls))
