"""Answers queries that compose statistics, such as `E(cost | total > quantile(total, 0.99))`.

A statistic cannot be accumulated until the statistics inside it have values. So *pilot* passes estimate those first,
one level of nesting at a time. The final pass then takes each outer statistic at every input's estimate, and again at
both ends of that input's interval. That shows how much the input's error matters (see `propagation`).

A short run is its own pilot. A run that is long enough for shards has a shorter one, which each shard repeats. The
final pass also estimates the inner statistics anew, from all the trials, and the outer ones are interpolated to those
values. So shards need nothing from each other, and memory is that of two more plain queries for each input.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from quincunx.analysis.estimates.formulas import Figure, Formulas, explained
from quincunx.analysis.estimates.replies import QueryResult, question, reply, unchecked_value
from quincunx.engine.collector import Answers, Key, Question, StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import BLOCK
from quincunx.engine.statistics.intervals import Finding
from quincunx.engine.statistics.propagation import Response, Span, Uncertain, propagate
from quincunx.engine.tails.probe import Mode
from quincunx.graph.nodes import Node, constant, walk
from quincunx.graph.rewriting import Rewrite
from quincunx.graph.traits import Spread
from quincunx.language.queries.statistics import Call, Calls, Query

K = TypeVar("K", bound=Key)

_PILOT_SHARE = 64
"""A long run's pilot has 1/64 of its trials, which is half of one shard."""
_PILOT_GROWTH = 8
_CURED_BY_TRIALS = ("too_few_samples", "condition_never_met", "no_variation")
_STAND_IN = (0.25, 0.5, 0.75)
"""The span of every input while a request is only being checked."""
_MIDDLE = 1
"""The place of the estimate in a `Span`."""
_SENSITIVE = "too_few_samples", "has no interval: too few trials show how it depends on a statistic inside it."
_NO_LEVEL = "undefined_value", "is null: the level of a quantile or tail mean in it is not between 0 and 1."


class _Site(NamedTuple):
    """A call, with a query that uses it."""

    key: Key
    """Names its questions."""
    call: Call
    query: Query


class ComposedQuestions(Generic[K]):
    """The `questions` that composed queries put to a collector. Making them runs the pilot passes."""

    def __init__(self, plan: Plan, queries: Mapping[K, Query], context: Context, tails: Mode) -> None:
        self._queries, sites = queries, _sites(queries)
        self.pilots = max((site.call.depth for site in sites.values()), default=0)
        """How many passes come before the final one."""
        self._final = _Pass(plan, sites, _spans(plan, sites, self.pilots, context, tails))
        self.questions = self._final.questions

    def read(self, answers: Answers) -> dict[K, QueryResult]:
        formulas, replies = self._final.read(answers)
        results = {}
        for key, query in self._queries.items():
            assert query.formula
            finding = formulas[query.formula].finding()
            results[key] = replies.get(query.formula, QueryResult(finding))._replace(finding=finding)
        return results


def _sites(queries: Mapping[K, Query]) -> dict[Node, _Site]:
    """The calls that the queries use, by their symbols. Inner calls come before those that use them."""
    sites: dict[Node, _Site] = {}
    seen: set[Node] = set()
    for key, query in queries.items():
        assert query.formula and query.calls
        calls = query.calls.by_symbol
        for node in walk([query.formula], lambda n: () if n in seen else calls[n].inputs if n in calls else n.args):  # noqa: B023
            seen.add(node)
            if node in calls:
                sites.setdefault(node, _Site((key, node.data), calls[node], query))
    return sites


def _spans(plan: Plan, sites: Mapping[Node, _Site], depth: int, context: Context, tails: Mode) -> dict[Node, Span]:
    """The estimate and interval of every input, from the pilot passes."""
    if not plan.piloted:
        return {node: _STAND_IN for site in sites.values() for node in site.call.inputs}
    samples = plan.design.samples
    trials = samples // _PILOT_SHARE if plan.design.size(0) > BLOCK else samples
    while True:
        figures = _piloted(plan if trials == samples else plan.sized(trials), sites, depth, context, tails)
        wanting = any(each.lack and each.caveat and each.caveat[0] in _CURED_BY_TRIALS for each in figures.values())
        if trials == samples or not wanting:
            return {node: figure.estimate.span for node, figure in figures.items()}
        trials = min(trials * _PILOT_GROWTH, samples)


