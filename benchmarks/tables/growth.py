"""How time grows with the size of a request, and memory with its trials."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

import psutil
from benchmarks.models.case import RNG, ask, columns
from benchmarks.models.large import line_items, time_steps
from benchmarks.models.small import SMALL_MODELS
from benchmarks.tables import batches, workbooks
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times
from tests.harness import Stack

SECONDS_BETWEEN_READINGS = 0.01


def _lease(trials: int, k: float) -> dict[str, Any]:
    return sized(SMALL_MODELS["lease"](k).request, trials)


def _variables(count: int, k: float) -> dict[str, Any]:
    items = {f"x{j}": f"normal({j * k}, 1)" for j in range(count)}
    return ask({**items, "total": " + ".join(items)})


def _regression(observations: int, k: float) -> dict[str, Any]:
    x = RNG.normal(0, 1, observations)
    variables = {"a": "normal(0, 5)", "b": "normal(0, 5)", "s": "lognormal(mu=0, sigma=1)"}
    tables = {"t": columns(x=x, y=RNG.normal(1 + 2 * k * x, 0.5))}
    return ask(variables, list(variables), tables=tables, given=["normal(a + b * t.x, s) == t.y"])


def _fit(observations: int, k: float) -> dict[str, Any]:
    return {"data": RNG.gamma(3 * k, 1, observations).tolist(), "families": ["gamma", "lognorm"]}


def _time(through: Interfaces) -> None:
    def importing(cells: int, _: float) -> Callable[[], Any]:
        content, _ = workbooks.health_model(round(cells / workbooks.FORMULAS_IN_AN_ARM))
        return through.importing(content, workbooks.OUTPUT)

    cases: dict[str, tuple[int, Callable[[int, float], Callable[[], Any]]]] = {
        "Trials": (10**7, lambda n, k: through.http(_lease(n, k))),
        "Rows of a table": (1000, lambda n, k: through.http(line_items.perts(n).request)),
        "Variables": (500, lambda n, k: through.http(_variables(n, k))),
        "Steps": (1000, lambda n, k: through.http(time_steps.path(n, k))),
        "Cells of a workbook, imported": (1200, importing),
        "Cells of a workbook, simulated": (1200, lambda n, k: through.http(importing(n, k)()["request"])),
        "Observations as evidence": (200, lambda n, k: through.http(_regression(n, k))),
        "Observations in a fit": (10**4, lambda n, k: through.http(_fit(n, k), "fit")),
        "Rows of a batch": (1000, lambda n, k: batches.running(through, batches.CASES[0], n)),
    }

    def row(name: str) -> list[str]:
        size, attempt = cases[name]
        attempt(size, 1.0)()  # So that loading the feature's code is not charged to the smaller size.
        small, large = (seconds(partial(attempt, n), patience=1) for n in (size, 10 * size))
        return [name, f"{size:,}", ms(small), ms(large), times(large / small)]

    header = ["What grows", "From", "ms", "ms at ten times", "Time"]
    table("Ten times the size", header, map(row, through.chosen(cases)))


def _peak_megabytes(through: Interfaces, request: dict[str, Any]) -> float:
    """The most that any one of the server's processes holds while it runs the request."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(through.http(request))
        while not job.done():
            wait([job], SECONDS_BETWEEN_READINGS)
            for process in through.server.family():
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
        job.result()
    return peak / 1e6


def _memory(through: Interfaces) -> None:
    cases: dict[str, tuple[int, dict[str, Any]]] = {
        "lease": (10**7, SMALL_MODELS["lease"](1.0).request),
        "A register of 1,000 risks": (2**17, line_items.risk_register(1.0).request),
        "A reservoir over 360 months": (2**19, time_steps.reservoir(1.0).request),
    }

    def row(name: str) -> list[str]:
        trials, request = cases[name]
        with Stack() as stack:  # A new server, since a process keeps some of the memory that earlier jobs took.
            fresh = Interfaces(stack.server())
            small, large = (_peak_megabytes(fresh, sized(request, n)) for n in (trials, 10 * trials))
        return [name, f"{trials:,}", f"{small:,.0f}", f"{large:,.0f}", times(large / small)]

    header = ["Model", "Trials", "Peak, MB", "At ten times", "Memory"]
    table("Memory at ten times the trials", header, map(row, through.chosen(cases)))


def growth(through: Interfaces) -> None:
    _time(through)
    _memory(through)
