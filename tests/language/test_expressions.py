import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.modelling import answer, assert_near, draws, refusal, request, run

from quincunx.analysis.simulation.job import SIMULATION
from quincunx.engine.context import Context
from quincunx.graph.operations import OPERATIONS
from quincunx.language.builtins.catalogue import functions
from quincunx.schemas.errors import QuincunxError, RunError
from quincunx.schemas.limits import Limits

VALUES = {
    "-2^2": -4,
    "2^3^2": 512,
    "2**-1": 0.5,
    "-7 // 2": -4,
    "-7 % 3": 2,
    "2 * -3": -6,
    "1 - 2 - 3": -4,
    "8 / 4 / 2": 1,
    "1 < 2 <= 2": 1,
    "3 > 2 > 2": 0,
    "not 1 == 2": 1,
    "1 or 0 and 0": 1,
    "2 != 2": 0,
    "true + true": 2,
    "[4, 5, 6][-1]": 6,
    "[[1, 2], [3, 4]][1][0]": 3,
    "1_000 + .5e1": 1005,
    "if(0, 1, 2)": 2,
    "min(3, 1, 2) + max([3, 1, 2])": 4,
    "round(2.5) + round(3.5)": 6,
    "round(1234.567, 1)": 1234.6,
    "round(1250, -2)": 1200,
    "clip(5, 0, 3)": 3,
    "isclose(0.1 + 0.2, 0.3)": 1,
    "isclose(1, 1.1, atol=0.2)": 1,
    "arcsin(1) + asin(1)": math.pi,
    "atan2(1, -1)": 3 * math.pi / 4,
    "5 < inf": 1,
    "sum([1, 2, 3] * [4, 5, 6])": 32,
    "dot([[1, 2], [3, 4]], [1, 1])[1]": 7,
    "prod([2, 3]) + avg([1, 2]) + median([9, 1, 4, 2])": 10.5,
    "cumsum([1, 2, 3])[1] + cumprod([2, 3, 4])[2]": 27,
    "interp(1.5, [1, 2, 4], [10, 20, 0]) + interp(9, [1, 2], [5, 6]) + interp(0, [1, 2], [5, 6])": 26,
    "lookup(2, [1, 2, 4], [10, 20, 30]) + lookup(0, [1, 2], [5, 6])": 25,
    "npv(0.25, [-100, 125, 156.25])": 100,
    "irr([-100, 110])": 0.1,
    "irr([-100, 50])": -0.5,
    "irr([-100, 230, -132])": 0.1,
    "solve(t, t^3 - 2, 0, 5)": 2 ** (1 / 3),
    "sum(repeat(4, i^2))": 14,
    "iterate(10, [0, 1], [prev[1], prev[0] + prev[1]])[-1][0]": 55,
    "sum_of(0, 1) + sum_of(3, term_index()) + sum_of(100, term_index())": 4953,
    "sum(repeat(3, sum_of(2, i) + sum_of(100, i)))": 306,
    "sum(repeat(3, if(i < 2, [7, 8, 9][i + 1], 0)))": 17,
}


@pytest.mark.parametrize("text", VALUES)
def test_value_of_a_fixed_expression(text):
    assert draws({"x": text}, "x", samples=3)[0] == pytest.approx(VALUES[text], rel=1e-14)


@pytest.mark.parametrize("op", [op for op, found in OPERATIONS.items() if found.ufunc])
def test_the_machine_gives_what_numpy_gives(op):
    ufunc = OPERATIONS[op].ufunc
    args = ["a", "b"][: ufunc.nin]
    a, b, y = draws(
        {"a": "normal(0, 2)", "b": "normal(1, 2)", "y": {"op": op, "args": args}}, "a", "b", "y", samples=999
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(y, ufunc(*[a, b][: ufunc.nin]))


def trees(leaf):
    def branch(children):
        return st.tuples(st.sampled_from(["+", "-", "*", "<", ">=", "and", "or", "max", "if"]), children, children)

    return st.recursive(leaf, branch, max_leaves=12)


def written(tree):
    if not isinstance(tree, tuple):
        return str(tree)
    op, a, b = tree[0], written(tree[1]), written(tree[2])
    return {"max": f"max({a}, {b})", "if": f"if(x > 0, {a}, {b})"}.get(op, f"({a} {op} {b})")


def computed(tree, values):
    if not isinstance(tree, tuple):
        return values.get(tree, tree) * np.ones(50)
    a, b = computed(tree[1], values), computed(tree[2], values)
    logic = {"<": a < b, ">=": a >= b, "and": (a != 0) & (b != 0), "or": (a != 0) | (b != 0)}
    others = {"+": a + b, "-": a - b, "*": a * b, "max": np.maximum(a, b), "if": np.where(values["x"] > 0, a, b)}
    return (logic | others)[tree[0]].astype(float)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(trees(st.sampled_from(["x", "y", 0, 1, 2.5])))
def test_any_expression_equals_its_numpy_twin(tree):
    x, y, z = draws({"x": "normal(0, 1)", "y": "poisson(1)", "z": written(tree)}, "x", "y", "z", samples=50)
    np.testing.assert_array_equal(z, computed(tree, {"x": x, "y": y}))


TOKENS = [*"()[],+-*/^<|=.e", "==", "x", "1", "0", "1e308", "inf", "i", "prev", "not ", "p5=", "lower=", "\0", "é", "÷"]
TOKENS += [entry.name + "(" for entry in functions()] + [
    "normal(",
    "pert(",
    "mixture(",
    "gamma(a=",
    "categorical(values=",
]


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=12))
def test_any_text_runs_or_gets_a_clear_error(text):
    try:
        result = run({"x": "normal(0, 1)", "y": text}, samples=8)
    except QuincunxError as error:
        assert "'y'" in str(error)
    else:
        assert "y" in result.outputs


