"""Finds exact answers and densities: the quickest methods first, for every query, and then the slower."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from quincunx.analysis.common.parts import Part, PlainRun
from quincunx.analysis.estimates.answers import nested_answers
from quincunx.analysis.exact.answers import Search
from quincunx.analysis.exact.clock import Clock, NoAnswer
from quincunx.analysis.exact.densities import DensitySearch
from quincunx.analysis.exact.dependence import Dependence
from quincunx.analysis.exact.methods.algebra import Algebra
from quincunx.engine.context import Context
from quincunx.graph.nodes import Node
from quincunx.graph.traits import Spread
from quincunx.schemas.results import Summary

S = TypeVar("S", Search, DensitySearch)


def analyse(run: PlainRun, context: Context) -> Part:
    """The plain run's answers and summaries, copied, with what was found in closed form."""
    plan, result = run.plan, run.result.model_copy(deep=True)
    lowered, clock = plan.lowered, Clock(context)
    shared = (plan, Dependence(plan, result.correlations), clock)
    answers = {name: reply.answer for name, reply in run.requested.replies.items()}
    queries = [Search(query, answers[name], *shared) for name, query in lowered.queries.items() if not query.formula]
    for name in (name for name, query in lowered.queries.items() if query.formula):
        answers[name].exact_reason = "Exact answers are found for single statistics, and this query composes them."
    densities = [
        DensitySearch(node, summary, *shared)
        for name, node in lowered.outputs.items()
        if isinstance(node, Node) and isinstance(summary := result.outputs[name], Summary)
        if lowered.traits[node].spread == Spread.CONTINUOUS
    ]

    def step(searches: Sequence[S], action: Callable[[S], None], part: float) -> None:
        def attempt(search: S) -> None:
            with suppress(OverflowError):
                action(search)

        going = [search for search in searches if not search.over]
        for k in clock.share([partial(attempt, search) for search in going], part):
            going[k].was_late = True

    step(queries, Search.directly, 0.7)
    step(densities, DensitySearch.directly, 0.2)
    with closing(Algebra(clock)) as algebra:
        if not (all(search.over for search in queries) and all(search.over for search in densities)):
            algebra.start()
            step(queries, Search.by_quadrature, 0.5)
            with suppress(NoAnswer):  # Each query meets that fault again, and reports it.
                clock.share([algebra.prepare])
            step(queries, partial(Search.as_integral, algebra=algebra), 0.3)
            step(queries, partial(Search.in_closed_form, algebra=algebra), 0.8 if densities else 1)
            step(densities, partial(DensitySearch.in_closed_form, algebra=algebra), 1)
    for search in queries:
        search.end()
    return Part(
        {
            "queries": nested_answers(lowered.queries, map(answers.__getitem__, lowered.queries)),
            "outputs": result.outputs,
        }
    )
