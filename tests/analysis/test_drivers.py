import math

import numpy as np
import pytest
from tests.analysis.analysing import NORMAL, analyse
from tests.report.jobs import EXAMPLES, example

from quincunx.analysis.common.probe import Probe

UNIFORM = "uniform(0, 1)"


def drivers(variables, output="y", samples=2**18, seed=1, **options):
    result = analyse(variables, outputs=[output], settings={"samples": samples, "seed": seed}, **options)
    return {driver.input: driver for driver in result.outputs[output].drivers}


def assert_importance(found, expected, pairs=4096):
    """To four standard errors. The term that one pair of trials adds has a spread of about twice its mean."""
    for name, share in expected.items():
        assert found[name].importance == pytest.approx(share, abs=4 * 2 * share / math.sqrt(pairs) + 1e-3), name


def test_importance_is_the_total_effect():
    uniforms = dict.fromkeys("abc", "uniform(-pi, pi)")
    found = drivers({**uniforms, "y": "sin(a) + 7 * sin(b)^2 + 0.1 * c^4 * sin(a)"})
    assert list(found) == ["a", "b", "c"]
    assert_importance(found, {"a": 0.5576, "b": 0.4424, "c": 0.2437})
    assert [driver.sign for driver in found.values()] == [1, 0, 0]


def test_signs_and_swings_of_a_linear_model():
    found = drivers({"a": UNIFORM, "b": UNIFORM, "unused": NORMAL, "y": "a - 2 * b"})
    assert list(found) == ["b", "a"]
    assert_importance(found, {"b": 0.8, "a": 0.2})
    b = found["b"]
    assert (b.sign, b.ordered_by) == (-1, "value")
    assert (b.low, b.high, b.swing, b.rank_correlation) == pytest.approx((0.4, -1.4, 1.8, -0.9), abs=0.05)


@pytest.mark.parametrize("sampler", ["sobol", "lhs", "halton", "random"])
@pytest.mark.parametrize("seed", [7, 8])
def test_idle_inputs_have_no_importance_and_no_swing(sampler, seed):
    variables = {"x": "repeat(100, uniform(0, 1))", "y": "x[75] + 1e-6 * sum(x)"}
    first, *rest = analyse(variables, settings={"seed": seed, "sampler": sampler}).outputs["y"].drivers
    assert (first.input, first.sign) == ("x[75]", 1)
    assert first.importance == pytest.approx(1, abs=1e-3)
    assert max(max(driver.importance, driver.swing, abs(driver.rank_correlation)) for driver in rest) < 1e-3


@pytest.mark.parametrize("name", ["overbooking", "insurance-layer", "mass-calibration", "savings"])
def test_the_examples_agree_with_their_sensitivity_indices(name):
    body = example(next(path for path in EXAMPLES if path.stem == name))
    variables, output = (
        body["model"]["variables"],
        "final" if name == "savings" else body.get("outputs", ["deviation"])[0],
    )
    result = analyse(variables, outputs=[output], sensitivity={})
    found, total = {driver.input: driver for driver in result.outputs[output].drivers}, result.sensitivity[output].total
    assert found.keys() == total.keys()
    assert_importance(found, {key: index.value for key, index in total.items()}, pairs=1024)


def test_the_terms_of_a_random_sum_are_an_input():
    """The variance is E[n] var(x) + var(n) E[x]^2 = 20 + 20, and redrawing the terms leaves the second part."""
    found = drivers({"n": "poisson(20)", "y": "sum_of(n, expon())"})
    assert_importance(found, {"y": 0.5})
    terms = found["y"]
    assert (terms.ordered_by, terms.sign) == ("effect", 0)
    assert terms.low < 15 and terms.high > 26


