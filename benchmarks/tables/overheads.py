"""How checks, sweeps and outputs scale."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from benchmarks.models.large.time_steps import path
from benchmarks.tables.features import newsvendor
from benchmarks.timing import Interfaces, ms, seconds, sized, table


def _newsvendor(k: float, **fields: Any) -> dict[str, Any]:
    return newsvendor(8192, k, queries={"mean": "E(profit)", "loss": "P(profit < 0)"}, **fields)


def _outputs(k: float, count: int) -> dict[str, Any]:
    variables = {"x": f"normal({k}, 1)", "z": "uniform(0, 1)"} | {f"y{j}": f"x + {j + 1} * z" for j in range(count)}
    return sized({"model": {"variables": variables}}, 10_000)


def overheads(through: Interfaces) -> None:
    def checked(request: dict[str, Any], answer: bytes) -> Any:
        body = json.dumps(sized(request, 1024)).encode()
        through.fresh()

        def call() -> None:
            assert answer in through.exchange("/v1/validate", body)

        return call

    def nested(k: float) -> dict[str, Any]:
        return {"variables": {"y": f"sum(repeat(5000, sum(repeat(5000, sum(repeat(5000, normal({k}, 1)))))))"}}

    sweep = {"order": np.linspace(50, 150, 200).tolist()}
    attempts = {
        "Checking a path of 100 steps": lambda k: checked(path(100, k), b'"outputs"'),
        "Checking a path of 100,000 steps": lambda k: checked(path(100_000, k), b'"outputs"'),
        "Running that path, 1,024 trials": lambda k: through.http(sized(path(100_000, k), 1024)),
        "Refusing `repeat` nested past the limit": lambda k: checked({"model": nested(k)}, b"max_elements"),
        "A job with two queries, 8,192 trials": lambda k: through.http(_newsvendor(k)),
        "The same, swept over 200 values": lambda k: through.http(_newsvendor(k, sweep=sweep)),
        "That sweep with `outputs: []`": lambda k: through.http(_newsvendor(k, sweep=sweep, outputs=[])),
        "1 output, 10,000 trials": lambda k: through.http(_outputs(k, 1)),
        "201 outputs": lambda k: through.http(_outputs(k, 201)),
    }
    rows: Iterator[list[str]] = ([name, ms(seconds(attempt))] for name, attempt in attempts.items())
    table("Checks, sweeps and outputs", ["Work", "ms"], rows)
