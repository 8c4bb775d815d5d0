"""Arrays against NumPy on the run's own draws, with each axis both written out and kept as a loop."""

import numpy as np
import pytest
from scipy import stats
from tests.language.arrays import refusal, request, run, trials
from tests.modelling import assert_near

from quincunx.analysis.simulation.job import planned
from quincunx.engine.context import Context
from quincunx.engine.machine.compiler import Compiler
from quincunx.engine.machine.interpreter import LANEWISE
from quincunx.engine.machine.lanewise import POISSON
from quincunx.engine.machine.program import Program
from quincunx.graph.nodes import walk
from quincunx.language.layout import Layout
from quincunx.schemas.errors import RunError

YEARS = np.arange(2027, 2033)[:, None]
ROWS = [
    {"wbs": "1.1", "trade": "civil", "low": 80, "likely": 100, "high": 150, "start": 2028},
    {"wbs": "1.10", "trade": "steel", "low": 40, "likely": 45, "high": 90, "start": 2027},
    {"wbs": "1.2", "trade": "civil", "low": 5, "likely": 5, "high": 5, "start": 2032},
    {"wbs": "2", "trade": "glass", "low": 10, "likely": 30, "high": 31, "start": 2028},
]
LOW = np.array([row["low"] for row in ROWS])[:, None]
MODEL = {
    "axes": {"year": {"from": 2027, "to": 2032}, "segment": ["retail", "trade", "export"]},
    "tables": {
        "items": {"key": "wbs", "rows": ROWS},
        "rates": {"key": "name", "columns": {"name": ["steel", "glass", "civil"], "unit price": [2, 3, 5]}},
    },
    "functions": {"layer(x, attach, limit)": "clip(x - attach, 0, limit)", "noise()": "normal(0, 1)"},
}
DRAWS = {
    "x": "normal(1, 2, over=year)",
    "m": "uniform(1, 2, over=[segment, year])",
    "c": "pert(items.low, items.likely, items.high)",
    "k": "randint(low=2027, high=2033)",
}


def model(**variables):
    return {**MODEL, "variables": {**DRAWS, **variables}}


@pytest.fixture(params=["", "year", "segment items rates trade", "year segment items rates trade"])
def loops(request, monkeypatch):
    """Keeps these axes as loops, short as they are."""
    looped = request.param.split()
    monkeypatch.setattr(Layout, "is_looped", lambda self, key, length: key in looped and key not in self.written_out)


def lagged(values, start):
    return np.concatenate([np.broadcast_to(start, values[..., :1, :].shape), values[..., :-1, :]], axis=-2)


def stepped(step, start, inputs):
    states = [start]
    for each in np.moveaxis(inputs, -2, 0):
        states.append(step(states[-1], each))
    return np.stack(states[1:], axis=-2)


def in_year(values, years):
    return np.take_along_axis(values, (years - 2027).astype(int)[None], axis=0)[0]