def test_a_path_is_one_input_whose_draws_are_ordered_by_their_effect():
    found = drivers(
        {"drift": "normal(0, 0.1)", "path": "iterate(25, 0, prev + drift + normal(0, 1))", "y": "-path[-1]"}
    )
    assert_importance(found, {"path": 0.8, "drift": 0.2})
    tenth = 1.755 * 5  # The mean of the top tenth of the noise.
    assert (found["path"].low, found["path"].high) == pytest.approx((-tenth, tenth), abs=0.6)
    assert found["drift"].sign == -1


def test_a_draw_with_a_random_parameter_stands_for_its_own_noise():
    found = drivers({"mu": "normal(0, 10)", "x": "normal(mu, 1)", "y": "-x"})
    assert_importance(found, {"mu": 100 / 101, "x": 1 / 101})
    assert (found["x"].sign, found["x"].low, found["x"].high) == pytest.approx((-1, 1.755, -1.755), abs=0.15)


def test_draws_in_an_output_are_numbered_unless_there_is_one():
    assert set(drivers({"y": "normal(0, 1) - expon()"}, samples=1000)) == {"y#1", "y#2"}
    assert drivers({"a": NORMAL, "y": "a - expon()"}, samples=4096)["y"].sign == -1


@pytest.mark.parametrize("chance", [0.01, 0.001, 0.0001])
def test_a_rare_risk_is_not_lost_among_its_zeros(chance):
    size = 3 / math.sqrt(chance)
    found = drivers({"base": "normal(100, 1)", "risk": f"bernoulli({chance}) * {size}", "y": "base + risk"})
    assert_importance(found, {"risk": 0.9})
    assert found["base"].importance == pytest.approx(0.1, abs=0.03)
    assert (found["risk"].low, found["risk"].high) == pytest.approx((100, 100 + size), rel=0.01)


def test_the_largest_of_many_rare_risks_lead():
    variables = {f"r{k}": f"bernoulli(0.005) * {40 if k in (17, 130) else 1}" for k in range(200)}
    found = drivers({**variables, "y": " + ".join(variables)}, samples=2**16)
    assert set(list(found)[:2]) == {"r17", "r130"}
    assert_importance(found, dict.fromkeys(["r17", "r130"], 1600 / 3398), pairs=400)


def test_a_long_tail_and_a_tail_with_no_variance():
    variance = math.exp(1.5**2) * math.expm1(1.5**2)
    found = drivers({"a": "lognorm(s=1.5)", "b": "normal(0, 3)", "y": "a + b"})
    assert found["b"].importance == pytest.approx(9 / (9 + variance), abs=0.04)
    for seed in range(3):
        assert list(drivers({"a": "cauchy(scale=0.001)", "b": NORMAL, "y": "a + b"}, seed=seed)) == ["b", "a"]


@pytest.mark.parametrize("method", ["copula", "iman_conover", "cholesky"])
def test_correlated_inputs_share_their_joint_effect(method):
    variables = {**dict.fromkeys(["a", "b", "c", "idle"], NORMAL), "y": "a + b + c + 1e-6 * idle"}
    pairs = [["a", "b", 0.9], ["a", "idle", 0.9], ["b", "idle", 0.9]]
    found = drivers(variables, correlations=[{"pairs": pairs, "method": method}])
    assert_importance(found, {"a": 1.9 / 4.8, "b": 1.9 / 4.8, "c": 1 / 4.8, "idle": 0})
    assert found["a"].high == pytest.approx(1.755 * 1.9, abs=0.2)


def test_inputs_that_a_group_leaves_uncorrelated_keep_their_own_effects():
    variables = {**dict.fromkeys("abcd", NORMAL), "y": "a * c"}
    found = drivers(variables, correlations=[{"pairs": [["a", "b", 0.5], ["c", "d", 0.5]]}])
    assert_importance(found, {"a": 1, "c": 1})


