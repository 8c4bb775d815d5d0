"""`settings.rare_events`: answers `P` queries anew where the run's own trials are too few on either side.

P(a | b) is x / (x + y), with x the probability of `a and b`, and y that of `not a and b`. Each of the two is taken
from the run if it has hits enough, and is otherwise searched for. So chances near 1 and rare conditions work too.
"""

import math

import numpy as np
from scipy import special

from quincunx.analysis.common.replicates import by_replicate
from quincunx.analysis.estimates.replies import QueryResult
from quincunx.analysis.estimates.requested import RequestedStatistics
from quincunx.analysis.rare import estimation
from quincunx.analysis.rare.estimation import MOST_DIMENSIONS, Mass
from quincunx.analysis.rare.event import Event
from quincunx.distributions.draws import ONE
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import REPLICATES
from quincunx.engine.statistics.accumulator import Quantity
from quincunx.engine.statistics.intervals import FEW, Finding, from_replicates
from quincunx.graph.nodes import Node, apply, walk
from quincunx.language.builtins.functions import negation
from quincunx.schemas.analyses import RareEventReport
from quincunx.schemas.errors import ErrorDetail, RequestError

_ENOUGH_HITS = 2000
"""An event that so many trials meet is known to about 2%, and is not searched for."""
_PLAIN = RareEventReport(method="plain", evaluations=0)


def _names(plan: Plan) -> list[str]:
    return [name for name, query in plan.lowered.queries.items() if query.statistic == "P"]


def _sides(plan: Plan, name: str) -> tuple[list[Node], Node]:
    """For P(a | b), the events `a and b` and `not a and b`, and the weight of a trial in either."""
    query = plan.lowered.queries[name]
    conditioned = plan.under(query.condition, query.where)
    sides = [conditioned(query.values[0]), negation(conditioned(query.values[0]))]
    if conditioned.weight is None:
        return sides, ONE
    weight = conditioned.weight if conditioned.weighted else ONE
    if conditioned.calibrated and conditioned.log_weight:  # A run drops the lightest trials, which a search may need.
        weight = apply("exp", conditioned.log_weight)
    return [apply("and", conditioned.holds, side) for side in sides], weight


def check(plan: Plan, plain: float) -> float:
    """The work of the searches. Refuses a query whose inputs cannot be steered."""
    work = 0.0
    for name in _names(plan):
        (side, _), weight = _sides(plan, name)
        where = plan.lowered.queries[name].where
        if not set(plan.coupling.supplied).isdisjoint(walk([side, weight])):
            detail = (
                f"`rare_events` steers each input, but the query '{name}' rests on variables that are correlated by "
                'reordering. Correlate distributions with fixed parameters, with "method": "copula".'
            )
            raise RequestError.of(ErrorDetail(where, detail))
        if len((event := Event(plan, side, weight)).scores) > MOST_DIMENSIONS:
            detail = f"The query '{name}' rests on {len(event.scores):,} draws, and `rare_events` steers at most"
            raise RequestError.of(ErrorDetail(where, f"{detail} {MOST_DIMENSIONS:,}."))
        if (work := work + estimation.work(event)) > plan.context.limits.max_work:
            break
    return work


def refined(plan: Plan, name: str, reply: QueryResult, context: Context) -> tuple[QueryResult, RareEventReport]:
    """The better of the run's own reply to a `P` query and a search's, and how it was found."""
    share, trials = reply.finding.value, reply.effective_samples or plan.design.samples
    hits = [0.0, 0.0] if share is None else [share * trials, (1 - share) * trials]
    sides, weight = _sides(plan, name)
    if min(hits) >= _ENOUGH_HITS or any(side.value is not None for side in sides):
        return reply, _PLAIN
    parts = [context.part(0, 0.9), context.part(0.9, 1)]
    true, false = (
        _counted(plan, side, weight, part)
        if count >= _ENOUGH_HITS
        else estimation.estimate(Event(plan, side, weight), part)
        for side, count, part in zip(sides, hits, parts, strict=True)
    )
    rarer, spent = min(true, false, key=lambda mass: mass.by_replicate.mean()), true.evaluations + false.evaluations
    found = _share(true, false) if rarer.by_replicate.any() else None
    plain = RareEventReport(method="plain", evaluations=spent)
    if min(hits) >= FEW and _width(reply.finding) <= _width(found):
        return reply, plain
    if found is None:
        reason = "rests on the run's own trials alone: the search for a rare event could not reach it. It may be"
        caveat = reply.finding.caveat or ("rare_event_not_reached", f"{reason} impossible.")
        return reply._replace(finding=reply.finding._replace(caveat=caveat)), plain
    return reply._replace(finding=found), RareEventReport(method=rarer.method, evaluations=spent)


def _width(found: Finding | None) -> float:
    return found.ci[1] - found.ci[0] if found and found.ci else math.inf


def _counted(plan: Plan, side: Node, weight: Node, context: Context) -> Mass:
    """An event's probability from the run's own trials."""
    sums = by_replicate(plan, Quantity((apply("if", side, weight, 0),)), context)[:, 0]
    return Mass(sums / np.array([plan.design.size(r) for r in range(REPLICATES)]), "plain")


def _share(true: Mass, false: Mass) -> Finding:
    """The first probability as a share of both.

    The interval is set on the log of the odds, which keeps it inside (0, 1) and allows for its skew.
    """
    x, y = true.by_replicate, false.by_replicate
    odds = math.log(x.mean()) - math.log(y.mean())
    found = from_replicates(odds, x / x.mean() - y / y.mean())
    found = found.mapped(lambda odds: float(special.expit(odds)), float(special.expit(odds) * special.expit(-odds)))
    doubt = true.doubt or false.doubt
    return found.without_interval("rare_event_uncertain", f"has no interval: {doubt}") if doubt else found


def refine(
    plan: Plan, requested: RequestedStatistics, context: Context
) -> tuple[RequestedStatistics, dict[str, RareEventReport]]:
    """The run's statistics with better replies to its `P` queries, and how each was found."""
    names, replies, reports = _names(plan), {}, {}
    for k, name in enumerate(names):
        part = context.part(k / len(names), (k + 1) / len(names))
        replies[name], reports[name] = refined(plan, name, requested.replies[name], part)
    return requested.revised(replies), reports
