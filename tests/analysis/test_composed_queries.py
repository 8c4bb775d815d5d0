import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from tests.analysis.analysing import analyse, faults
from tests.modelling import answer, assert_near, draws, refusal, request, run

from quincunx.analysis.estimates import answers
from quincunx.analysis.estimates.answers import answer_queries
from quincunx.analysis.simulation.job import SIMULATION, planned
from quincunx.engine.context import Context
from quincunx.engine.plan import Held
from quincunx.schemas.limits import Limits

N = stats.norm
VARIABLES = {
    "a": "normal(0, 1)",
    "b": "normal(0, 1)",
    "total": "a + b",
    "skewed": "lognorm(s=1)",
    "count": "poisson(2)",
    "v": "[a + 1, 2 * b + 2, a + b + 3]",
}
TRUTHS = {
    "quantile(total, 0.8) - E(total)": N.ppf(0.8) * math.sqrt(2),
    "E(a | a < quantile(a, 0.05))": -N.pdf(N.ppf(0.05)) / 0.05,
    "lower_tail_mean(total, 0.05)": -N.pdf(N.ppf(0.05)) / 0.05 * math.sqrt(2),
    "E(a | total > quantile(total, 0.98))": N.pdf(N.ppf(0.98)) / 0.02 / math.sqrt(2),
    "P(skewed > E(skewed))": N.sf(0.5),
    "P(a > quantile(b, 0.9))": 0.1,
    "E(max(a - quantile(a, 0.9), 0))": N.pdf(N.ppf(0.9)) - 0.1 * N.ppf(0.9),
    "E((count - E(count))^3) / std(count)^3": 2**-0.5,
    "E(a | a > E(a | a > E(a)))": N.pdf(2 * N.pdf(0)) / N.sf(2 * N.pdf(0)),
    "quantile(a, P(b < 1))": 1,
    "std(count) / E(count)": 2**-0.5,
    "log10(P(total > 3.5))": math.log10(N.sf(3.5 / math.sqrt(2))),
    "sum(E(v))": 6,
    "E(max(skewed - quantile(skewed, 0.9), 0))": math.exp(0.5) * N.sf(N.ppf(0.9) - 1) - 0.1 * math.exp(N.ppf(0.9)),
    # These have no slope, a kink or a jump just where the truth lies.
    "E(a)^2": 0,
    "abs(E(total))": 0,
    "E(a) * E(b)": 0,
    "max(E(a), E(b))": 0,
    "P(count > E(count))": stats.poisson.sf(2, 2),
    "E(count | count >= quantile(count, 0.677))": 2 * stats.poisson.sf(1, 2) / stats.poisson.sf(2, 2),
    "quantile(count, 0.677) - E(count)": 1,
    "if(E(a) > E(b) - 0.01, E(count), 0)": 2,
}


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_intervals_take_in_the_error_of_every_statistic(sampler):
    base = planned(request(VARIABLES, {q: q for q in TRUTHS}, samples=4096, sampler=sampler), Context(threads=1))
    seeds, covered = 200, dict.fromkeys(TRUTHS, 0)
    for seed in range(seeds):
        plan = replace(base, design=replace(base.design, seed=seed))
        for text, reply in answer_queries(plan, base.lowered.queries, base.context).items():
            ci = reply.finding.ci
            covered[text] += ci is not None and ci[0] <= TRUTHS[text] <= ci[1]
    assert {text: count / seeds for text, count in covered.items() if count < 0.93 * seeds} == {}


def test_values_equal_numpys_on_the_same_draws():
    a, total = draws(VARIABLES, "a", "total", samples=9999)
    truths = {
        "quantile(total, 0.8) - E(total)": np.quantile(total, 0.8) - total.mean(),
        "E(a | total > quantile(total, 0.99))": a[total > np.quantile(total, 0.99)].mean(),
        "P(abs(a - E(a)) > 2 * std(a))": np.mean(abs(a - a.mean()) > 2 * a.std()),
        "quantile(a, P(total < 1))": np.quantile(a, np.mean(total < 1)),
        "lower_tail_mean(a, 1 / 9)": np.sort(a)[:1111].mean(),
        "upper_tail_mean(a, 8 / 9)": np.sort(a)[1111:].mean(),
        "solve(t, t^3 - std(a), 0, 9)": a.std() ** (1 / 3),
        "median(E(v))": total.mean() - a.mean() + total.mean() - a.mean() + 2,
    }
    found = run(VARIABLES, {q: q for q in truths}, [], samples=9999).queries
    assert {q: found[q].value for q in truths} == pytest.approx(truths, rel=1e-9)
    assert found["E(a | total > quantile(total, 0.99))"].effective_samples == 100