EXPECTED = {
    "x * (year - 2027)": lambda x, **_: x * (YEARS - 2027),
    "x * m": lambda x, m, **_: (x * m).transpose(1, 0, 2),
    "m / sum(m, over=segment)": lambda m, **_: m / m.sum(axis=0),
    "sum(m / sum(m, over=segment), over=year)": lambda m, **_: (m / m.sum(axis=0)).sum(axis=1),
    "sum(m * x, over=[year, segment])": lambda x, m, **_: (x * m).sum(axis=(0, 1)),
    "sum(k, over=year)": lambda k, **_: 6 * k,
    "prod(m, over=year)": lambda m, **_: m.prod(axis=1),
    "avg(m, over=segment)": lambda m, **_: m.mean(axis=0),
    "median(x)": lambda x, **_: np.median(x, axis=0),
    "min(x) + max(m, over=year)": lambda x, m, **_: x.min(axis=0) + m.max(axis=1),
    "max(x, 0)": lambda x, **_: np.maximum(x, 0),
    "stdev(m, over=year)": lambda m, **_: m.std(axis=1, ddof=1),
    "percentile(m, 83, over=year)": lambda m, **_: np.percentile(m, 83, axis=1),
    "any(x < -1) + 2 * all(x > -1)": lambda x, **_: (x < -1).any(axis=0) + 2 * (x > -1).all(axis=0),
    "argmax(x) - argmin(x)": lambda x, **_: x.argmax(axis=0) - x.argmin(axis=0),
    'argmax(m, over=segment) == "trade"': lambda m, **_: m.argmax(axis=0) == 1,
    "first(x) - last(x) + len(x)": lambda x, **_: x[0] - x[-1] + 6,
    "cumsum(m, over=year)": lambda m, **_: m.cumsum(axis=1),
    "sum(cumprod(m, over=year), over=segment)": lambda m, **_: m.cumprod(axis=1).sum(axis=0),
    "max(cummax(x) - x) + last(cummin(x))": lambda x, **_: (np.maximum.accumulate(x) - x).max(axis=0) + x.min(axis=0),
    "diff(x)": lambda x, **_: np.diff(x, axis=0, prepend=x[:1]),
    "sort(m, over=year)": lambda m, **_: np.sort(m, axis=1),
    "npv(0.1, m, over=year)": lambda m, **_: (m / 1.1 ** (YEARS - 2027)).sum(axis=1),
    "npv(irr(if(year == 2027, -3, first(m, over=segment))), if(year == 2027, -3, first(m, over=segment))) + 1": (
        lambda k, **_: 1 + 0 * k
    ),
    'm[year=2030, segment="trade"]': lambda m, **_: m[1, 3],
    "x[year=k]": lambda x, k, **_: in_year(x, k),
    "x[year=items.start]": lambda x, **_: x[[1, 0, 5, 1]],
    "x[year=max(year - 2, 2027)]": lambda x, **_: x[[0, 0, 0, 1, 2, 3]],
    'c[items="1.10"]': lambda c, **_: c[1],
    'c * rates["unit price"][rates=items.trade]': lambda c, **_: c * np.array([5, 2, 5, 3])[:, None],
    'sum(c * (items.trade == "civil"))': lambda c, **_: c[0] + c[2],
    'if(items.trade != "civil", c, items.low)': lambda c, **_: np.where([[0], [1], [0], [1]], c, LOW),
    "sum(c, by=items.trade)": lambda c, **_: np.stack([c[0] + c[2], c[1], c[3]]),
    'avg(c, by=items.trade)[trade="civil"]': lambda c, **_: (c[0] + c[2]) / 2,
    "median(c, by=items.start)": lambda c, **_: np.stack([(c[0] + c[3]) / 2, c[1], c[2]]),
    "max(c * x, by=items.trade)": lambda c, x, **_: np.stack([np.maximum(c[0] * x, c[2] * x), c[1] * x, c[3] * x]),
    "layer(x, attach=0.5, limit=k - 2027)": lambda x, k, **_: np.clip(x - 0.5, 0, k - 2027),
    "interp(x, [0, 1], [3, 5])": lambda x, **_: np.interp(x, [0, 1], [3, 5]),
    "sum([x, 2 * x])": lambda x, **_: 3 * x,
    "sum_of(items.low / 5, c * (term_index() + 1))": lambda c, **_: c * (LOW / 5) * (LOW / 5 + 1) / 2,
    "solve(t, t^3 - m, 0, items.high)[items='2']": lambda m, **_: np.cbrt(m),
    "previous(x, 7)": lambda x, **_: lagged(x, 7),
    "previous(previous(m, k), 0)": lambda m, k, **_: lagged(lagged(m, k), 0),
    "previous(y, 50) * 0.9 + x": lambda x, **_: stepped(lambda y, x: 0.9 * y + x, 50, x),
    "max(previous(y, 0) + m - 1.5, 0)": lambda m, **_: stepped(lambda y, m: np.maximum(y + m - 1.5, 0), 0, m),
    "previous(y, 1) * 1.1": lambda k, **_: 1.1 ** (YEARS - 2026) + 0 * k,
    "m + avg(previous(y, 1), over=segment)": lambda m, **_: stepped(lambda y, m: m + y.mean(axis=0), np.ones(1), m),
}