def _piloted(plan: Plan, sites: Mapping[Node, _Site], depth: int, context: Context, tails: Mode) -> dict[Node, Figure]:
    figures: dict[Node, Figure] = {}
    for level in range(1, depth + 1):
        inputs = [node for site in sites.values() if site.call.depth == level for node in site.call.inputs]
        behind = walk(inputs, lambda node: sites[node].call.inputs if node in sites else node.args)
        spans = {node: figure.estimate.span for node, figure in figures.items()}
        pilot = _Pass(plan, {node: sites[node] for node in behind if node in sites}, spans)
        formulas, _ = pilot.read(StatisticsCollector(plan, pilot.questions, tails).run(context.part(0, 0)))
        figures |= {node: formulas[node] for node in inputs}
    return figures


class _Pass:
    """One pass over the trials for some calls, whose inputs all have spans."""

    def __init__(self, plan: Plan, sites: Mapping[Node, _Site], spans: Mapping[Node, Span]) -> None:
        self._plan, self._sites, self._spans = plan, sites, spans
        self._rewrites: dict[tuple[Calls, Node | None, int], Rewrite] = {}
        self._bound = {key: query for site in sites.values() for key, query in self._variants(site) if query}
        self.questions: dict[Key, Question] = {key: question(plan, query) for key, query in self._bound.items()}

    def _variants(self, site: _Site) -> Iterator[tuple[Key, Query | None]]:
        """The call as a plain query: at its inputs' estimates, and then with each in turn at an end of its interval."""
        if not all(math.isfinite(self._spans[node][_MIDDLE]) for node in site.call.inputs):
            return
        yield _key(site), self._with_numbers(site, None, _MIDDLE)
        for k, node in enumerate(site.call.inputs):
            for end in (0, 2):
                if math.isfinite(self._spans[node][end]) and self._spans[node][end] != self._spans[node][_MIDDLE]:
                    yield _key(site, k, end), self._with_numbers(site, node, end)

    def _with_numbers(self, site: _Site, moved: Node | None, end: int) -> Query | None:
        """None if that puts a quantile's level out of range."""
        call, query = site.call, site.query
        rewrite = self._rewrite(query, moved, end) if call.inputs else Rewrite({})
        levels = tuple(rewrite(level).value or 0.0 for level in call.levels)
        if not all(0 <= q < 1 or (q == 1 and call.statistic == "quantile") for q in levels):
            return None
        condition = call.condition and rewrite(call.condition)
        return Query(call.statistic, tuple(map(rewrite, call.values)), levels, condition, query.text, query.where)

    def _rewrite(self, query: Query, moved: Node | None, end: int) -> Rewrite:
        """The elements of a vector share it, so that a condition that they share is evaluated once."""
        assert query.calls
        if (key := (query.calls, moved, end)) not in self._rewrites:
            inputs = {node for call in query.calls.by_symbol.values() for node in call.inputs} & self._spans.keys()
            numbers = {node: constant(self._spans[node][end if node is moved else _MIDDLE]) for node in inputs}
            self._rewrites[key] = Rewrite({node: node for node in query.calls.reads} | numbers)
        return self._rewrites[key]

    def read(self, answers: Answers) -> tuple[Formulas, dict[Node, QueryResult]]:
        """The figures of all formulas of these calls, and each call's reply at its inputs' estimates."""
        formulas, replies = Formulas(self._plan), {}
        for symbol, site in self._sites.items():
            inputs = [formulas[node] for node in site.call.inputs]
            if query := self._bound.get(_key(site)):
                replies[symbol] = reply(answers, _key(site), query)
                formulas.known[symbol] = self._figure(site, replies[symbol].finding, inputs, answers)
            else:
                caveats = [each.caveat for each in inputs if each.lack == 2]
                formulas.known[symbol] = Figure(Uncertain.exactly(math.nan), next(iter(caveats), _NO_LEVEL))
        return formulas, replies

    def _figure(self, site: _Site, found: Finding, inputs: list[Figure], answers: Answers) -> Figure:
        query = self._bound[_key(site)]
        counts = query.statistic == "quantile" and self._plan.lowered.traits[query.values[0]].spread <= Spread.DISCRETE
        own, responses = Uncertain.of(found, stepwise=counts), []
        for k, (node, figure) in enumerate(zip(site.call.inputs, inputs, strict=True)):
            span, results = self._spans[node], [own.value] * 3
            for end in (0, 2):
                if span[end] != span[_MIDDLE]:
                    key = _key(site, k, end)
                    results[end] = unchecked_value(answers, key) if key in self._bound else math.nan
            responses.append(Response(figure.estimate, span, (results[0], results[1], results[2])))
        with np.errstate(all="ignore"):
            return explained(propagate(own, responses), [Figure(own, found.caveat), *inputs], _SENSITIVE)


def _key(site: _Site, moved: int | None = None, end: int = _MIDDLE) -> Key:
    return "call", site.key, moved, end