def test_errors_that_move_together_cancel():
    def width(text):
        return np.ptp(answer(VARIABLES, text, sampler="random").ci)

    assert width("E(a + 0.01 * b) - E(a)") < width("E(a)") / 2
    assert width("E(b) - E(a)") > width("E(a)")


def test_a_rising_function_maps_the_interval():
    plain, mapped = (answer(VARIABLES, text) for text in ("P(total > 5)", "log(P(total > 5))"))
    assert mapped.ci == pytest.approx(np.log(plain.ci))


@pytest.mark.parametrize(
    ("text", "has_value", "code"),
    [
        ("1 / E(a)", True, "too_few_samples"),
        ("E(skewed) * E(a)^-1", True, "too_few_samples"),
        ("E(cauchy()) + E(a)", True, "heavy_tail"),
        ("P(a > E(cauchy()))", True, "heavy_tail"),
        ("log(-E(skewed))", False, "undefined_value"),
        ("quantile(a, E(count))", False, "undefined_value"),
        ("1 + E(a | b > 9)", False, "condition_never_met"),
        ("P(a > E(a | b > 9))", False, "condition_never_met"),
        ("E(a | b > quantile(b, 0.9999))", False, "too_few_samples"),
    ],
)
def test_what_cannot_be_known_is_withheld_with_the_reason(text, has_value, code):
    result = run(VARIABLES, {"q": text}, [], samples=8192)
    assert (result.queries["q"].value is not None, result.queries["q"].ci) == (has_value, None)
    assert [warning.code for warning in result.warnings] == [code]


def test_a_branch_that_is_not_taken_does_not_matter():
    result = run(VARIABLES, {"q": "if(P(b > 9) > 0.5, E(a | b > 9), E(count))"}, [])
    assert_near(result.queries["q"], 2)
    assert not result.warnings


def test_a_measurement_may_hold_a_statistic():
    assert_near(answer(VARIABLES, "E(a | total == E(count))"), 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a - E(a)", "differs from trial to trial"),
        ("E(a) + normal(0, 1)", "differs from trial to trial"),
        ("mean(a)", "Did you mean 'E'"),
        ("quantile(a, b)", "must be fixed"),
        ("sum_of(count, E(normal(0, 1)))", "sum_of"),
        ("E(" * 9 + "a" + ") + a" * 8 + ")", "nest at most 8"),
        ("E(v | [a, b] > 0)", "do not match"),
        ("cvar(a, 0.05)", "lower_tail_mean(x, 0.05)"),
        ("lower_tail_mean(a, 5)", "between 0 and 1"),
        ("upper_tail_mean(a, 0)", "between 0 and 1"),
    ],
)
def test_refusals_name_the_cause(text, words):
    (fault,) = refusal(VARIABLES, {"q": text}).faults
    assert fault.pointer == "/queries/q"
    assert words in fault.detail


def test_a_statistic_is_refused_in_a_variable():
    assert "only a query" in refusal({"x": "normal(0, 1)", "y": "x - E(x)"}).detail


def test_elements_count_against_the_limit_and_keep_their_names():
    assert refusal(VARIABLES, {"q": "E(v)"}, [], limits=Limits(max_outputs=2)).code == "limit_exceeded"
    assert "Rename" in refusal(VARIABLES, {"q": "E(v)", "q[1]": "E(a)"}).detail


def test_a_query_over_a_vector_has_an_estimate_for_each_element():
    texts = {
        "means": "E(v)",
        "levels": "quantile(a, [0.1, 0.9])",
        "grid": "P([[a, b], [b, total]] > 1)",
        "shares": "E(v | total > quantile(total, 0.9))",
        "looped": "repeat(2, quantile(a, 0.1 + 0.8 * i))",
    }
    found = run(VARIABLES, texts, []).queries
    assert found["means"].elements == [answer(VARIABLES, f"E(v[{k}])") for k in range(3)]
    assert found["grid"].elements[1].elements[1] == answer(VARIABLES, "P(total > 1)")
    assert found["shares"].elements[1] == answer(VARIABLES, "E(v[1] | total > quantile(total, 0.9))")
    assert found["looped"] == found["levels"]
    assert_near(found["levels"].elements[1], N.ppf(0.9))


LONG = {"x": "normal(0, 1)", "y": "x + normal(0, 1)", "n": "poisson(2)"}
LONG_TRUTHS = {
    "E(x | y > quantile(y, 0.99))": N.pdf(N.ppf(0.99)) / 0.01 / math.sqrt(2),
    "P(x > E(x | x > E(x)))": N.sf(2 * N.pdf(0)),
    "P(n > quantile(n, 0.9))": stats.poisson.sf(4, 2),
}