@pytest.mark.parametrize("text", EXPECTED)
def test_an_array_formula_gives_what_numpy_gives(text, loops):
    y, *values = trials(model(y=text), "y", *DRAWS)
    expected = EXPECTED[text](**dict(zip(DRAWS, values, strict=True)))
    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, rtol=1e-9, atol=1e-9)


def test_variables_use_each_other_through_previous(loops):
    variables = {
        "interest": "0.07 * previous(debt, 10)",
        "cash": "sum(m, over=segment) + x - interest",
        "debt": "previous(debt, 10) - clip(cash, 0, previous(debt, 10))",
        "stock": "previous(stock, 0) + m * (debt > 0)",
        "stocks": "sum(stock, over=segment)",
    }
    x, m, debt, stocks = trials(model(**variables), "x", "m", "debt", "stocks")
    owed = stepped(lambda d, c: d - np.clip(c - 0.07 * d, 0, d), 10, m.sum(axis=0) + x)
    np.testing.assert_allclose(debt, owed, atol=1e-12)
    np.testing.assert_allclose(stocks, (m * (owed > 0)).cumsum(axis=1).sum(axis=0))


@pytest.mark.parametrize("seed", range(25))
def test_any_variable_between_states_is_the_same_in_a_loop_as_written_out(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    forms = ["{} + {}", "0.5 * {} - {}", "min({}, {})", "if({} > 1, {}, 0)", "normal({}, 1 + abs({}) / 9)"]
    forms += ["poisson(min(abs({} - {}), 9))", "avg({} + {} + 0 * m, over=segment)", "cumsum({} + x, over=year) - {}"]
    variables = {}
    for k in range(6):
        known = ["x", "m", *variables, *(f"previous(v{j}, 1)" for j in range(6))]
        variables[f"v{k}"] = rng.choice(forms[: 7 if k < 5 else 8]).format(*rng.choice(known, 2)) + " + x / 9"
    variables["y"] = f"sum(v{rng.integers(6)} * v{rng.integers(6)}, over=year)"
    found = []
    for looped in ([], ["year"], ["year", "segment"]):
        monkeypatch.setattr(
            Layout, "is_looped", lambda self, key, _, on=looped: key in on and key not in self.written_out
        )
        found.append(trials(model(**variables), "y")[0])
    for other in found[1:]:
        np.testing.assert_allclose(other, found[0], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("loops", ["year"], indirect=True)
def test_a_variable_between_states_is_computed_once(loops):
    variables = {"born": "poisson(previous(herd, 20) / 9)", "herd": "previous(herd, 20) + born", "y": "sum(born)"}
    plan = planned(request(model(**variables), outputs=["y"]), Context(threads=1))
    code = Compiler(plan.lowered.roots, plan.context.limits, frozenset()).code
    assert sum((op, kernel) == (LANEWISE, POISSON) for op, _, _, kernel, *_ in code) == 1


def test_each_element_and_each_call_has_its_own_draw(loops):
    variables = {"a": "noise() - noise()", "s": "sum_of(2 + 0 * items.low, noise())", "g": "gamma(a=items.low)"}
    a, s, g, m, c = trials(model(**variables), "a", "s", "g", "m", "c", settings={"samples": 4096, "sampler": "random"})
    rows = np.vstack([a, s, g, m.reshape(18, -1), c[[0, 1, 3]]])
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 4.5 / 64
    np.testing.assert_allclose(np.vstack([a, s]).var(axis=1), 2, rtol=4.5 * np.sqrt(2 / 4096))
    assert (np.abs(g.mean(axis=1) - LOW[:, 0]) < 4.5 * np.sqrt(LOW[:, 0] / 4096)).all()
    means = [(row["low"] + 4 * row["likely"] + row["high"]) / 6 for row in ROWS]
    assert (np.abs(c.mean(axis=1) - means) <= 4.5 * c.std(axis=1) / 64).all()


def test_each_element_has_a_dimension_of_its_own(loops):
    plan = planned(request(model()), Context(threads=1))
    program = Program(plan.lowered.roots, plan.context.limits)
    dimensions = plan.design.streams(program.uniforms).dimensions.tolist()
    assert min(dimensions) == 0
    assert len(set(dimensions)) == len(dimensions) >= 6 + 18 + 3 + 1


def test_a_vector_is_given_an_axis(loops):
    variables = {
        "v": {"expr": "[2, 1.5, k]", "over": "segment"},
        "w": {"expr": "repeat(3, repeat(6, i))", "over": ["segment", "year"]},
        "d": {"dist": "normal", "params": {"mean": 0, "std": 1}, "over": "segment"},
    }
    v, w, d, k = trials(model(**variables), "v", "w", "d", "k")
    np.testing.assert_array_equal(v, [0 * k + 2, 0 * k + 1.5, k])
    np.testing.assert_array_equal(w[..., 0], [range(6)] * 3)
    assert np.unique(d).size == d.size


def test_labels_reach_results(loops):
    queries = {"mean": "E(c)", "over": "E(c) - items.likely", "part": "E(m - 1.5 | k > quantile(k, 0.5))"}
    result = run(model(total="sum(c)"), outputs=["m", "total"], queries=queries, settings={"samples": 2048})
    table, mean = result.outputs["m"], result.queries["mean"]
    assert (table.axis, table.labels) == ("segment", ["retail", "trade", "export"])
    assert (table.elements[2].axis, table.elements[2].labels) == ("year", list(range(2027, 2033)))
    assert (mean.axis, mean.labels) == ("items", ["1.1", "1.10", "1.2", "2"])
    assert_near(mean.elements[0], 105)
    assert_near(result.queries["over"].elements[0], 5)
    assert_near(result.queries["part"].elements[1].elements[4], 0)
    assert result.inputs["c[1.10]"].mean == pytest.approx(310 / 6)


def test_drivers_name_a_tables_rows():
    result = run(model(total="sum(c)"), outputs=["total"], settings={"samples": 4096})
    assert [driver.input for driver in result.outputs["total"].drivers] == ["c[1.1]", "c[1.10]", "c[2]"]


@pytest.mark.parametrize(
    ("key", "change", "shift"),
    [
        ('items.low[items="1.1"]', 20, -10),
        ("items.low[1.1]", 'items.low[items="1.1"] - 60', -10),
        ("items.high", "items.high + 6", 4),
        ("c[2]", 0, -161 / 6),
        ('c[items="1.2"]', "normal(6, 1)", 1),
        ("items", ROWS[:3], -161 / 6),
        ("v[1]", "v[1] + 3", 3),
    ],
)
def test_a_scenario_changes_an_element_a_column_or_a_table(key, change, shift, loops):
    changed = model(v=[1, 2], total="sum(c) + sum(v)")
    result = run(changed, outputs=["total"], scenarios={"s": {key: change}}, settings={"samples": 2048})
    difference = result.scenarios["s"].mean_differences["total"]
    assert abs(difference.value - shift) <= 2 * (difference.ci[1] - difference.ci[0]) + 1e-9


def test_arrays_are_correlated_element_by_element(loops):
    correlated = model(z="gumbel_r(loc=year - 2027, over=year)")
    correlated["correlations"] = [{"variables": ["x", "z"], "matrix": 0.6}]
    x, z = trials(correlated, "x", "z", settings={"samples": 8192})
    np.testing.assert_allclose(np.corrcoef(x, z)[:6, 6:], 0.6 * np.eye(6), atol=4.5 / np.sqrt(8192))
    report = run(
        correlated | {"variables": correlated["variables"] | {"t": "sum(x * z)"}},
        outputs=["t"],
        settings={"samples": 8192},
    )
    assert report.correlations[0].variables == ["x[2027]", "z[2027]"]


def test_one_array_stands_for_its_elements_but_for_the_constant_ones(loops):
    (c,) = trials(model() | {"correlations": [{"variables": ["c"], "matrix": 0.3}]}, "c", settings={"samples": 8192})
    np.testing.assert_allclose(np.corrcoef(c[[0, 1, 3]]), 0.3 + 0.7 * np.eye(3), atol=4.5 / np.sqrt(8192))


def test_a_condition_on_an_array_holds_for_every_element(loops):
    result = run(model() | {"given": ["m > 1.05"]}, outputs=["m"], settings={"samples": 4096})
    assert min(cell.min for row in result.outputs["m"].elements for cell in row.elements) > 1.05


def test_a_decision_chooses_among_an_arrays_elements(loops):
    assert run(model(), outputs=[], decision={"minimize": ["c"]}, settings={"samples": 1024}).decision.best == "c[1.2]"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pert(items.low, items.start, items.high)", "at items = 1.1: The mode must lie"),
        ("normal(0, 7 - items.low / 10 + 2 * (items == '1.1') - 9 * (items == '2'))", "at items = 2: std must not"),
        ("items.trade * 2", "Table 'items', row 1 (1.1), column 'trade' holds the text 'civil'"),
        ("items.lwo", "no column 'lwo'. Did you mean 'low'?"),
        ("likely", "write items.likely"),
        ("x * [1, 2, 3, 4, 5, 6]", '"over": "year"'),
        ("sum(m)", "runs over 'segment' and 'year'"),
        ("sum(x, over=yaer)", "Did you mean 'year'?"),
        ("x[year=2040]", "run from 2027 to 2032"),
        ("x[0]", "[year=2027]"),
        ("c[items=1.1]", "Quote 1.1"),
        ("x[year=items.start + 1]", "at items = 1.2: The axis 'year' has no label '2033'"),
        ("m[segment=items.trade]", "has no label 'civil'"),
        ('sum(c * (items.trade == "Civil"))', "Did you mean 'civil'?"),
        ("percentile(x, 0.95)", "percentile(x, 95)"),
        ("y + x", "previous(x, start)"),
        ("previous(y, 0) + sum(y)", "depend on each other"),
        ("previous(y, last(y))", "depend on each other"),
        ("previous(y + last(y), 0) + x", "within one step"),
        ("layer(x, 1)", "layer(x, attach, limit)"),
        ("concta(1, 2)", "Did you mean 'concat'?"),
        ("pret(1, 2, 3)", "Did you mean 'pert'?"),
        ({"expr": "[1, 2]", "over": "segment"}, "2 elements, but 'segment' has 3"),
        ({"expr": "normal(0, 1)", "over": "segment"}, "over=segment in the distribution's call"),
    ],
)
def test_a_mistake_is_explained_in_the_users_terms(text, words, loops):
    assert words in refusal(model(y=text))


