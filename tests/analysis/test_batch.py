"""`set`, and batches whose rows equal single runs with that `set`."""

import json
import random

import pytest

import quincunx.client as qx
from quincunx.analysis.batch import answers
from quincunx.analysis.batch import job as batch_job
from quincunx.analysis.batch.job import BATCH
from quincunx.analysis.common import template
from quincunx.engine.context import Context

RISKS = [{"name": "Flood", "chance": 0.1, "cost": 50}, {"name": "Fire", "chance": 0.3, "cost": 20}]
PROJECT = {
    "model": {
        "tables": {"risks": {"key": "name", "rows": RISKS}},
        "variables": {
            "v": [1, 2, 3],
            "mode": 10,
            "n": 2,
            "base": "pert(5, mode, 20) + normal(0, v[1]) + sum(repeat(n, uniform(0, 1)))",
            "loss": "bernoulli(risks.chance) * risks.cost",
            "total": "base + sum(loss) + sum(v)",
        },
    },
    "queries": {
        "mean": "E(total)",
        "over": "P(total > 30)",
        "reserve": "quantile(total, 0.9) - E(total)",
        "bad": "E(base | total > 60)",
        "each": "E(loss)",
    },
    "settings": {"samples": 1000, "seed": 5},
}
CHANGES = [
    {"v[1]": 4},
    {"v": [2, 2]},
    {"base": "base * base - base"},
    {"mode": "uniform(8, 12)"},
    {'risks.chance[risks="Flood"]': 0.5},
    {"risks.cost": "risks.cost * 2"},
    {"risks": [*RISKS, {"name": "Theft", "chance": 0.5, "cost": 5}]},
    {"risks": {"columns": {"name": ["Flood"], "chance": [1], "cost": [40]}}, "mode": 6},
]


def outcome(request, changes):
    """What a row should hold, by a single run."""
    try:
        result = qx.run(request, set=changes, outputs=[]).model_dump(mode="json")
    except qx.ProblemError as error:
        return {"error": (error.code, error.problem.detail)}
    return {"queries": result["queries"]} | ({"warnings": result["warnings"]} if result["warnings"] else {})


def to_rounding(value):
    """A single run works out its constants before it starts, and so may round them otherwise than a batch does."""
    if isinstance(value, dict):
        return {key: to_rounding(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(to_rounding, value))
    return pytest.approx(value, rel=1e-12) if isinstance(value, float) else value


def check_rows(request, rows):
    found = qx.batch(request, dict(enumerate(rows))).model_dump(mode="json")["rows"]
    for k, (changes, row) in enumerate(zip(rows, found, strict=True)):
        if error := row.get("error"):
            row["error"] = error["code"], error["detail"]
        assert row == to_rounding({"id": k} | outcome(request, changes)), changes
    return found


@pytest.mark.parametrize("changes", CHANGES, ids=str)
def test_set_gives_a_scenarios_answers_and_a_request_that_stands_alone(changes):
    request = PROJECT | {"settings": {"samples": 1000, "seed": 5, "sampler": "random"}, "outputs": []}
    result = qx.run(request, set=changes)
    assert result.queries == qx.run(request, scenarios={"s": changes}).scenarios["s"].queries
    assert "set" not in result.job.request
    assert qx.run(result.job.request).digest == result.digest


def test_sets_build_on_each_other_until_the_whole_is_replaced():
    result = qx.run({"model": {"variables": {"v": [1, 2]}}, "queries": {"m": "E(sum(v))"}}, samples=32)
    for changes, total in [({"v[0]": 5}, 7), ({"v": "v * 2"}, 14), ({"v": "v * 2"}, 28), ({"v": [3, 3]}, 6)]:
        result = qx.run(result, set=changes)
        assert result.queries["m"].value == total
    assert result.job.request["model"]["variables"] == {"v": [3, 3]}
    assert "changes" not in result.job.request["model"]


@pytest.mark.parametrize(
    "changes", [{"v[7]": 1}, {"risks.chnce": 1}, {"risks": 3}, {"risks": [{"cost": 1}]}, {"mode": "mode +"}], ids=str
)
def test_a_fault_in_a_set_points_to_it(changes):
    with pytest.raises(qx.Refused) as refusal:
        qx.run(PROJECT, set=changes)
    assert refusal.value.problem.errors[0].pointer.startswith(f"/set/{next(iter(changes))}")


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_each_row_equals_its_single_run_whatever_stands_beside_it(sampler):
    rng = random.Random(sampler)
    # The mode and the standard deviation are sometimes out of range, and n decides a shape.
    numbers = [{"mode": rng.uniform(3, 21), "v[1]": rng.uniform(-0.5, 3)} for _ in range(12)]
    numbers += [{"mode": 5, "v[1]": 0}, {"mode": 20}, {}, {"n": 3}, {"n": 1}, {"n": 2.5}, {"nope": 1}, {"mode": None}]
    rows = [*numbers, *CHANGES, {"total": "log(base - 12)"}]
    rng.shuffle(rows)
    found = check_rows(PROJECT | {"settings": {"samples": 1000, "seed": 5, "sampler": sampler}}, rows)
    assert 5 <= sum("error" in row for row in found) <= 12


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({"given": ["x > a"]}, {}),
        ({"correlations": [{"variables": ["x", "y"], "matrix": [[1, 0.5], [0.5, 1]]}]}, {}),
        ({}, {"rare_events": True}),
        ({}, {"precision": {"query": "mean", "absolute": 0.05}}),
    ],
    ids=["given", "correlated", "rare events", "precision"],
)
def test_rows_equal_single_runs_with_conditions_correlations_and_settings(model, settings):
    request = {
        "model": {"variables": {"a": 1, "x": "normal(0, 1)", "y": "gamma(a=2 * a)", "z": "x + y / a"}} | model,
        "queries": {"mean": "E(z)", "far": "P(x > 3 + a)"},
        "settings": {"samples": 2048, "seed": 2} | settings,
    }
    check_rows(request, [{"a": a} for a in (0.5, 1.5, 0, 9)])