def test_a_share_of_a_large_correlated_group_counts_the_members_not_listed():
    names = [f"x{k}" for k in range(60)]
    variables = {**dict.fromkeys(names, NORMAL), "other": "normal(0, 10)", "y": " + ".join([*names, "other"])}
    group = {"variables": names, "matrix": (0.3 + 0.7 * np.eye(60)).tolist()}
    found, joint = drivers(variables, samples=2**14, correlations=[group]), 60 + 60 * 59 * 0.3
    other = found.pop("other")
    assert other.importance == pytest.approx(100 / (100 + joint), abs=0.04)
    assert np.mean([each.importance for each in found.values()]) == pytest.approx(joint / (100 + joint) / 60, rel=0.4)


def test_drivers_are_of_the_trials_that_the_conditions_leave():
    variables = {"a": "normal(0, 10)", "b": NORMAL, "y": "a + b"}
    assert_importance(drivers(variables, given=["a + normal(0, 1) == 0"]), {"a": 0.4975, "b": 0.5025})
    assert_importance(drivers(variables, given=["abs(a) < 0.5"]), {"a": 1 / 13, "b": 12 / 13})
    assert_importance(drivers({**variables, "y": "a + 2 * b"}, given=["a + b == 3"]), {"a": 0.2, "b": 0.8})


def test_a_redraw_that_a_condition_rules_out_does_no_harm():
    found = drivers({"a": UNIFORM, "b": UNIFORM, "y": "sqrt(a - b)"}, given=["a > b"])
    assert (found["a"].sign, found["b"].sign) == (1, -1)
    assert_importance(found, {"a": 0.5, "b": 0.5})


@pytest.mark.parametrize("seed", range(3))
def test_the_few_that_matter_among_a_thousand_are_found_at_a_small_cost(seed, monkeypatch):
    variables = {f"x{k}": NORMAL for k in range(1000)}
    total = f"3 * x700 + 2 * x13 * x999 + x400^2 + 0.03 * ({' + '.join(variables)})"
    evaluated, call = [], Probe.__call__
    monkeypatch.setattr(Probe, "__call__", lambda self, points: evaluated.append(points.shape[1]) or call(self, points))
    found = drivers({**variables, "y": total}, samples=2**14, seed=seed)
    assert set(list(found)[:4]) == {"x700", "x13", "x999", "x400"}
    assert_importance(found, {"x700": 9.18 / 16.08, "x13": 4 / 16.08}, pairs=100)
    assert sum(evaluated) < 2**14 * 0.6


def test_each_of_many_outputs_has_its_own_drivers():
    variables = {f"x{k}": UNIFORM for k in range(300)}
    vector = "[" + ", ".join(f"common - 2 * {name}" for name in variables) + "]"
    result = analyse({**variables, "common": UNIFORM, "y": vector}, settings={"samples": 4096})
    listed = [[(driver.input, driver.sign) for driver in each.drivers] for each in result.outputs["y"].elements]
    assert [own[0] for own in listed] == [(name, -1) for name in variables]
    assert {own[1][0] for own in listed} == {"common"}


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_an_output_does_not_matter(scale):
    assert_importance(drivers({"a": NORMAL, "b": NORMAL, "y": f"{scale} * (a + 2 * b)"}), {"a": 0.2, "b": 0.8})


def test_a_constant_has_no_drivers():
    assert drivers({"a": NORMAL, "y": "a - a"}) == {}


@pytest.mark.parametrize("length", [100, 105], ids=["written out", "in a loop"])
def test_the_draw_that_picks_an_element_is_an_input(length):
    variables = {"w": f"repeat({length}, normal(i, 1))", "y": "w[floor(uniform(0, 100))] + normal(0, 1)"}
    result = analyse(variables, outputs=["y"], settings={"samples": 1024}, sensitivity={"method": "sobol"})
    assert result.outputs["y"].drivers[0].input == "y#1"
    index = result.sensitivity["y"].total["y#1"]
    picking = (100**2 - 1) / 12 + 0.99  # Of the whole variance, only y#2's and a hundredth of w's are not in it.
    assert abs(index.value - picking / (picking + 1.01)) < 4 * index.se
