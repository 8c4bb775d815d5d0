"""What the probe of the tails costs, as CPU time in one process, and how often its intervals cover.

python -m benchmarks.tails [costs | coverage]
"""

import statistics
import sys

from benchmarks.timing import processor_ms, table
from tests.analysis.analysing import analyse
from tests.analysis.test_unseen_risks import BARRIERS, NOISE, RISKS

from quincunx.engine import collector

REGISTER = "sum(repeat({}, bernoulli(0.1) * lognormal(mean=10, std=10)))"
JOBS = {
    "No switch": {"y": "normal(10, 1) * lognormal(mean=400, std=50) - pert(2, 3, 5)"},
    "A register of 100 risks": {"y": REGISTER.format(100)},
    "The later of two paths": {"y": "max(pert(2, 3, 5) + pert(1, 2, 6), normal(5, 1))"},
    "A long-tailed excess": {"y": "max(lognorm(s=1) - 3, 0)"},
    "A layer on 40 claims": {"y": "sum_of(poisson(40), clip(lognormal(mu=2.5, sigma=1.3) - 100, 0, 400))"},
    "2,000 thresholds": {"y": " + ".join(f"max(normal({k % 7}, 1), 3)" for k in range(2000))},
    "Two barriers, found": BARRIERS,
    "Three barriers in a register of 100, found": {
        "y": f"{REGISTER.format(100)} + 1e7 * prod(repeat(3, bernoulli(0.01)))"
    },
    "Four of sixty, found": {"y": f"{NOISE} + {RISKS['four of sixty'][0]}"},
}
SEEDS = 200


def milliseconds(variables: dict, seed: int) -> tuple[float, float]:
    """Of the whole job, and of its probe."""
    return processor_ms(lambda: analyse(variables, outputs=["y"], settings={"seed": seed}), collector, "probe_tails")


def costs() -> None:
    def row(name: str) -> list[str]:
        whole, own = map(statistics.median, zip(*(milliseconds(JOBS[name], seed) for seed in range(5)), strict=True))
        return [name, f"{whole:,.1f}", f"{own:,.2f}"]

    table("What the probe costs", ["Job", "Whole job, ms", "Probe, ms"], map(row, JOBS))


def coverage() -> None:
    def row(name: str) -> list[str]:
        risk, effect = RISKS[name]
        variables, asked = {"y": f"{NOISE} + {risk}"}, {"outputs": [], "queries": {"q": "E(y)"}}
        results = [analyse(variables, settings={"seed": seed}, **asked) for seed in range(SEEDS)]
        covered = sum(bool((ci := each.queries["q"].ci) and ci[0] <= 1 + effect <= ci[1]) for each in results)
        return [name, f"{covered / SEEDS:.3f}", f"{sum(bool(each.warnings) for each in results) / SEEDS:.3f}"]

    table("How often the intervals cover", ["Risk", f"Share of {SEEDS} seeds that cover", "That warn"], map(row, RISKS))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["costs", "coverage"]:
        {"costs": costs, "coverage": coverage}[name]()
