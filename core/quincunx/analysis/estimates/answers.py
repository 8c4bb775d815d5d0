"""Answers queries: plain or composed, one or thousands, from one pass over the trials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from quincunx.analysis.estimates.composed import ComposedQuestions
from quincunx.analysis.estimates.replies import QueryResult, question, reply
from quincunx.engine.blocks import holding
from quincunx.engine.collector import Answers, Key, Question, StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import Finding
from quincunx.engine.statistics.unseen import UNSEEN_RISK
from quincunx.engine.tails.probe import Mode
from quincunx.graph.arrays import first_axis
from quincunx.graph.nodes import Node, Value
from quincunx.language.queries.statistics import COMPOSED, Query
from quincunx.schemas.results import Answer, VectorAnswer

K = TypeVar("K", bound=Key)
A = TypeVar("A", Answer, dict[str, Any])
"""An answer, or its fields."""


def answer_queries(
    plan: Plan, queries: Mapping[K, Query], context: Context, tails: Mode = "probe"
) -> dict[K, QueryResult]:
    """Run the plan's trials to answer these queries and nothing else."""
    asked = QueryQuestions(plan, queries, context, tails)
    return asked.read(StatisticsCollector(asked.plan, asked.questions, tails).run(context))


def estimate_means(plan: Plan, nodes: Mapping[K, Node], context: Context, tails: Mode = "probe") -> dict[K, Finding]:
    """Run the plan's trials to estimate the means of these nodes."""
    replies = answer_queries(plan, {key: Query.mean(node) for key, node in nodes.items()}, context, tails)
    return {key: reply.finding for key, reply in replies.items()}


class QueryQuestions(Generic[K]):
    """The `questions` that some queries put to a collector. `read` turns its answers into results."""

    def __init__(
        self, plan: Plan, queries: Mapping[K, Query], context: Context, tails: Mode = "probe", also: Iterable[Node] = ()
    ) -> None:
        """A composed query may need pilot passes over the trials first. They are run here, in this context.

        The model itself is then run only once, if memory allows: for what the queries read, and for the nodes `also`.
        """
        self._queries = queries
        composed = {key: query for key, query in queries.items() if query.statistic == COMPOSED}
        if plan.piloted and any(calls and calls.nested for calls in {query.calls for query in composed.values()}):
            read = map(plan.conditioned, (*also, *(node for query in queries.values() for node in query.nodes)))
            nodes = dict.fromkeys(node for node in (*read, plan.conditioned.weight) if node and not node.fixed)
            plan = holding(plan, list(nodes), context.part(0, 0))
        self.plan = plan
        """The plan for the collector."""
        self._any_composed = bool(composed)
        self._composed = ComposedQuestions(plan, composed, context, tails)
        self.questions: dict[Key, Question] = {
            **{("query", key): question(plan, query) for key, query in queries.items() if key not in composed},
            **self._composed.questions,
            **{
                ("spread", key, k): question(plan, replace(query, statistic="std", values=(node,)))
                for key, query in queries.items()
                if query.statistic == "corr"
                for k, node in enumerate(query.values)
            },
        }
        self.pilots = self._composed.pilots

    def read(self, answers: Answers) -> dict[K, QueryResult]:
        composed = self._composed.read(answers) if self._any_composed else {}
        return {key: composed.get(key) or _checked_reply(answers, key, query) for key, query in self._queries.items()}

    def plain_answers(self, answers: Mapping[Key, Sequence[Any]]) -> Iterator[list[dict[str, Any]] | None]:
        """From each question's answers by case: the queries' `fields` in each case.

        A case that would get a warning gives None. No query may be composed.
        """
        count = len(self._queries)
        for own in zip(*map(answers.__getitem__, self.questions), strict=True):
            doubts = [lack or result.finding.caveat for result, lack in own]
            yield None if any(doubts) else [result.fields() for result, _ in own[:count]]


def _checked_reply(answers: Answers, key: Key, query: Query) -> QueryResult:
    """A correlation has no interval if the trials do not settle the spread of both values."""
    result = reply(answers, ("query", key), query)
    for k in range(2 if query.statistic == "corr" and result.finding.ci else 0):
        code, reason = reply(answers, ("spread", key, k), query).finding.caveat or ("", "")
        if code in (UNSEEN_RISK, "too_few_samples", "heavy_tail"):
            return result._replace(finding=result.finding.without_interval(code, reason))
    return result


def nested_answers(queries: Mapping[str, Query], answers: Iterable[A]) -> dict[str, A | VectorAnswer]:
    """The `queries` of a result, from the answer to each scalar query and to each element of a vector, in order."""
    found: dict[str, A | VectorAnswer] = {}
    elements = iter(answers)
    for query in queries.values():
        if query.name not in found:
            found[query.name] = next(elements) if query.array is None else _nested(query.array, elements)
    return found


def _nested(value: Value, elements: Iterator[Any]) -> Any:
    if isinstance(value, Node):
        return next(elements)
    return VectorAnswer(**first_axis(value), elements=[_nested(item, elements) for item in value])
