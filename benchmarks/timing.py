"""Times work through each of Quincunx's interfaces, and prints tables."""

import gc
import http.client
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any
from unittest import mock

from pydantic_core import from_json, to_json
from tests.harness import QUINCUNX, Server

from quincunx.analysis.kinds import KINDS
from quincunx.client import Client

Attempt = Callable[[float], Callable[[], Any]]
"""Takes a number near 1 with which to vary the work. Does what is not timed, and returns what is."""


def seconds(attempt: Attempt, patience: float = 0.7) -> float:
    """The median over up to 15 tries: as many as start within the patience, and three unless they are slow.

    The first only warms up, unless it is the only one.
    """
    found: list[float] = []
    while len(found) <= 15 and sum(found) < (patience if len(found) > 3 else 3 * patience):
        work = attempt(random.uniform(0.99, 1.01))
        gc.freeze()  # Or a collection during the work would search all that the peers have imported and compiled.
        started = time.perf_counter()
        work()
        found.append(time.perf_counter() - started)
        gc.unfreeze()
    return statistics.median(found[1:] or found)


def processor_ms(work: Callable[[], Any], module: Any, name: str) -> tuple[float, float]:
    """Processor milliseconds of some work, and of its calls of one function in a module."""
    spent, function = [], getattr(module, name)

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        found = function(*arguments)
        spent.append(time.process_time() - start)
        return found

    with mock.patch.object(module, name, timed):
        start = time.process_time()
        work()
        return 1000 * (time.process_time() - start), 1000 * sum(spent)


@cache
def warmed(*command: Any) -> Callable[[], Any]:
    """A call that runs a program. It has run once already, which leaves its bytecode cached."""
    call = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    call()
    return call


def sized(request: dict[str, Any], samples: int, **settings: Any) -> dict[str, Any]:
    """With no seed, so that the service draws a new one."""
    return request | {"settings": request.get("settings", {}) | {"samples": samples} | settings}


class Interfaces:
    """The ways to reach a server. `http`, `client` and `cli` take a request, and return a call that runs it."""

    def __init__(self, server: Server, only: Sequence[str] = ()) -> None:
        """`only` limits the tables of models to those whose names contain one of these texts."""
        self.server, self._only, self._client = server, only, Client(server.url)
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self._only or any(text.lower() in name.lower() for text in self._only)]

    def exchange(self, path: str, body: bytes | None = None) -> bytes:
        self._connection.request("POST" if body else "GET", path, body)
        return self._connection.getresponse().read()

    def fresh(self) -> None:
        """The server closes a connection that idles while a peer runs."""
        self._connection.close()
        self.exchange("/healthz")

    def http(self, request: Any, kind: str = "simulation") -> Callable[[], Any]:
        return self._job(f"/v1/{KINDS[kind].path}?wait=60", lambda: to_json(request))

    def importing(self, workbook: bytes, output: str | None = None) -> Callable[[], Any]:
        return self._job("/v1/workbooks?wait=60" + (f"&output={output}" if output else ""), lambda: workbook)

    def _job(self, path: str, body: Callable[[], bytes]) -> Callable[[], Any]:
        self.fresh()

        def call() -> Any:
            job = self.server.finish(from_json(self.exchange(path, body())))
            assert job["status"] == "succeeded", job.get("error", job)
            return job["result"]

        return call

    def client(self, request: Any, kind: str = "simulation") -> Callable[[], Any]:
        return lambda: self._client.result(self._client.compute(kind, request, progress=False))

    def cli(self, request: Any, kind: str = "simulation") -> Callable[[], Any]:
        path = self.server.settings["data_dir"] / "request.json"
        path.write_text(json.dumps(request))
        command = [QUINCUNX, {"simulation": "run", "fit": "fit"}[kind], path, "--json", "--url", self.server.url]
        return warmed(*command)


def ms(value: float | None) -> str:
    return "" if value is None else f"{value * 1e3:,.{int(value < 0.1)}f}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.{2 if ratio < 1 else int(ratio < 20)}f}x"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