def test_every_form_of_a_model_gives_one_digest():
    as_text = {"a": "normal(mean=1, std=2)", "y": "a * 2 + uniform(min=0, max=1)"}
    uniform = {"dist": "uniform", "params": {"max": 1, "min": 0}}
    as_graph = {
        "y": {"op": "add", "args": [{"op": "mul", "args": ["a", 2]}, uniform]},
        "a": {"expr": {"dist": "normal", "params": {"std": "1 + 1", "mean": 1}}},
    }
    assert run(as_text, samples=500).digest == run(as_graph, samples=500).digest


def test_names_have_their_own_namespace():
    variables = {"yield": 2, "lambda": 3, "E": 5, "P": 7, "e": 11, "sin": 0, "if": 1, "मूल्य": 13, "notional": 17}
    assert answer(variables, "E(yield * lambda * E * P * e * मूल्य * notional + sin(sin) + if)").value == 510511


def test_spellings_that_unicode_holds_equal_are_one_name():
    assert answer({"\u00e9": 2, "\u00b5": 3}, "E(e\u0301 * \u03bc)").value == 6


def test_a_variable_is_never_silently_hidden_by_a_loops_own_name():
    assert "Rename" in str(refusal({"i": 0.05, "x": "iterate(10, 1, prev * (1 + i))"}))
    assert answer({"i": 0.05, "t": 9}, "E(sum(repeat(2, 1)) + solve(t, t - i, 0, 1))").value == pytest.approx(2.05)


def test_a_name_is_one_draw_and_a_call_is_its_own():
    result = run({"x": "normal(0, 1)", "zero": "x - x", "two": "normal(0, 1) - normal(0, 1)"})
    assert result.outputs["zero"].std.value == 0
    assert_near(result.outputs["two"].std, math.sqrt(2))


def test_the_middle_of_a_chained_comparison_is_drawn_once():
    assert_near(answer({"x": 0}, "P(0.4 < uniform(0, 1) < 0.6)"), 0.2)


def test_long_chains_and_sums_just_run():
    chain = {"v0": "normal(0, 1)"} | {f"v{k}": f"v{k - 1} + 1" for k in range(1, 10_000)}
    assert_near(run(chain, samples=256).outputs["v9999"].mean, 9999)
    assert_near(run({"s": " + ".join(["uniform(0, 1)"] * 10_000)}, samples=256).outputs["s"].mean, 5000)
    assert run({"deep": "(" * 5000 + "-" * 5000 + "1" + ")" * 5000}, samples=8).outputs["deep"].max == 1


def test_every_fault_is_listed_with_its_place():
    error = refusal({"revenue": 1, "a": "revenu + coss(1)", "b/c": 1, "d": "1 +* 2"}, {"q": "mean(a)"}, ["revnue"])
    found = {(fault.pointer, fault.column): fault.detail for fault in error.faults}
    assert "Did you mean 'revenue'" in found["/model/variables/a", 1]
    assert "Did you mean 'cos'" in found["/model/variables/a", 10]
    assert "Unexpected '*'" in found["/model/variables/d", 4]
    assert "Did you mean 'E'" in found["/queries/q", 1]
    assert "Did you mean 'revenue'" in found["/outputs/0", None]
    assert ("/model/variables/b~1c", None) in found


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("", "empty"),
        ("1,000", "thousands"),
        ("5% * 2", "0.05"),
        ("2 ÷ 3", "Unexpected"),
        ("1e999", "too large"),
        ("1 & 2", "'and'"),
        ("1 = 2", "'=='"),
        ("x + 1", "x -> x"),
        ("1 / 0", "always infinite"),
        ("[1, 2] + [1, 2, 3]", "lengths 2 and 3"),
        ("[1, 2][2]", "Index 2"),
        ("sqrt(1, 2)", "sqrt(x)"),
        ("exponential(scale=1)", "Did you mean 'expon'"),
        ("ROUND(2.5, 0)", "Unlike Excel's ROUND"),
        ("NPV(0.1, 5, 6)", "does not discount the first flow"),
        ("=1+2", "without its leading '='"),
        ("P(1)", "query"),
        ("repeat(poisson(3), 1)", "sum_of"),
        ("interp(1, [2, 1], [0, 1])", "rise"),
        ("solve(t, 1, 0, 1)", "does not depend"),
        ("__import__(1)", "Unknown function"),
        (None, "Expected a number"),
        ({"dist": "norm", "parms": {}}, "Did you mean 'params'"),
        ({"dist": "norm", "expr": "1"}, "exactly one"),
        ({"op": "add", "args": 3}, "must be a list"),
    ],
)
def test_a_mistake_is_explained(node, words):
    assert words in " ".join(fault.detail for fault in refusal({"x": node}).faults)


