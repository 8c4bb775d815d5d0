import numpy as np
import pytest
from scipy import stats
from tests.analysis.analysing import NORMAL, analyse, codes, faults
from tests.modelling import assert_near

from quincunx.schemas.errors import RunError
from quincunx.schemas.limits import Limits

NEWSVENDOR = {"demand": "normal(100, 20)", "order": 100, "profit": "5 * min(demand, order) - 3 * order"}
BEST_ORDER = stats.norm.ppf(0.4, 100, 20)


def expected_profit(order):
    z = (order - 100) / 20
    return 5 * (100 - 20 * (stats.norm.pdf(z) - z * stats.norm.sf(z))) - 3 * order


def ordering(over=(0, 200), **asked):
    return analyse(NEWSVENDOR, optimize={"over": {"order": list(over)}, **asked})


@pytest.mark.parametrize("offset", [0, 1e9])
def test_newsvendor(offset):
    result = ordering(maximize=f"E(profit + {offset})")
    assert result.optimum.variables["order"] == pytest.approx(BEST_ORDER, abs=0.1)
    assert_near(result.optimum.objective, expected_profit(result.optimum.variables["order"]) + offset)
    assert_near(result.optimum.improvement, expected_profit(BEST_ORDER) - expected_profit(100))
    assert not result.warnings


def test_a_probability_that_is_flat_over_most_of_the_range():
    found = ordering((0, 2000), minimize="P(profit < 150)").optimum
    assert 75 <= found.variables["order"] < 75.1
    assert_near(found.objective, stats.norm.cdf(30 + 0.6 * found.variables["order"], 100, 20))


def test_a_range_that_is_far_too_wide():
    assert ordering((0, 1e8), maximize="E(profit)").optimum.variables["order"] == pytest.approx(BEST_ORDER, abs=0.1)


def test_an_optimum_just_inside_a_bound():
    variables = {"x": 1, "target": "normal(0.003, 0.0001)"}
    result = analyse(variables, optimize={"minimize": "E((x - target)^2)", "over": {"x": [0, 1000]}})
    assert result.optimum.variables["x"] == pytest.approx(0.003, rel=1e-3)
    assert not result.warnings


def test_whole_numbers():
    assert ordering(maximize="E(profit)", integers=["order"]).optimum.variables == {"order": 95}


def test_a_count_is_known_to_be_whole():
    variables = {"sold": 100, "shows": "binom(sold, 0.9)", "profit": "100 * sold - 400 * max(shows - 100, 0)"}
    result = analyse(variables, optimize={"maximize": "E(profit)", "over": {"sold": [100, 130]}})
    k = np.arange(131)
    best = max(range(100, 131), key=lambda n: 100 * n - 400 * stats.binom.pmf(k, n, 0.9) @ np.maximum(k - 100, 0))
    assert result.optimum.variables == {"sold": best}
    assert "points_skipped" not in codes(result)


def test_steps():
    assert (
        90
        <= ordering(
            maximize="E(5 * min(demand, 10 * floor(order / 10)) - 2.9 * 10 * floor(order / 10) - order / 10)"
        ).optimum.variables["order"]
        < 90.1
    )


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_global_minimum_among_many_local_ones(count):
    names = "xyz"[:count]
    cost = " + ".join(f"({name} - 1)^2 - 4 * cos(5 * ({name} - 1))" for name in names)
    asked = {"minimize": "cost", "over": {name: [-5, 5] for name in names}}
    options = {"queries": {"cost": f"E({cost} + {NORMAL})"}, "settings": {"samples": 256}}
    found = analyse(dict.fromkeys(names, -4), optimize=asked, **options).optimum
    assert found.variables == pytest.approx(dict.fromkeys(names, 1), abs=1e-3)


PRICING = {"price": 10, "a": NORMAL, "b": NORMAL}


