"""Runs jobs while killing, freezing and starving real processes, then checks that every job ended once, and right.

    python -m benchmarks.chaos [--jobs 1000] [--rounds 2] [--only celery|embedded]

Each kind of fault strikes once in each round, at a fresh group of jobs while one of them is running. The lease is
shorter than by default, and the server has few open files. The embedded set-up has a small disk. With Celery,
PostgreSQL defaults to REPEATABLE READ, and one worker reaches it through PgBouncer.
"""

import argparse
import json
import random
import signal
import socket
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import cache

import httpx
import psutil
from tests.harness import Cluster, Stack, lease, program, undisturbed_digest, until

from quincunx.analysis.kinds import KINDS
from quincunx.store.records import LANES
from quincunx.worker.broker import TASK, celery_app, queue_name

LEASE_SECONDS = 2
LARGE_TRIALS = 10**8
OPEN_FILES = 400
_COMMON = [
    *("kill_job_processes", "kill_server", "kill_everything", "terminate_worker", "freeze_worker"),
    *("exhaust_connections", "hang_up"),
]
FAULTS = {
    "celery": [
        *_COMMON,
        *("restart_redis_empty", "freeze_redis", "stop_redis_before_submit", "fill_redis", "repeat_messages"),
        *("kill_worker", "crash_postgres", "kill_pgbouncer"),
    ],
    "embedded": [*_COMMON, "fill_disk"],
}
"""The methods of `Chaos` that apply to each set-up."""
SET_UPS = list(FAULTS)


class Chaos:
    """Starts a set-up. Each fault is a method that calls its `submit` once, to post a group of jobs."""

    def __init__(self, stack, set_up, seed):
        self.random = random.Random(seed)
        few_files = [program("prlimit"), f"--nofile={OPEN_FILES}"]
        if set_up == "embedded":
            self.disk = stack.small_disk(megabytes=256)
            prefix = [*self.disk.prefix, *few_files]
            self.cluster = Cluster(
                stack.server(prefix=prefix, data_dir=self.disk.path, lease_seconds=LEASE_SECONDS), []
            )
        else:
            postgres, redis = stack.postgres(), stack.redis()
            self.pgbouncer = stack.pgbouncer(postgres)
            url = postgres.new_database(default_transaction_isolation="repeatable read")
            settings = {"wait": False, "broker_url": redis.url, "lease_seconds": LEASE_SECONDS, "threads": 1}
            workers = [stack.worker(database_url=each, **settings) for each in (url, self.pgbouncer.url_for(url))]
            server = stack.server(prefix=few_files, database_url=url, **settings)
            self.cluster = Cluster(server.wait_ready(), [worker.wait_ready() for worker in workers], redis, postgres)
        self.server = self.cluster.server

    def kill_job_processes(self, submit):
        submit()
        for runner in self.cluster.runners:
            for process in runner.family()[1:]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def kill_server(self, submit):
        submit()
        self._restart(self.server, signal.SIGKILL)

    def kill_worker(self, submit):
        submit()
        self._restart(self.random.choice(self.cluster.workers), signal.SIGKILL)

    def terminate_worker(self, submit):
        submit()
        self._restart(self.random.choice(self.cluster.runners), signal.SIGTERM)

    def kill_everything(self, submit):
        """As in a power cut."""
        submit()
        backing = [process for process in (self.cluster.postgres, self.cluster.redis) if process]
        ours = [self.server, *self.cluster.workers]
        for process in ours + backing:
            process.kill()
        for process in backing + ours:
            process.start(wait=process in backing)
        for process in ours:
            process.wait_ready()

    def freeze_worker(self, submit):
        """Its leases lapse, others take its tasks, and it wakes up stale."""
        submit()
        self._freeze(self.random.choice(self.cluster.runners))

    def freeze_redis(self, submit):
        self._freeze(self.cluster.redis, meanwhile=lambda: submit(await_start=False))

    def restart_redis_empty(self, submit):
        submit()
        self._restart(self.cluster.redis, signal.SIGKILL)

    def stop_redis_before_submit(self, submit):
        self.cluster.redis.kill()
        submit(await_start=False)
        self.cluster.redis.start()

    def repeat_messages(self, submit):
        job_ids = submit()
        with celery_app(self.cluster.redis.url) as app:
            for job_id in job_ids:
                for lane in LANES:
                    app.send_task(TASK, (lane, job_id), queue=queue_name(lane))

    def crash_postgres(self, submit):
        submit()
        self._restart(self.cluster.postgres, signal.SIGQUIT)

    def kill_pgbouncer(self, submit):
        submit()
        self._restart(self.pgbouncer, signal.SIGKILL)

    def fill_redis(self, submit):
        with self.cluster.redis.refusing_writes():
            submit()

    def fill_disk(self, submit):
        """For less time than a finished job waits for room."""
        submit()
        with self.disk.filled():
            time.sleep(LEASE_SECONDS / 2)

    def exhaust_connections(self, submit):
        """More idle connections than the server has open files."""
        with ExitStack() as connections:
            for _ in range(OPEN_FILES + 100):
                connections.enter_context(self._connect())
            submit()

    def hang_up(self, submit):
        """Callers go away halfway through headers, a body, a wait and a stream."""
        job = f"/v1/jobs/{submit()[0]}"
        end = " HTTP/1.1\r\nHost: localhost\r\n"
        upload = f"POST /v1/simulations{end}Content-Length: 1000000\r\n\r\n{' ' * 200_000}"
        for text in 5 * [f"GET {job}{end}", upload, f"GET {job}?wait=60{end}\r\n", f"GET {job}/events{end}\r\n"]:
            with self._connect() as connection:
                connection.sendall(text.encode())

    def _connect(self):
        return socket.create_connection(("127.0.0.1", self.server.port))

    def _restart(self, process, number):
        process.popen.send_signal(number)
        process.popen.wait()
        process.start()

    def _freeze(self, process, meanwhile=lambda: None):
        process.signal_all(signal.SIGSTOP)
        meanwhile()
        time.sleep(2 * LEASE_SECONDS)
        process.signal_all(signal.SIGCONT)