def test_a_hint_is_near_or_absent():
    assert "Did you mean" not in refusal(model(y="reshape(x)"))


def test_a_blank_cell_is_a_fault_only_where_it_is_used(loops):
    rows = [{"kind": "range", "low": 1, "high": 3}, {"kind": "fixed", "low": 7}]
    table = {"tables": {"items": {"rows": rows}}}
    assert "Table 'items', row 2, column 'high' is empty" in refusal(table | {"variables": {"y": "items.high"}})
    (y,) = trials(
        table | {"variables": {"y": 'if(items.kind == "range", uniform(items.low, items.high), items.low)'}}, "y"
    )
    assert (y[1] == 7).all()
    assert 1 < y[0].min() < y[0].max() < 3


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"tables": {"t": {"key": "k", "rows": [{"k": 1.1}, {"k": 1.10}]}}}, "'1.1' twice, in rows 1 and 2. Quote"),
        ({"tables": {"t": {"columns": {"a": [1], "b": [1, 2]}}}}, "'a' has 1 rows but 'b' has 2"),
        ({"axes": {"t": {"from": 0, "to": 10, "step": 3}}}, "pass over 10"),
        ({"axes": {"t": {"from": 0, "to": 1e9}}}, "max_rows"),
        ({"axes": {"y": [1, 2]}}, "also an axis"),
        ({"functions": {"f(x)": "g(x)", "g(x)": "f(x)"}, "variables": {"y": "f(1)"}}, "f -> g -> f"),
        ({"functions": {"f": "1"}}, "named with its parameters"),
        (
            {"axes": {name: {"from": 1, "to": 1e5} for name in "ab"}, "variables": {"y": "sum(a * b, over=[a, b])"}},
            "max_elements",
        ),
    ],
)
def test_a_bad_declaration_is_refused(parts, words):
    assert words in refusal({"variables": {"y": 1}} | parts)