@pytest.mark.parametrize("query", ["P(x)", "quantile(x, 95)", "quantile(x, x)", "E(x, x)", "x - E(x)", "cvar(x, 0.05)"])
def test_a_bad_query_is_refused(query):
    assert refusal({"x": "normal(0, 1)"}, {"q": query}).faults[0].pointer == "/queries/q"


def test_nested_loops_are_refused_before_they_are_written_out():
    assert refusal({"x": "sum(repeat(100000, sum(repeat(100000, normal(0, 1)))))"}).extra == {"limit": "max_elements"}
    assert refusal({"x": "repeat(90, repeat(90, repeat(90, repeat(90, normal(0, 1)))))"}).extra == {
        "limit": "max_nodes"
    }
    assert refusal({"x": "sum_of(1e6, sum_of(poisson(1e4), expon()))"}).extra == {"limit": "max_work"}


@pytest.mark.parametrize(
    ("variables", "query", "share"),
    [
        ({"g": "log(x)"}, "P(g > 0)", 0.1587),
        ({"g": "log(x)"}, "E(max(g, 0))", 0.1587),
        ({"g": "log(x)"}, "E(if(g > 0, 1, 2))", 0.1587),
        ({"g": "log(x)"}, "E(x | g > 0)", 0.1587),
        ({"g": "1 / floor(x)"}, "P(g > 0)", 0.3413),
        ({"g": "normal(0, x)"}, "E(g)", 0.1587),
        ({"g": "poisson(x)"}, "E(g)", 0.1587),
        ({"g": "pert(0, x, 100)"}, "E(g)", 0.1587),
        ({"g": "sum_of(floor(x), 1)"}, "E(g)", 0.1587),
        ({"g": "irr([-1, x])"}, "E(g)", 0.1587),
        ({"g": "solve(t, t^2 - x, 0, 9)"}, "E(g)", 0.1587),
        ({"g": "[1, 2][2 * (x < 0)]"}, "E(g)", 0.1587),
    ],
)
def test_an_undefined_value_names_its_origin_and_share(variables, query, share):
    with pytest.raises(RunError) as caught:
        answer({"x": "normal(1, 1)", **variables}, query, samples=4096)
    assert caught.value.extra["variable"] == "g"
    assert caught.value.extra["share"] == pytest.approx(share, abs=32 / 4096)
    assert caught.value.extra["inputs"]["x"] < 1


@pytest.mark.parametrize(
    "query", ["E(if(x > 0, log(x), 0))", "E(log(x) | x > 0)", "P(x > 0 and log(x) < 9)", "P(x <= 0 or log(x) < 9)"]
)
def test_a_guarded_undefined_value_does_no_harm(query):
    assert answer({"x": "normal(1, 1)"}, query).ci


def test_a_random_count_that_explodes_fails_cleanly():
    with pytest.raises(RunError, match="max_terms"):
        run({"x": "sum_of(floor(exp(uniform(20, 21))), 1)"}, samples=64)
    with pytest.raises(RunError, match="max_work"):
        run({"x": "sum_of(floor(uniform(1e4, 2e4)), expon())"}, samples=4096, limits=Limits(max_work=10**6))


def test_progress_can_stop_a_long_loop():
    def stop(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        SIMULATION.run(request({"x": "sum_of(1e7, expon())"}, samples=10**4), Context(progress=stop))


def test_a_scenario_can_scale_a_variables_own_draw():
    body = request({"price": "normal(10, 1)"}, {"mean": "E(price)", "spread": "std(price)"}, sampler="random")
    result = SIMULATION.run(body.model_copy(update={"scenarios": {"dear": {"price": "price * 1.1"}}}), Context())
    for name, base in result.queries.items():
        assert result.scenarios["dear"].differences[name].value == pytest.approx(0.1 * base.value)


def test_the_same_text_in_two_places_draws_twice():
    for k in range(2):  # The second time, the parsed text is remembered.
        found = answer({"v": ["normal(0, 1)", "normal(0, 1)"], "k": k}, "variance(sum(v))")
        assert_near(found, 2)