def batch(rows, samples, seed):
    """The lease model, with another number of units in each row."""
    return lease(samples, seed) | {"rows": [{"id": f"r{k}", "set": {"units": 20_000 + k}} for k in range(rows)]}


def request_for(group, index, number):
    """The kind and the body of a job. Each group's first runs as shards, and is a batch in every other group."""
    if index == 0:  # Only a few seeds, because each must also be run undisturbed.
        return ("batch", batch(4000, 2**16, group % 4)) if group % 2 else ("simulation", lease(LARGE_TRIALS, group % 4))
    if index % 10 == 2:
        return "batch", batch(20, 2**12, number)
    return "simulation", lease(2 ** (12 + number % 9), number)


@cache
def right_digest(kind, body):
    return undisturbed_digest(json.loads(body), kind)


class Client:
    """Behaves as a careful caller does: it repeats a call that fails, under the same idempotency key."""

    def __init__(self, server):
        self.server, self.requests, self.groups = server, {}, []

    def call(self, method, path, **options):
        def attempt():
            with suppress(httpx.TransportError):
                reply = self.server.client.request(method, path, **options)
                return reply.status_code not in (503, 507) and reply

        return until(attempt, what=path)

    def submit(self, count, await_start=True):
        """Post a group of jobs, and return their ids."""
        job_ids = []
        for index in range(count):
            number = len(self.requests)
            kind, body = request_for(len(self.groups), index, number)
            reply = self.call("POST", f"/v1/{KINDS[kind].path}", json=body, headers={"Idempotency-Key": str(number)})
            job_ids.append(reply.raise_for_status().json()["id"])
            self.requests[job_ids[-1]] = kind, json.dumps(body)
        self.groups.append(job_ids)
        if await_start:
            until(lambda: self.job(job_ids[0], "fields=status")["status"] != "queued", 120, "a job to start")
        return job_ids

    def job(self, job_id, query=""):
        reply = self.call("GET", f"/v1/jobs/{job_id}?{query}")
        return {"status": "lost"} if reply.status_code == 404 else reply.raise_for_status().json()

    def settle(self, job_ids):
        deadline = time.monotonic() + 180
        for job_id in job_ids:
            while self.job(job_id, "wait=5")["status"] in ("queued", "running") and time.monotonic() < deadline:
                pass

    def outcome(self, job_id):
        """A job is right if it has the digest of an undisturbed run and, for a batch, each of its rows stored once."""
        job = self.job(job_id)
        if job["status"] != "succeeded":
            return "stuck" if job["status"] in ("queued", "running") else job["status"]
        is_right = job["result"]["digest"] == right_digest(*self.requests[job_id])
        if job["kind"] == "batch":
            is_right &= list(self.items(job["links"]["rows"], "cursor")) == job["result"]["rows"]
        return "right" if is_right else "wrong"

    def items(self, path, cursor_name):
        """Every item of a paged list."""
        query = {}
        while (page := self.call("GET", path, params=query).raise_for_status().json())["items"]:
            yield from page["items"]
            if not page["next_cursor"]:
                return
            query = {cursor_name: page["next_cursor"]}


def run(set_up, jobs, rounds, seed=0):
    """Counts of what happened. All is well if `right`, `endings` and `events` all equal `jobs`."""
    started = time.monotonic()
    with Stack() as stack:
        chaos = Chaos(stack, set_up, seed)
        client = Client(chaos.server)
        plan = rounds * FAULTS[set_up]
        chaos.random.shuffle(plan)
        for turn, fault in enumerate(plan):
            count = (jobs - len(client.requests)) // (len(plan) - turn)
            print(f"{set_up} {turn + 1}/{len(plan)} at {time.monotonic() - started:.0f} s: {fault}", file=sys.stderr)
            getattr(chaos, fault)(lambda count=count, **options: client.submit(count, **options))
            if turn:  # So a group meets at most two faults. A job that met five would rightly fail.
                client.settle(client.groups[-2])
        client.settle(client.requests)

        counts = Counter(map(client.outcome, client.requests))
        counts.update(jobs=len(client.requests), faults=len(plan))
        events = Counter(job["id"] for job in client.items("/v1/events", "after"))
        counts["events"] = sum(events[job_id] == 1 for job_id in client.requests)
        counts["endings"] = int(chaos.server.metric("quincunx_jobs_total"))
        counts["retries"] = int(chaos.server.metric("quincunx_retries_total"))
        counts["seconds"] = round(time.monotonic() - started)
        return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1000, help="on each set-up")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SET_UPS)
    options = parser.parse_args()
    set_ups = [options.only] if options.only else SET_UPS
    if not all(0 < options.rounds * len(FAULTS[set_up]) <= options.jobs for set_up in set_ups):
        parser.error("give at least one round, and at least one job for each fault")
    columns = ("jobs", "faults", "retries", "lost", "stuck", "failed", "wrong", "right", "endings", "events", "seconds")
    results = {set_up: run(set_up, options.jobs, options.rounds, options.seed) for set_up in set_ups}
    print("| Set-up |", " | ".join(name.title() for name in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for set_up, counts in results.items():
        print(f"| {set_up.title()} |", " | ".join(f"{counts[name]:,}" for name in columns), "|")
    sys.exit(
        any(counts[name] != options.jobs for counts in results.values() for name in ("right", "endings", "events"))
    )


if __name__ == "__main__":
    main()
