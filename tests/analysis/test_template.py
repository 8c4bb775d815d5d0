"""Cases that run together from a template give what each gives in a run of its own."""

import numpy as np
import pytest
from tests.analysis.analysing import analyse, faults
from tests.modelling import assert_near, request

from quincunx.analysis.common.template import Template
from quincunx.analysis.simulation.job import SIMULATION
from quincunx.engine import compiled
from quincunx.engine.context import Context
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest

CONTEXT = Context(threads=1)
QUERIES = {
    "mean": "E(y)",
    "chance": "P(y > 2 * k)",
    "high": "quantile(y, 0.9)",
    "tail": "cvar(y, 0.9 | x < k)",
    "both": "E([y, k * 2])",
    "link": "corr(x, y)",
}
MODELS = {
    "arithmetic": "k * x + 1 / k",
    "switch": "5 * min(x + 3, k) + if(k > 1.7, x, -x)",
    "normal": "x + normal(k, k / 4)",
    "lognormal": "x + lognormal(mean=k, std=0.5)",
    "pert": "x + pert(0, k, 4)",
    "triangular": "x + triangular(0, k, 4)",
    "risk": "x + bernoulli(k / 10) * 3",
    "count": "x + poisson(k)",
    "terms": "x + sum_of(poisson(2), expon() * k)",
    "path": "last(iterate(150, x, 0.9 * prev + k * normal(0, 0.1)))",
    "long": "x + avg(repeat(200, max(normal(0, 1), k - 2)))",
}
VALUES = [1.0, 1.5, 2.25]


def body(y, k=1, **fields):
    model = {"variables": {"k": k, "x": "normal(0, 1)", "y": y}} | fields
    found = {"model": model, "outputs": ["y"], "queries": QUERIES, "settings": {"seed": 5, "samples": 4096}}
    return SimulationRequest.model_validate(found)


def numbers(value):
    if isinstance(value, dict):
        value = [member for key, member in value.items() if key != "drivers"]
    if isinstance(value, list | tuple):
        return [number for member in value for number in numbers(member)]
    return [np.nan if value is None else value]


def together(asked, values=VALUES):
    return Template.of(asked, ["k"], CONTEXT).estimate(np.array([values]), CONTEXT)


def assert_same(case, alone):
    for name, answer in case.answers().items():
        assert numbers(answer.model_dump()) == pytest.approx(
            numbers(alone.queries[name].model_dump()), 1e-5, 1e-7, True
        )
    own, expected = case.outputs()["y"], alone.outputs["y"]
    assert numbers(own.model_dump()) == pytest.approx(numbers(expected.model_dump()), 1e-5, 1e-6, True)
    drivers = {driver.input: driver for driver in own.drivers}
    for driver in expected.drivers:
        assert drivers[driver.input].importance == pytest.approx(driver.importance, abs=0.2)
        assert driver.importance < 0.1 or drivers[driver.input].sign == driver.sign


@pytest.mark.parametrize("name", MODELS)
def test_each_case_equals_a_run_with_constants(name):
    for k, case in zip(VALUES, together(body(MODELS[name])), strict=True):
        assert_same(case, SIMULATION.run(body(MODELS[name], k), CONTEXT))


@pytest.mark.parametrize(
    "fields",
    [
        {"given": ["x > -1"]},
        {"correlations": [{"pairs": [["x", "z", 0.5]]}]},
        {"correlations": [{"pairs": [["x", "z", 0.5]], "method": "composite"}]},
    ],
)
def test_conditions_and_correlations_that_no_parameter_moves_are_shared(fields):
    def asked(k):
        return body(None, variables={"k": k, "x": "normal(0, 1)", "z": "expon()", "y": "k * x + z"}, **fields)

    for k, case in zip(VALUES, together(asked(1)), strict=True):
        assert_same(case, SIMULATION.run(asked(k), CONTEXT))


