"""A job compiles its model once, and sharing that code changes no number."""

import numpy as np
import pytest

from quincunx.analysis.simulation.job import SIMULATION
from quincunx.engine.context import Context
from quincunx.engine.machine import reuse
from quincunx.engine.machine.program import Program
from quincunx.graph.loops import Axis, total
from quincunx.graph.nodes import Node
from quincunx.schemas.limits import Limits

LINES = {f"x{k}": f"max(normal({k}, 3), 0) * (uniform(0, 1) < 0.3)" for k in range(20)}
PERTS = {f"x{k}": f"pert(0, {1 + k / 50}, 9)" for k in range(140)}
TASKS = {"columns": {"low": [1] * 120, "high": list(range(2, 122)), "after": ["", *map(str, range(1, 120))]}}
SCHEDULE = {"y": "max(earliest_finish(uniform(t.low, t.high), t.after))"}
REQUESTS = {
    "a query": {"model": {"variables": LINES | {"y": " + ".join(LINES)}}, "queries": {"over": "P(y > 50)"}},
    "two outputs": {"model": {"variables": LINES | {"z": " + ".join(LINES), "y": "z * x1"}}, "outputs": ["z", "y"]},
    "a schedule": {"model": {"variables": SCHEDULE, "tables": {"t": TASKS}}},
    "more PERTs than tables": {"model": {"variables": PERTS | {"z": "+".join(PERTS), "y": "+".join(reversed(PERTS))}}},
}


def result(name):
    request = SIMULATION.request.model_validate(REQUESTS[name] | {"settings": {"samples": 2048, "seed": 1}})
    return SIMULATION.run(SIMULATION.check(request, Limits()).request, Context())


@pytest.mark.parametrize("name", REQUESTS)
def test_the_result_is_that_of_separate_compilations(name, monkeypatch):
    shared = result(name)
    monkeypatch.setattr(reuse, "_serves", lambda compiled, roots: False)
    assert result(name) == shared


@pytest.mark.parametrize("name", ["a query", "two outputs", "a schedule"])
def test_the_trials_the_probe_and_the_drivers_share_one_compilation(name, monkeypatch):
    compiled, compiler = [], reuse.Compiler

    def counted(roots, *arguments):
        compiled.extend(root for root in roots if root.owner == "y" and root.op != "uniform")
        return compiler(roots, *arguments)

    monkeypatch.setattr(reuse, "Compiler", counted)
    assert result(name).outputs["y"].drivers
    assert len(compiled) == 1


def test_a_draw_in_a_loop_reads_a_supplied_row_at_each_step():
    index = Axis(3, looped=True).index
    draw = Node("indexed", (Node("uniform", data="u"), index), (3,))
    rows = np.random.default_rng(1).random((5, 7))
    found = Program([total("add", draw * (index + 1), index)], Limits(), {draw: 1}).at(rows)
    np.testing.assert_allclose(found[0], [1, 2, 3] @ rows[1:4], rtol=1e-15)
