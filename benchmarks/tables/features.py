"""Each feature through HTTP, the client and the CLI, beside the fastest peer that does the same."""

import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import probabilit
import pyarrow as pa
from benchmarks.models.case import RNG, ask
from benchmarks.models.small import SMALL_MODELS
from benchmarks.models.twins import answering, numpy_twin, summarise
from benchmarks.timing import Attempt, Interfaces, ms, seconds, sized, table, times, warmed
from pyarrow import csv, parquet
from SALib.analyze import sobol as salib_analyze
from SALib.sample import sobol as salib_sample
from scipy import optimize, stats
from tests.harness import QUINCUNX, Stack, lease

SIZES = {"10^4": 10**4, "2^20": 2**20, "2^24": 2**24}
FAMILIES = ["norm", "gamma", "lognorm", "weibull_min", "gumbel_r", "logistic"]


class Feature(NamedTuple):
    name: str
    request: Callable[[float], Any]
    peer_name: str = ""
    peer: Attempt | None = None
    kind: str = "simulation"


def lognormals(samples: int, method: str, k: float) -> Any:
    names = [f"x{j}" for j in range(10)]
    group = {"variables": names, "matrix": (0.8 + 0.2 * np.eye(10)).tolist(), "method": method}
    variables = {**dict.fromkeys(names, f"lognorm(s={k})"), "total": " + ".join(names)}
    return sized(ask(variables, correlations=[group]), samples)


def their_lognormals(samples: int, correlator: str, k: float, seed: int = 1) -> list[Any]:
    nodes = [probabilit.Distribution("lognorm", s=k) for _ in range(10)]
    total = sum(nodes).correlate(*nodes, corr_mat=0.8 + 0.2 * np.eye(10))
    total.sample(samples, random_state=seed, method="sobol", correlator=correlator)
    return nodes


def broken_matrix(size: int) -> np.ndarray:
    upper = np.triu(RNG.uniform(-1, 1, (size, size)), 1)
    return upper + upper.T + np.eye(size)


def mixed_group(size: int, k: float) -> Any:
    kinds = ["normal({}, 1)", "gamma(a={})", "poisson({})", "pert(0, {}, 9)", "binom(9, 1 / {})"]
    variables = {f"x{j}": kinds[j % 5].format((2 + j / size) * k) for j in range(size)}
    group = {"variables": list(variables), "matrix": (0.3 + 0.7 * np.eye(size)).tolist()}
    return sized(ask({**variables, "total": " + ".join(variables)}, correlations=[group]), 1024)


def ishigami(samples: int, k: float) -> Any:
    variables = {**dict.fromkeys("abc", "uniform(-pi, pi)"), "y": f"sin(a) + {7 * k} * sin(b)^2 + 0.1 * c^4 * sin(a)"}
    return sized(ask(variables), samples) | {"sensitivity": {"method": "sobol"}}


def salib(samples: int, k: float) -> None:
    problem = {"num_vars": 3, "names": list("abc"), "bounds": [[-np.pi, np.pi]] * 3}
    a, b, c = salib_sample.sample(problem, samples, calc_second_order=False).T
    salib_analyze.analyze(problem, np.sin(a) * (1 + 0.1 * c**4) + 7 * k * np.sin(b) ** 2, calc_second_order=False)


def goodness_of_fit(values: np.ndarray) -> None:
    for name in FAMILIES:
        known = {"loc": 0} if name in ("gamma", "lognorm", "weibull_min") else None
        stats.goodness_of_fit(getattr(stats, name), values, known_params=known, statistic="ad", n_mc_samples=999)


def newsvendor(samples: int, k: float, **fields: Any) -> Any:
    variables = {"demand": f"normal({100 * k}, 20)", "order": 100, "profit": "5 * min(demand, order) - 3 * order"}
    return sized(ask(variables, queries={"mean": "E(profit)"}), samples) | fields


def their_optimum(samples: int, k: float) -> None:
    demand = RNG.normal(100 * k, 20, samples)
    optimize.differential_evolution(lambda x: 3 * x[0] - 5 * np.minimum(demand, x[0]).mean(), [(0, 200)])