@pytest.mark.parametrize(
    "y",
    [
        "x + normal(0, k)",
        "x + 1 / (k + 1)",
        "sqrt(k + abs(x) / 2)",
        "x + sum(repeat(200, normal(0, i + k + 0.5)))",
    ],
)
def test_only_the_case_at_fault_is_handed_back(y):
    assert [case is not None for case in together(body(y), [1.0, -1.0, 2.0])] == [True, False, True]


def test_a_hidden_risk_is_not_answered_with_a_tight_interval():
    asked = body("x + bernoulli(k * 1e-7) * 1e7").model_copy(update={"outputs": [], "queries": {"mean": "E(y)"}})
    assert Template.of(asked, ["k"], CONTEXT).answer(np.array([VALUES]), CONTEXT) == [None] * 3
    for k, case in zip(VALUES, together(asked), strict=True):
        found = case.replies["mean"].finding
        assert found.ci[0] < k < found.ci[1] < 10 * k
        assert found.caveat[0] == "unseen_risk"
    variables = {"k": 1, "y": "normal(0, 1) + bernoulli(k * 1e-7) * 1e7"}
    result = analyse(variables, sweep={"k": [2, 3]}, settings={"samples": 4096})
    assert result.scenarios["k=3"].outputs["y"].mean.ci[1] > 3


@pytest.mark.parametrize(
    "y", ["sum(repeat(k, normal(0, 1)))", "x + gamma(a=k)", "x + pareto(b=k)", "solve(t, t - k * x, -99, 99)"]
)
def test_there_is_no_template_where_a_value_decides_the_model(y):
    assert Template.of(body(y), ["k"], CONTEXT) is None


def test_a_sweep_is_refused_for_one_bad_value_before_it_runs():
    found = faults({"k": 1, "y": "normal(0, k)"}, sweep={"k": [1, 2, -3]})
    assert ["k=-3" in detail for detail in found.values()] == [True]


def test_an_element_can_be_swept_and_chosen():
    variables = {"v": [1, 2], "y": "normal(0, 1) + v[0] - (v[1] - 3)^2"}
    goal = {"maximize": "E(y)", "over": {"v[1]": [0, 9]}}
    result = analyse(variables, sweep={"v[0]": [5, 7]}, optimize=goal, settings={"samples": 4096})
    assert result.scenarios["v[0]=7"].mean_differences["y"].value == pytest.approx(6)
    assert result.optimum.variables["v[1]"] == pytest.approx(3, abs=0.01)


def test_a_request_is_lowered_once_for_its_check_its_run_and_other_seeds(monkeypatch):
    lowerings, lower = [], compiled.lower
    monkeypatch.setattr(compiled, "lower", lambda *args: lowerings.append(args) or lower(*args))
    variables = {"only_here": "normal(3, 2)"}
    accepted = SIMULATION.check(request(variables, samples=64), Limits()).request
    first = SIMULATION.run(accepted, CONTEXT)
    other = SIMULATION.run(request(variables, outputs=["only_here"], samples=128, seed=2), CONTEXT)
    SIMULATION.check(request(variables, samples=256), Limits())
    assert len(lowerings) == 1
    assert (first.seed, first.samples, other.seed, other.samples) == (1, 64, 2, 128)
    assert SIMULATION.run(request({"only_here": "normal(9, 2)"}), CONTEXT).outputs["only_here"].mean.value > 8


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("risk", "chance"),
    [("bernoulli(k)", lambda k: k), ("(uniform(0, 1) < k) * bernoulli(0.5)", lambda k: k / 2)],
)
def test_each_value_of_a_sweep_allows_for_its_own_risk(risk, chance, seed):
    values = [1e-9, 1e-7, 1e-5, 1e-3, 0.1]
    variables = {"k": 0.5, "y": f"normal(0, 1) + {risk} * 1e9"}
    result = analyse(variables, sweep={"k": values}, settings={"samples": 4096, "seed": seed})
    for k, scenario in zip(values, result.scenarios.values(), strict=True):
        assert_near(scenario.outputs["y"].mean, chance(k) * 1e9)
