"""Plain simulations: against NumPy and other libraries, across samplers and sizes, and to a given accuracy."""

import math
import statistics
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from benchmarks.models.small import MODELS, ask, summarise
from benchmarks.tables.peers import PEERS
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times

from quincunx.engine.context import cores

SIZES = {"10^4": 10**4, "2^20": 2**20, "2^24": 2**24}
LONGEST_PEER = 40
"""A size is left out where NumPy would take more seconds than this."""
RNG = np.random.default_rng()


def ours(through: Interfaces, name: str, samples: int, **settings: str) -> float:
    return seconds(lambda k: through.http(sized(MODELS[name](k).request, samples, **settings)))


def numpy(name: str, samples: int) -> float:
    def attempt(k: float):
        twin = MODELS[name](k).twin
        return lambda: summarise(twin(RNG, samples))

    return seconds(attempt)


def models(through: Interfaces) -> None:
    def rows() -> Iterator[list[str]]:
        for name in MODELS:
            row, per_trial = [name], 0.0
            for samples in SIZES.values():
                if per_trial * samples > LONGEST_PEER:
                    row += ["", "", ""]
                    continue
                theirs, mine = numpy(name, samples), ours(through, name, samples)
                row, per_trial = [*row, ms(mine), ms(theirs), times(theirs / mine)], theirs / samples
            yield row

    header = [text for size in SIZES for text in (f"{size}: ms", "NumPy", "gain")]
    table("Against hand-written NumPy", ["Model", *header], rows())


def libraries(through: Interfaces) -> None:
    gains: dict[str, list[float]] = {peer: [] for peer in PEERS}

    def rows() -> Iterator[list[str]]:
        for name in (name for name in MODELS if MODELS[name](1).peer):
            mine, cells = ours(through, name, 2**20), dict.fromkeys(PEERS, "")
            for peer, sample in PEERS.items():
                with suppress(KeyError):
                    theirs = seconds(lambda k, s=sample, m=MODELS[name]: lambda: summarise([s(m(k).peer, 2**20)]))
                    gains[peer].append(theirs / mine)
                    cells[peer] = times(theirs / mine)
            yield [name, ms(mine), *cells.values()]
        yield ["Geometric mean", "", *(times(statistics.geometric_mean(found)) for found in gains.values())]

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
        samples, case = 2**10, MODELS[name](1)
        while True:
            found = [next(iter(through.http(sized(case.request, samples))()["outputs"].values())) for _ in range(9)]
            mean, std = found[0]["mean"]["value"], found[0]["std"]["value"]
            if math.sqrt(statistics.fmean(each["mean"]["se"] ** 2 for each in found)) <= 1e-5 * mean:
                break
            samples *= 2
        needed, mine = (std / mean / 1e-5) ** 2, ours(through, name, samples)
        theirs = seconds(lambda k: lambda: case.twin(RNG, 2**16)[0].mean()) * needed / 2**16
        return [name, f"{samples:,}", ms(mine), f"{needed:.1e}", ms(theirs), times(theirs / mine)]

    header = ["Model", "Trials", "ms", "NumPy's trials", "NumPy, ms (extrapolated)", "gain"]
    table("To a standard error of 1e-5 of the mean", header, map(row, ("braking", "lease", "savings")))


def growth(through: Interfaces) -> None:
    def variables(n: int, k: float):
        items = {f"x{j}": f"normal({j * k}, 1)" for j in range(n)}
        return through.http(sized(ask({**items, "total": " + ".join(items)}), 2**16))

    def data(n: int, k: float):
        return through.http({"data": RNG.gamma(3 * k, 1, n).tolist(), "families": ["gamma", "lognorm"]}, "fit")

    cases = {
        "Trials": (10**7, lambda n, k: through.http(sized(MODELS["lease"](k).request, n))),
        "Variables": (1000, variables),
        "Steps": (1000, lambda n, k: through.http(ask({"x": f"iterate({n}, 0, 0.9 * prev + normal({k}, 1))[-1]"}))),
        "Data in a fit": (10**4, data),
    }

    def row(name: str) -> list[str]:
        size, attempt = cases[name]
        small, large = (seconds(partial(attempt, n), patience=3) for n in (size, 10 * size))
        return [name, f"{size:,}", ms(small), ms(large), times(large / small)]

    table("Ten times the size", ["What grows", "From", "ms", "ms at ten times", "Time"], map(row, cases))


def per_draw(through: Interfaces) -> None:
    def row(text: str) -> list[str]:
        def took(count: int) -> float:
            return seconds(lambda k: through.http(sized(ask({"x": f"sum(repeat({count}, {text}))"}), 2**22)))

        return [f"`{text}`", f"{(took(60) - took(10)) / 50 / 2**22 * cores() * 1e9:.1f}"]

    texts = ["uniform(0, 1)", "normal(0, 1)", "lognorm(s=1)", "pert(1, 2, 7)", "t(df=5)", "poisson(20)"]
    table("One more draw, added to a sum", ["Draw", "ns on one core"], map(row, [*texts, "gamma(a=uniform(1, 5))"]))