def their_scenarios(samples: int, k: float) -> None:
    demand = RNG.normal(100 * k, 20, samples)
    summarise([5 * np.minimum(demand, order) - 3 * order for order in (100, 60, 80, 120, 140)])


def later(function: Callable[..., Any], *args: Any) -> Attempt:
    return lambda k: partial(function, *args, k)


def features() -> Iterator[Feature]:
    for size, n in SIZES.items():
        twin = partial(lambda n, k: answering(numpy_twin, SMALL_MODELS["lease"](k), n), n)
        yield Feature(f"lease, {size}", lambda k, n=n: sized(SMALL_MODELS["lease"](k).request, n), "NumPy", twin)
    for label, n, method, theirs in [
        ("composite, 999", 999, "composite", "composite"),
        ("Iman-Conover, 2^20", 2**20, "iman_conover", "imanconover"),
        ("auto, 2^20", 2**20, "auto", "imanconover"),
    ]:
        yield Feature(
            f"10 lognormals, {label}", partial(lognormals, n, method), "probabilit", later(their_lognormals, n, theirs)
        )
    yield Feature("Set-up of 200 mixed correlated inputs", partial(mixed_group, 200))
    yield Feature(
        "Nearest matrix, 200 x 200",
        lambda k: {"matrix": broken_matrix(200).tolist()},
        "probabilit",
        lambda k: partial(probabilit.correlation.nearest_correlation_matrix, broken_matrix(200)),
        "nearest-correlation",
    )
    for size, n in {"2^13": 2**13, "2^16": 2**16, "2^20": 2**20}.items():
        yield Feature(f"Sobol indices of Ishigami, {size}", partial(ishigami, n), "SALib", later(salib, n))
    yield Feature(
        "Shapley effects of Ishigami, 2^16", lambda k: ishigami(2**16, k) | {"sensitivity": {"method": "shapley"}}
    )
    for n in (700, 10_000):
        yield Feature(
            f"Fit of 6 families, {n:,} values",
            lambda k, n=n: {"data": RNG.gamma(4 * k, 7, n).tolist(), "families": FAMILIES},
            "scipy",
            lambda k, n=n: partial(goodness_of_fit, RNG.gamma(4 * k, 7, n)),
            "fit",
        )
    for size, n in SIZES.items():
        sweep = partial(newsvendor, n, sweep={"order": [60, 80, 120, 140]})
        yield Feature(f"4 scenarios, {size}", sweep, "NumPy", later(their_scenarios, n))
        best = partial(newsvendor, n, optimize={"maximize": "E(profit)", "over": {"order": [0, 200]}})
        yield Feature(f"Optimum, {size}", best, "scipy", later(their_optimum, n))
        alone = partial(best, outputs=[], queries={})
        yield Feature(f"Optimum alone, {size}", alone, "scipy", later(their_optimum, n))
    options = {"a": "normal(1, 3)", "b": "normal(0, 4)", "invest": "a + b", "wait": 0}
    yield Feature(
        "Decision, 2^20", lambda k: sized(ask(options), 2**20) | {"decision": {"maximize": ["invest", "wait"]}}
    )
    rare = lambda k: ask(options, queries={"p": f"P(invest > {31 * k})"})  # noqa: E731
    yield Feature("Rare event of 1e-9, 2^16", lambda k: sized(rare(k), 2**16, rare_events=True))
    yield Feature("Exact answer, 10^4", lambda k: sized(rare(k / 10), 10**4, exact=True))
    precision = {"query": "loss", "relative": 1e-3}
    yield Feature(
        "lease to a precision of 0.1%", lambda k: sized(SMALL_MODELS["lease"](k).request, 10**8, precision=precision)
    )


def interfaces(through: Interfaces) -> None:
    def row(feature: Feature) -> list[str]:
        ways = [through.http, through.client, *([through.cli] if feature.kind in ("simulation", "fit") else [])]
        mine = [seconds(lambda k, way=way: way(feature.request(k), feature.kind)) for way in ways]
        theirs = seconds(feature.peer) if feature.peer else None
        return [
            feature.name,
            *map(ms, [*mine, None][:3]),
            feature.peer_name,
            ms(theirs),
            times(theirs and theirs / mine[0]),
        ]

    header = ["Work", "HTTP, ms", "Client", "CLI", "Peer", "Peer, ms", "gain by HTTP"]
    table("Features and interfaces", header, map(row, features()))