def test_shards_merge_to_what_one_process_gives():
    samples, context = 2**22 + 40, Context(threads=2)
    asked = request(LONG, {q: q for q in LONG_TRUTHS}, [], samples=samples, sampler="random")
    whole = SIMULATION.run(asked, context)
    shards = [SIMULATION.sharding.run(asked, k, context) for k in range(32)]
    assert SIMULATION.merge(asked, shards, context).digest == whole.digest
    x, y, n = draws(LONG, "x", "y", "n", samples=samples, sampler="random")
    of_the_draws = [x[y > np.quantile(y, 0.99)].mean(), np.mean(x > x[x > x.mean()].mean()), np.mean(n > 4)]
    for (text, truth), own in zip(LONG_TRUTHS.items(), of_the_draws, strict=True):
        assert_near(whole.queries[text], truth)
        assert abs(whole.queries[text].value - own) < whole.queries[text].se / 2


def test_a_long_run_grows_its_pilot_to_reach_a_far_tail():
    found = answer(LONG, "E(x | x > quantile(x, 0.99998))", samples=2**22 + 40)
    assert_near(found, N.pdf(N.ppf(0.99998)) / 2e-5)


def test_memory_is_flat_in_trials():
    def peak(samples):
        tracemalloc.start()
        try:
            answer(LONG, "E(x | x < quantile(x, 0.05))", samples=samples)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2**23)
    assert peak(2**25) < 1.1 * peak(2**23)


SCALED = {"k": 1, "x": "normal(0, 1)", "y": "k * x", "v": "[y, 2 * y]"}
MARGIN = "quantile(y, 0.8) - E(y)"


def test_scenarios_compare_composed_queries_and_elements():
    queries = {"margin": MARGIN, "tail": "E(v | y > quantile(y, 0.5))"}
    found = analyse(SCALED, queries=queries, outputs=[], scenarios={"wide": {"k": 3}}).scenarios["wide"]
    assert_near(found.differences["margin"], 2 * N.ppf(0.8))
    assert_near(found.queries["tail"].elements[1], 12 * N.pdf(0))
    assert_near(found.differences["tail[1]"], 8 * N.pdf(0))


@pytest.mark.parametrize("name", ["margin", "each[1]"])
def test_precision_is_met_for_a_composed_query_or_an_element(name):
    settings = {"precision": {"query": name, "relative": 0.001}, "samples": 2**22}
    result = analyse(SCALED, queries={"margin": MARGIN, "each": "quantile(v, 0.9)"}, outputs=[], settings=settings)
    assert result.precision.met
    assert 2**13 < result.samples < 2**22


def test_an_objective_may_be_composed_but_not_a_vector():
    goal = {"maximize": "E(y + 2 * k) - variance(y)", "over": {"k": [0, 3]}}
    optimum = analyse(SCALED, optimize=goal, settings={"samples": 4096}).optimum
    assert optimum.variables["k"] == pytest.approx(1, abs=0.02)
    assert "one number" in faults(SCALED, optimize=goal | {"maximize": "E(v)"})["/optimize/maximize"]


def test_exact_answers_and_rare_events_reach_elements_and_decline_formulas():
    queries = {"each": "P(v > 5)", "margin": MARGIN}
    result = analyse(SCALED, queries=queries, outputs=[], settings={"exact": True, "rare_events": True})
    rare = result.queries["each"].elements[0]
    assert rare.exact.value == pytest.approx(N.sf(5))
    assert_near(rare, N.sf(5))
    assert result.rare_events["each[0]"].method != "plain"
    assert "composes" in result.queries["margin"].exact_reason


@pytest.mark.parametrize(
    "fields",
    [{}, {"given": ["a > -1"]}, {"correlations": [{"pairs": [["a", "b", 0.5]], "method": "iman_conover"}]}],
)
def test_holding_the_models_values_between_passes_changes_no_number(monkeypatch, fields):
    queries = {"inner": "E(v | total > quantile(total, 0.9))", "plain": "P(skewed > count)"}

    def result():
        return analyse(VARIABLES, queries=queries, outputs=["total"], settings={"samples": 5000}, threads=2, **fields)

    reads, at = [], Held.at
    monkeypatch.setattr(Held, "at", lambda *args: reads.append(args) or at(*args))
    held = result()
    assert reads
    monkeypatch.setattr(answers, "holding", lambda plan, nodes, context: plan)
    assert result() == held