def test_an_undefined_value_is_traced_to_its_step(loops):
    variables = {"z": "previous(z, 1) - (year >= 2030) * m", "y": "sum(log(z), over=[year, segment])"}
    with pytest.raises(RunError, match=r"arose in 'y'.*log\(-") as caught:
        run(model(**variables), outputs=["y"])
    assert caught.value.extra["variable"] == "y"


TASKS = {
    "name": ["Design", "Permit", "PASS", "Ground-1", "Frame", "Fit"],
    "after": [None, "Design SS+5", "Design", "Permit; Design", "PASS+2; Ground-1", "Frame ss+10; Frame FF-1"],
}


def test_a_schedule_follows_its_links(monkeypatch):
    variables = {
        "d": "uniform(5, 25, over=tasks)",
        "end": "earliest_finish(d, tasks.after)",
        "spare": "slack(d, tasks.after)",
        "delayed": "max(earliest_finish(d + spare * (tasks == 'Ground-1'), tasks.after))",
    }
    schedule = {"tables": {"tasks": {"key": "name", "columns": TASKS}}, "variables": variables}
    for looped in (False, True):
        monkeypatch.setattr(Layout, "is_looped", lambda *_, looped=looped: looped)
        d, end, spare, delayed = trials(schedule, *variables)
        design, permit = d[0], 5 + d[1]
        steel, ground = design + d[2], np.maximum(permit, design) + d[3]
        start = np.maximum(steel + 2, ground)
        fit = np.maximum(start + 10 + d[5], start + d[4] - 1)
        np.testing.assert_allclose(end, [design, permit, steel, ground, start + d[4], fit])
        np.testing.assert_allclose(delayed, end.max(axis=0))
        np.testing.assert_array_equal(spare[2] == 0, steel + 2 >= ground)
        assert (spare[4] == 0).all()