def errors(through: Interfaces) -> None:
    def rmse(matrix: Any) -> float:
        return float(np.sqrt(np.mean((np.array(matrix)[np.triu_indices(10, 1)] - 0.8) ** 2)))

    mine = [through.http(lognormals(999, "composite", 1))()["correlations"][0]["achieved"]["pearson"] for _ in range(9)]
    theirs = [np.corrcoef([node.samples_ for node in their_lognormals(999, "composite", 1, s)]) for s in range(5)]
    matrix = broken_matrix(200)
    nearest = through.http({"matrix": matrix.tolist()}, "nearest-correlation")()["matrix"]
    distances = [
        np.linalg.norm(m - matrix) for m in (nearest, probabilit.correlation.nearest_correlation_matrix(matrix))
    ]
    rows = [
        ["Composite, 999 trials: median RMSE", *(f"{np.median(list(map(rmse, runs))):.5f}" for runs in (mine, theirs))],
        ["Nearest matrix, 200 x 200: distance", *(f"{distance:.5f}" for distance in distances)],
    ]
    table("How near the correlators come", ["Measure", "Quincunx", "probabilit"], rows)


def downloads(through: Interfaces) -> None:
    def fetch(tail: str, k: float) -> Callable[[], bytes]:
        job = through.server.run(sized(SMALL_MODELS["lease"](k).request, 2**20))
        through.fresh()
        return partial(through.exchange, f"/v1/jobs/{job['id']}/{tail}")

    def written(write: Callable[..., None], k: float) -> None:
        write(pa.table({"savings": numpy_twin(SMALL_MODELS["lease"](k), 2**20)()[0]}), io.BytesIO())

    def row(name: str, tail: str, write: Callable[..., None] | None) -> list[str]:
        mine, theirs = seconds(partial(fetch, tail), patience=2), write and seconds(later(written, write))
        return [name, ms(mine), ms(theirs), times(theirs and theirs / mine)]

    cases = [
        ("Draws as CSV", "samples?variables=savings", csv.write_csv),
        ("Draws as Parquet", "samples?variables=savings&format=parquet", parquet.write_table),
        ("Report", "report", None),
    ]
    table(
        "Downloads of lease, 2^20 trials", ["What", "HTTP, ms", "NumPy and pyarrow", "gain"], (row(*c) for c in cases)
    )


def start_up(through: Interfaces) -> None:
    def first_result(**settings: str) -> float:
        with Stack() as stack:
            started = time.perf_counter()
            stack.server(**settings).run(lease())
            return time.perf_counter() - started

    def process(*command: str) -> str:
        return ms(seconds(lambda k: warmed(*command), 3))

    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        cold = first_result()
    through.fresh()
    health = seconds(lambda k: lambda: [through.exchange("/healthz") for _ in range(100)]) / 100
    small = seconds(lambda k: through.http(sized(SMALL_MODELS["lease"](k).request, 10**4)))
    by_httpx = seconds(lambda k: lambda: [through.server.client.get("/healthz") for _ in range(100)]) / 100
    by_client = seconds(lambda k: through.client(sized(SMALL_MODELS["lease"](k).request, 10**4)))
    rows = [
        ["`/healthz` round trip, by `http.client`", f"{health * 1e3:.2f}"],
        [f"lease, 10^4 trials, by `http.client`: {small / health:.0f} round trips", ms(small)],
        ["`/healthz` round trip, by httpx", f"{by_httpx * 1e3:.2f}"],
        [f"lease, 10^4 trials, by the Python client: {by_client / by_httpx:.0f} round trips", ms(by_client)],
        ["`quincunx serve` to a first result, kernels not yet compiled", ms(cold)],
        ["The same on a later start", ms(first_result())],
        [
            "`quincunx run` in process, 10^4 trials",
            process(QUINCUNX, "run", "examples/lease.json", "--samples", "10000"),
        ],
        ["`import quincunx.client`", process(sys.executable, "-c", "import quincunx.client")],
        ["`import numpy`", process(sys.executable, "-c", "import numpy")],
    ]
    table("Latency and start-up", ["Measure", "ms"], rows)
