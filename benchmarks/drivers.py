"""What drivers cost, as CPU time in one process.

python -m benchmarks.drivers
"""

from benchmarks.timing import processor_ms, table

from quincunx.analysis.estimates import requested
from quincunx.analysis.simulation.job import SIMULATION
from quincunx.engine.context import Context

ITEMS = {f"x{k}": f"pert(1, {2 + k % 7}, {10 + k % 5})" for k in range(2000)}
SMALL = {"price": "normal(10, 1)", "units": "poisson(400)", "cost": "pert(2, 3, 5)", "fixed": 2000}
SMALL["y"] = "units * (price - cost) - fixed"
JOBS = {
    "3 inputs": (SMALL, 65_536, {}),
    "100 inputs": ({"x": "repeat(100, uniform(0, 1))", "y": "sum(x)"}, 65_536, {}),
    "2,000 PERTs as variables": ({**ITEMS, "y": " + ".join(ITEMS)}, 16_384, {}),
    "2,000 PERTs as a vector": ({"x": f"pert(1, {[2 + k % 7 for k in range(2000)]}, 10)", "y": "sum(x)"}, 16_384, {}),
    "A path of 8,760 steps": (
        {"drift": "normal(0, 0.01)", "path": "iterate(8760, 0, prev + drift + normal(0, 1))", "y": "path[-1]"},
        16_384,
        {},
    ),
    "200 outputs": ({**SMALL, "y": "repeat(200, units * (price - cost) - i)"}, 65_536, {}),
    "A sweep of 200 values": (SMALL, 16_384, {"sweep": {"fixed": list(range(200))}}),
}


def milliseconds(variables: dict, samples: int, fields: dict) -> tuple[float, float]:
    """Of the whole job, and of its drivers."""
    body = {"model": {"variables": variables}, "outputs": ["y"], "settings": {"samples": samples, "seed": 1}, **fields}
    context = Context(threads=1)

    def job() -> None:
        SIMULATION.run(SIMULATION.check(SIMULATION.request.model_validate(body), context.limits).request, context)

    return processor_ms(job, requested, "drivers")


def row(name: str) -> list[str]:
    whole, own = min(milliseconds(*JOBS[name]) for _ in range(3))
    return [name, f"{JOBS[name][1]:,}", f"{whole:,.1f}", f"{own:,.1f}"]


if __name__ == "__main__":
    table("What drivers cost", ["Job", "Trials", "Whole job, ms", "Drivers, ms"], map(row, JOBS))