@pytest.mark.parametrize(
    ("after", "words"),
    [(["B", "A"], "wait for each other: A -> B -> A"), (["", "C+1"], "'B' comes after 'C', which is no task")],
)
def test_a_bad_schedule_is_explained(after, words):
    tasks = {"tasks": {"key": "name", "columns": {"name": ["A", "B"], "after": after}}}
    assert words in refusal({"tables": tasks, "variables": {"y": "earliest_finish(1, tasks.after)"}})


def test_the_greatest_of_a_random_number_of_terms():
    variables = {"n": "poisson(2)", "y": "max_of(n, uniform(0, 1))", "z": "max_of(n, uniform(-2, -1), empty=-9)"}
    result = run({"variables": variables}, queries={"none": "P((z == -9) == (n == 0))"}, settings={"samples": 8192})
    assert_near(result.outputs["y"].mean, 1 - (1 - np.exp(-2)) / 2)
    assert result.queries["none"].value == 1


@pytest.mark.parametrize("rows", [4, 150])
@pytest.mark.parametrize(
    "mixture",
    [
        "mixture([normal(0, 1), normal(0, 3)], over=t)",
        "mixture([normal(0 * t.w, 1), normal(0, 3)])",
        "mixture([normal(0, 1), normal(0, 3)], weights=[t.w, 1])",
    ],
)
def test_each_element_of_a_mixture_draws_its_own_components(mixture, rows):
    model = {"tables": {"t": {"columns": {"w": [1] * rows}}}, "variables": {"total": f"sum({mixture})"}}
    result = run(model, queries={"square": "E(total^2)"}, settings={"samples": 4096})
    assert_near(result.queries["square"], rows * (1 + 9) / 2)


def test_a_probability_function_of_a_long_column_is_worked_out_before_the_run():
    chances = np.linspace(0.001, 0.999, 500)
    variables = {"x": "normal(0, 1)", "y": "sum(x < ppf(gamma(a=t.p + 1), t.p))"}
    long = {"tables": {"t": {"columns": {"p": chances.tolist()}}}, "variables": variables}
    x, y = trials(long, "x", "y")
    np.testing.assert_array_equal(y, (x < stats.gamma.ppf(chances, chances + 1)[:, None]).sum(axis=0))
    assert "call" not in {node.op for node in walk(planned(request(long), Context()).lowered.roots)}
