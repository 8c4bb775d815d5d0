"""Effective samples a second from a posterior, against emcee and PyMC, and how often the intervals cover.

python -m benchmarks.calibration [speed | coverage | size]

Quincunx is timed from the HTTP request to the answer, on a warm server. The peers start at the true values, and are
timed without their compile time. Their effective samples are ArviZ's bulk ESS, for the worst unknown.
`PEERS_PYTHON` names the interpreter that has them, and `SEEDS` sets the number of runs for coverage.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.timing import Interfaces, table, times
from tests.engine.evidence import posteriors
from tests.harness import Stack

SEEDS = int(os.environ.get("SEEDS", "100"))
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", ".venv-calibration/bin/python")


def curve() -> dict[str, Any]:
    x = np.linspace(0, 20, 50)
    y = np.random.default_rng(0).normal(90 / (1 + np.exp(-0.5 * (x - 9))), 3)
    variables = {
        "top": "normal(100, 30)",
        "speed": "lognormal(mu=-1, sigma=1)",
        "middle": "normal(10, 5)",
        "noise": "lognormal(mu=1, sigma=1)",
    }
    return posteriors.model(variables, "normal(top / (1 + exp(-speed * (t.x - middle))), noise) == t.y", x=x, y=y)


def with_quincunx(model: dict[str, Any], through: Interfaces) -> tuple[float, float]:
    """The effective samples and the seconds."""
    call = through.http({"model": model, "outputs": list(model["variables"])})
    started = time.perf_counter()
    return call()["effective_samples"], time.perf_counter() - started


def with_peers(name: str, model: dict[str, Any]) -> list[list[float]]:
    command = [PEERS_PYTHON, "-P", Path(__file__).with_name("peers.py")]
    problem = json.dumps([name, model["tables"]["t"]["columns"]])
    return json.loads(subprocess.run(command, input=problem, text=True, check=True, stdout=subprocess.PIPE).stdout)


def speed() -> None:
    models = {"curve": curve(), "regression": posteriors.regression(slopes=8, rows=1000).model}
    with Stack() as stack:
        through = Interfaces(stack.server())
        with_quincunx(curve(), through)
        ours = [np.median([with_quincunx(each, through) for _ in range(3)], axis=0) for each in models.values()]
    rows = []
    for (name, model), own in zip(models.items(), ours, strict=True):
        rates = [samples / seconds for samples, seconds in (own, *with_peers(name, model))]
        title = f"{len(model['variables'])}-parameter {name}, {len(model['tables']['t']['columns']['y']):,} points"
        rows.append([title, f"{own[1]:.2f}", *(f"{rate:,.0f}" for rate in rates), times(rates[0] / max(rates[1:]))])
    table("Effective samples a second", ["Model", "Seconds", "Quincunx", "emcee", "PyMC", "Ratio"], rows)


def coverage() -> None:
    def row(name: str) -> list[str]:
        known = posteriors.KNOWN[name]()
        runs = [posteriors.calibrate(known.model, known.answers, settings={"seed": seed}) for seed in range(SEEDS)]
        pairs = [pair for run in runs for pair in zip(run.queries.values(), known.answers.values(), strict=True)]
        covered = np.mean([bool(found.ci and found.ci[0] <= truth <= found.ci[1]) for found, truth in pairs])
        shares = [run.effective_samples / run.samples for run in runs]
        return [name, f"{covered:.1%}", f"{np.median(shares):.0%}", f"{min(shares):.0%}"]

    header = ["Model", "Intervals that cover", "Effective share, median", "Least"]
    table(f"Coverage over {SEEDS} seeds", header, map(row, posteriors.KNOWN))


def size() -> None:
    known, started = posteriors.regression(slopes=18, rows=10_000), time.process_time()
    result = posteriors.calibrate(known.model, known.answers)
    row = ["20 unknowns, 10,000 points", f"{time.process_time() - started:.1f}", f"{result.effective_samples:,.0f}"]
    table("A large regression", ["Model", "CPU seconds", "Effective samples"], [row])


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["speed"]:
        {"speed": speed, "coverage": coverage, "size": size}[chosen]()
