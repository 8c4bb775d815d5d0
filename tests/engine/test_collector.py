import numpy as np
import pytest
from tests.modelling import request

from quincunx.analysis.common.template import Template
from quincunx.analysis.estimates.answers import QueryQuestions, answer_queries
from quincunx.analysis.estimates.requested import RequestedQuestions, estimate_requested
from quincunx.analysis.simulation.job import planned
from quincunx.engine import collector
from quincunx.engine.collector import StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.trials import passes

ONE_THREAD = Context(threads=1)
VARIABLES = {
    "a": "normal(0, 1)",
    "b": "normal(0, 1)",
    "skewed": "lognorm(s=2)",
    "count": "poisson(2)",
    "event": "a > 3",
    "fixed": "4",
    "heavy": "cauchy()",
    "floored": "max(a, 0)",
}
FORMS = ["E({}{})", "std({}{})", "quantile({}, 0.8{})", "cvar({}, 0.9{})", "P({} > 1{})", "corr({}, b{})"]
CONDITIONS = ["", " | b > 0", " | b > 9", " | a + b == 1"]


@pytest.mark.parametrize(("sampler", "samples"), [("sobol", 4096), ("random", 3001)])
def test_an_answer_is_the_same_to_the_last_bit_alone_or_among_many(sampler, samples, monkeypatch):
    monkeypatch.setattr(collector, "_READ_AT_ONCE", 5)
    texts = [form.format(name, condition) for name in VARIABLES for form in FORMS for condition in CONDITIONS]
    plan = planned(request(VARIABLES, {text: text for text in texts}, samples=samples, sampler=sampler), ONE_THREAD)
    together = answer_queries(plan, plan.lowered.queries, Context(threads=2))
    for text, query in plan.lowered.queries.items():
        alone = answer_queries(plan, {text: query}, ONE_THREAD)[text]
        assert (alone.answer, alone.finding.caveat) == (together[text].answer, together[text].finding.caveat), text


@pytest.mark.parametrize("given", [[], ["b > 0"], ["b + normal(0, 1) == 1"]])
def test_a_summary_is_the_same_alone_or_among_many(given):
    def outputs(names):
        plan = planned(request(VARIABLES, outputs=names, given=given, samples=5000), ONE_THREAD)
        return estimate_requested(plan, ONE_THREAD).outputs(with_drivers=False)

    for name, summary in outputs(list(VARIABLES)).items():
        assert outputs([name])[name] == summary, name


def test_an_undefined_value_spoils_only_its_own_case():
    template = Template.of(request({"k": 9, "a": "normal(0, 1)"}, {"root": "E(sqrt(a + k))"}), ["k"], ONE_THREAD)
    asked = QueryQuestions(template.plan, template.plan.lowered.queries, ONE_THREAD)
    cases = np.array([[9, 0, 3, 16.0]])
    places, answers = StatisticsCollector(template.plan, asked.questions).run_cases(cases, ONE_THREAD)
    means = {place: root["value"] for place, (root,) in zip(places, asked.plain_answers(answers), strict=True)}
    assert means == pytest.approx({0: 3 - 1 / 216, 3: 4 - 1 / 512}, abs=5e-4)  # sqrt(k) - 1 / (8 k^1.5), to 2nd order


def test_shards_merge_by_name_whatever_the_order_of_the_questions():
    texts = {"a": "E(a)", "shifted": "E(a + 5)", "low": "quantile(a, 0.1)", "high": "quantile(a + 5, 0.9)"}
    plan = planned(request(VARIABLES, texts | {"wide": "E(3 * a)"}, samples=4096), ONE_THREAD)
    asked = QueryQuestions(plan, plan.lowered.queries, ONE_THREAD)
    forward, backward = (StatisticsCollector(plan, dict(order(asked.questions.items()))) for order in (list, reversed))
    shards = [(backward if r % 2 else forward).shard(r, ONE_THREAD) for r in range(32)]
    merged, whole = asked.read(forward.merge(shards, ONE_THREAD)), asked.read(forward.run(ONE_THREAD))
    for name, reply in whole.items():
        assert merged[name].answer == reply.answer
        assert np.array_equal(merged[name].finding.deviations, reply.finding.deviations)


@pytest.mark.parametrize(("statistic", "count"), [("P(x > {})", 1), ("quantile(x + {}, 0.5)", 4)])
def test_only_ranked_quantities_fill_the_memory_of_a_pass(statistic, count):
    queries = {f"q{k}": statistic.format(k) for k in range(100)}
    plan = planned(request({"x": "normal(0, 1)"}, queries, [], samples=2**20), Context())
    collector = StatisticsCollector(plan, RequestedQuestions(plan, plan.context).questions)
    assert len(list(passes(plan, collector.quantities))) == count
