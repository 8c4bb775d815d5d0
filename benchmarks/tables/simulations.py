"""Plain simulations: against other libraries, across samplers and families, and to a given accuracy."""

import math
import statistics
from collections.abc import Iterator
from contextlib import suppress

from benchmarks.models.case import ask
from benchmarks.models.small import SMALL_MODELS
from benchmarks.models.twins import numpy_twin, summarise
from benchmarks.tables.peers import PEERS
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times

from quincunx.engine.context import cores


def ours(through: Interfaces, name: str, samples: int, **settings: str) -> float:
    return seconds(lambda k: through.http(sized(SMALL_MODELS[name](k).request, samples, **settings)))


def libraries(through: Interfaces) -> None:
    gains: dict[str, list[float]] = {peer: [] for peer in PEERS}

    def theirs(name: str, peer: str) -> float:
        return seconds(lambda k: lambda: summarise([PEERS[peer](SMALL_MODELS[name](k).objects, 2**20)]))

    def rows() -> Iterator[list[str]]:
        for name in (name for name in through.chosen(SMALL_MODELS) if SMALL_MODELS[name](1.0).objects):
            mine, cells = ours(through, name, 2**20), dict.fromkeys(PEERS, "")
            for peer in PEERS:
                with suppress(KeyError):
                    gains[peer].append(theirs(name, peer) / mine)
                    cells[peer] = times(gains[peer][-1])
            yield [name, ms(mine), *cells.values()]
        means = (statistics.geometric_mean(found) if found else None for found in gains.values())
        yield ["Geometric mean", "", *map(times, means)]

    table("Against other libraries, at 2^20 trials", ["Model", "ms", *PEERS], rows())


def samplers(through: Interfaces) -> None:
    def row(name: str, samples: int) -> list[str]:
        sobol = ours(through, name, samples, sampler="sobol")
        others = (ours(through, name, samples, sampler=sampler) / sobol for sampler in ("lhs", "halton", "random"))
        return [f"{name}, {samples:,} trials", ms(sobol), *(f"{ratio:.2f}" for ratio in others)]

    cases = [("lease", 2**20), ("lease", 2**24), ("ten-tasks", 10**6), ("queue", 600_000), ("thousand-inputs", 2**18)]
    table(
        "Time of each sampler over Sobol's", ["Model", "Sobol, ms", "lhs", "halton", "random"], (row(*c) for c in cases)
    )


def accuracy(through: Interfaces) -> None:
    def row(name: str) -> list[str]:
        samples, case = 2**10, SMALL_MODELS[name](1.0)
        while True:
            found = [next(iter(through.http(sized(case.request, samples))()["outputs"].values())) for _ in range(9)]
            mean, std = found[0]["mean"]["value"], found[0]["std"]["value"]
            if math.sqrt(statistics.fmean(each["mean"]["se"] ** 2 for each in found)) <= 1e-5 * mean:
                break
            samples *= 2
        needed, mine = (std / mean / 1e-5) ** 2, ours(through, name, samples)
        theirs = seconds(lambda k: lambda: numpy_twin(case, 2**16)()[0].mean()) * needed / 2**16
        return [name, f"{samples:,}", ms(mine), f"{needed:.1e}", ms(theirs), times(theirs / mine)]

    header = ["Model", "Trials", "ms", "NumPy's trials", "NumPy, ms (extrapolated)", "gain"]
    table("To a standard error of 1e-5 of the mean", header, map(row, ("braking", "lease", "savings")))


def per_draw(through: Interfaces) -> None:
    def row(text: str) -> list[str]:
        def took(count: int) -> float:
            return seconds(lambda k: through.http(sized(ask({"x": f"sum(repeat({count}, {text}))"}), 2**22)))

        return [f"`{text}`", f"{(took(60) - took(10)) / 50 / 2**22 * cores() * 1e9:.1f}"]

    texts = ["uniform(0, 1)", "normal(0, 1)", "lognorm(s=1)", "pert(1, 2, 7)", "t(df=5)", "poisson(20)"]
    table("One more draw, added to a sum", ["Draw", "ns on one core"], map(row, [*texts, "gamma(a=uniform(1, 5))"]))