PATTERNS = [
    lambda a, b: {"base": f"pert(5, {a}, 20) * {b:e}", "n": 3},
    lambda a, b: {"base": f"normal(p2.5={a},p97.5=20)", "mode": b},
    lambda a, b: {"base": {"dist": "normal", "params": {"mean": a, "std": f"{b}"}, "unit": "m2"}},
    lambda a, b: {"base": f"base * {b} - 2^-{b}", "v": [a, b, {"op": "neg", "args": [a]}]},
    lambda a, b: {'risks.chance[risks="Flood"]': b / 4, "risks.cost": f"risks.cost + {a}"},
]
QUERIES = {"mean": "E(total)", "over": "P(total > 20)", "most": "quantile(total, 0.9)"}


@pytest.mark.parametrize("pattern", range(len(PATTERNS)))
def test_rows_that_differ_only_in_numbers_run_together_wherever_the_numbers_stand(pattern, monkeypatch):
    rng, alone, run_alone = random.Random(pattern), [], answers._RowRunner._run_alone
    monkeypatch.setattr(answers._RowRunner, "_run_alone", lambda *args: alone.append(args[1]) or run_alone(*args))
    rows = [PATTERNS[pattern](round(rng.uniform(6, 15), 3), rng.uniform(0.5, 2)) for _ in range(4)]
    assert all("queries" in row for row in check_rows(PROJECT | {"queries": QUERIES}, rows))
    assert not alone


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("max(mode, 1,{})", ["5e0", "6e0", "500"]),
        ("normal(0, {})", [1, 0, "1e999", "1_0", "2."]),
        ("v[{}]", [0, 1, 1.5, 7]),
        ("sum(repeat({}, uniform(0, 1)))", [1, 2]),
        ("{} + _row0_0", [1, 2]),
        ('sum(risks.name == "Flood {}") + {}', [1, 2]),
    ],
)
def test_a_number_that_is_more_than_a_value_is_not_made_a_parameter(text, numbers):
    check_rows(PROJECT | {"queries": QUERIES}, [{"base": text.format(number, number)} for number in numbers])


def test_threads_shards_and_pages_change_no_row_and_no_digest(monkeypatch):
    for name, value in {"_WORK_PER_SHARD": 10**5, "PAGE_BYTES": 1500, "RESULT_BYTES": 5000}.items():
        monkeypatch.setattr(batch_job, name, value)
    monkeypatch.setattr(template, "_MOST_CASES", 5)
    rows = [{"set": {"mode": 4 + k / 3}} for k in range(37)]
    accepted = BATCH.check(BATCH.request.model_validate(PROJECT | {"rows": rows, "queries": QUERIES}), Context().limits)
    whole, pages, shares = BATCH.run(accepted.request, Context(threads=3)), {}, []
    shards = [
        BATCH.sharding.run(accepted.request, k, Context(threads=1, progress=shares.append))
        for k in range(accepted.shards)
    ]
    merged = BATCH.merge(accepted.request, shards, Context(keep=pages.__setitem__))

    assert accepted.shards > 4 < len(pages)
    assert 0.5 < max(shares) <= 1
    assert (merged.digest, merged.warnings) == (whole.digest, whole.warnings)
    assert type(whole).model_validate_json(merged.model_dump_json()).rows == whole.rows[: int(merged.next_cursor)]
    stored = {start + k: json.loads(line) for start in pages for k, line in enumerate(pages[start].splitlines())}
    assert stored == dict(enumerate(whole.model_dump(mode="json")["rows"]))


def test_limits_count_every_row_and_every_element():
    rows = [{"mode": 10}] * 10
    for limit, most in {"max_batch_rows": 9, "max_batch_answers": 59, "max_work": 10**6}.items():
        with pytest.raises(qx.Refused, match=limit):
            qx.Local(**{limit: most}).batch(PROJECT, rows)


@pytest.mark.parametrize(
    "formula",
    [
        "poisson(a)",
        "binom(n=a, p=0.5)",
        "binom(n=5, p=a / 4)",
        "repeat(5, normal(0, 1))[a]",
        "repeat(120, normal(0, 1))[a]",
        "sum(repeat(20000, normal(0, a + i)))",
    ],
)
@pytest.mark.parametrize("total", ["x + if(x > 9, z, 0)", "x + a"], ids=["in an untaken branch", "unread"])
def test_a_row_is_refused_for_a_fault_that_no_trial_meets(formula, total):
    request = {
        "model": {"variables": {"a": 2, "x": "normal(0, 1)", "z": formula, "y": total}},
        "queries": {"median": "quantile(y, 0.5)"},
        "settings": {"samples": 256, "seed": 1},
    }
    found = check_rows(request, [{"a": a} for a in (2, 3, -200, 2.5, 200)])
    assert ["error" in row for row in found[:3]] == [False, False, True]