@pytest.mark.parametrize(
    ("objective", "options", "best"),
    [
        ("E((price - 5) * normal(1000 - 30 * price, 50))", {}, 115 / 6),
        ("E((price - 5) * poisson(1000 - 24 * price))", {}, 70 / 3),
        ("E(-(mixture([price, 0], weights=[1, 1]) - 7)^2)", {}, 7),
        ("E(-(price - 20 * a * b)^2)", {"correlations": [{"pairs": [["a", "b", 0.6]]}]}, 12),
        ("E(-(price - 10 * a)^2)", {"given": ["a > 0"]}, 10 * (2 / np.pi) ** 0.5),
        ("E(-(price - 10 * a)^2 | a > 0)", {}, 10 * (2 / np.pi) ** 0.5),
        ("quantile(a - (price - 3)^2, 0.1)", {}, 3),
    ],
)
def test_a_constant_may_act_anywhere_in_the_model(objective, options, best):
    result = analyse(PRICING, optimize={"maximize": objective, "over": {"price": [0, 40]}}, **options)
    assert result.optimum.variables["price"] == pytest.approx(best, abs=0.05)


def test_a_constant_in_a_correlated_distribution():
    variables = {"s": 1, "a": "normal(0, s)", "b": NORMAL}
    asked = {"minimize": "E((a - 4 * b)^2)", "over": {"s": [0.5, 5]}}
    result = analyse(variables, [{"pairs": [["a", "b", 0.5]]}], optimize=asked)
    assert result.optimum.variables["s"] == pytest.approx(2, abs=0.01)


def test_the_objective_is_not_flattered_by_the_search():
    """Each choice is pure noise, so the best of 20 on the search's own draws would be about 2 standard errors high."""
    variables = {"k": 0, "noise": f"repeat(20, {NORMAL})"}
    asked, scores = {"maximize": "E(noise[k])", "over": {"k": [0, 19]}}, []
    for seed in range(16):
        found = analyse(
            variables, outputs=[], optimize=asked, settings={"seed": seed, "samples": 256, "sampler": "random"}
        )
        scores.append(found.optimum.objective.value * 256**0.5)
    assert abs(np.mean(scores)) < 4 / 16**0.5


def test_points_where_the_model_fails_are_skipped_and_counted():
    result = ordering(maximize="E(profit + 0 * log(order - 50))")
    assert result.optimum.variables["order"] == pytest.approx(BEST_ORDER, abs=0.1)
    assert codes(result) == {"points_skipped"}
    with pytest.raises(RunError, match="no point") as caught:
        ordering((0, 100), maximize="E(log(order - demand))")
    assert caught.value.code == "undefined_value"


def test_doubtful_optima_are_flagged():
    at_end = ordering((0, 50), maximize="E(profit)")
    assert (at_end.optimum.variables, codes(at_end)) == ({"order": 50}, {"optimum_at_bound"})
    assert codes(ordering(maximize="E(demand)")) == {"flat_objective"}
    assert codes(ordering((0, 400), minimize="P(demand > order)")) == {"flat_objective"}


def test_bad_requests():
    over = {"ordr": [0, 1], "demand": [0, 1], "order": [2, 1]}
    found = faults(NEWSVENDOR, optimize={"over": over, "integers": ["fee"]})
    assert set(found) == {"/optimize", "/optimize/integers/0", *(f"/optimize/over/{name}" for name in over)}
    asked = {"maximize": "E(proft)", "over": {"order": [0, 1]}}
    assert "Did you mean 'profit'" in faults(NEWSVENDOR, optimize=asked)["/optimize/maximize"]
    asked["maximize"] = "E(profit)"
    assert "max_work" in faults(NEWSVENDOR, optimize=asked, limits=Limits(max_work=10**7))["/optimize"]
    assert "max_work" in faults(NEWSVENDOR, optimize=asked, settings={"samples": 10**10})["/settings/samples"]
    asked = {"maximize": "E(sum(repeat(order, demand)))", "over": {"order": [1, 1e9]}}
    assert "max_elements" in faults(NEWSVENDOR, optimize=asked)["/optimize/maximize"]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_run_starts_near_its_optimum_and_loses_no_accuracy(seed):
    goal = {"maximize": "E(profit)", "over": {"order": [0, 200]}}
    one, two = (
        analyse(NEWSVENDOR, optimize=goal, settings={"samples": 2**18, "seed": seed}, threads=k) for k in (1, 2)
    )
    assert one.optimum == two.optimum
    assert one.optimum.variables["order"] == pytest.approx(BEST_ORDER, abs=0.03)  # Three times the search's tolerance.
