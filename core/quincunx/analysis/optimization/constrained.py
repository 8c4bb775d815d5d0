"""The search for an optimum under constraints.

1. A global search on few trials ranks every feasible point above every infeasible one.
2. COBYLA (Powell, 1994) follows the constraints' boundary on all the trials, and whole numbers are tried a step away.
3. A last search along each axis, or back across the boundary, ends on a feasible point.

An optimum usually lies on a boundary, where sampling error would put it on the wrong side half the time. So steps 2 and
3 prefer points that meet each constraint by two standard errors.

A probability whose limit is too small for the trials is held in step 1 to the smallest that they can show. After that
it is estimated at each point as `rare_events` would.
"""

import math
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from quincunx.analysis.estimates.answers import answer_queries
from quincunx.analysis.estimates.replies import QueryResult
from quincunx.analysis.optimization import search
from quincunx.analysis.optimization.cached_objective import cached_objective
from quincunx.analysis.optimization.constraints import probit
from quincunx.analysis.optimization.problem import FATAL, OBJECTIVE, Problem, rough, shown, side_keys
from quincunx.analysis.rare import job as rare
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import FEW, Finding, difference
from quincunx.engine.tails.probe import Mode
from quincunx.numerics.arrays import Floats
from quincunx.schemas.analyses import ConstraintReport
from quincunx.schemas.errors import RequestError, RunError

_ENOUGH_HITS = 500
"""A limit that fewer trials would meet is small: its probability is estimated as a rare event."""
_CAUTION = 2.0
"""The standard errors by which a constraint should be met."""
_STEPS, _STEPS_PER_CONSTANT = 25, 25
"""The most points in one run of COBYLA."""
_RUNS = 4
"""The local search takes about as many points as this many runs of COBYLA."""
_FAR_OUTSIDE = 1e3
_SURE, _BARELY, _INFEASIBLE = 0, 2, 4
"""Heights are within 1 of these, by whether a point meets the constraints with caution, without it, or not."""


def local_budget(dimensions: int) -> int:
    return _RUNS * (_STEPS + _STEPS_PER_CONSTANT * dimensions)


def small_limits(problem: Problem) -> list[int]:
    """The constraints that hold one probability too near 0 or 1 for the trials, at the constants as written."""
    queries, found = problem.asked({}, problem.base)[1], []
    for k, constraint in enumerate(problem.constraints):
        quantity, limit = (queries[key] for key in side_keys(k))
        value = limit.values[0].value if limit.statistic == "E" else None
        if quantity.statistic == "P" and value is not None:
            room = value if constraint.sign > 0 else 1 - value
            if 0 <= room * problem.base.design.samples < _ENOUGH_HITS:
                found.append(k)
    return found


def rare_work(problem: Problem) -> tuple[list[int], float]:
    """The constraints to estimate as rare events, and the operations that takes at each point.

    One whose inputs cannot be steered is left to the plain trials, or refused if those could not show it.
    """
    (plan, queries), chosen, work = problem.asked({}, replace(problem.base, piloted=False)), [], 0.0
    for k in small_limits(problem):
        key, limit_key = side_keys(k)
        alone = replace(plan, lowered=replace(plan.lowered, queries={key: queries[key]}))
        try:
            work += rare.check(alone, 0)
            chosen.append(k)
        except RequestError as error:
            limit = queries[limit_key].values[0].value or 0.0
            if min(limit, 1 - limit) * plan.design.samples < FEW:
                reason = f"Its limit is too small for {plan.design.samples:,} plain trials. Raise `samples`, or allow"
                detail = f"{reason} the search for rare events: {error.faults[0].detail}"
                raise RequestError.of(replace(error.faults[0], detail=detail)) from None
    return chosen, work


def replies_at(
    problem: Problem, values: dict[str, float], plan: Plan, searched: list[int], tails: Mode
) -> dict[str, QueryResult]:
    """The objective and each side of each constraint. The constraints in `searched` are estimated as rare events."""
    changed, queries = problem.asked(values, plan)
    context = plan.context.part(0, 0)
    replies = answer_queries(changed, queries, context, tails)
    for key, _ in map(side_keys, searched):
        replies[key] = rare.refined(changed, key, replies[key], context)[0]
    return replies


def reports(problem: Problem, replies: dict[str, QueryResult]) -> list[ConstraintReport]:
    sides = ([replies[key].finding for key in side_keys(k)] for k in range(len(problem.constraints)))
    return [each.report(a, b, _gap(a, b)) for each, (a, b) in zip(problem.constraints, sides, strict=True)]


def _gap(quantity: Finding, limit: Finding) -> Finding:
    """The quantity minus the limit. Against a limit that is known, the quantity keeps its own interval."""
    if (known := limit.value) is not None and limit.ci == (known, known):
        return quantity.mapped(lambda x: x - known, 1)
    return difference(quantity, limit)


class _Measured(NamedTuple):
    """A point's objective, to be minimised, and by how much it breaks each constraint: as found, and with caution."""

    objective: float
    excess: Floats
    cautious: Floats


class ConstrainedLandscape:
    """The problem on one set of trials. As a function, it gives a height that ranks points, feasible ones first."""

    def __init__(self, problem: Problem, plan: Plan, budget: int, context: Context, searched: list[int] | None) -> None:
        """Without `searched`, the constraints to estimate as rare events, it is the rough landscape of step 1."""
        self._problem, self._plan, self._budget, self._context = problem, plan, budget, context
        self._searched, self._small = searched, small_limits(problem)
        queries = problem.asked({}, plan)[1]
        self._on_probit = [queries[side_keys(k)[0]].statistic == "P" for k in range(len(problem.constraints))]
        self._shortcuts = {}
        if searched is None and (template := problem.template_on(plan)):
            queries = template.plan.lowered.queries
            self._shortcuts = {key: cached_objective(template, query) for key, query in queries.items()}
        self.points: dict[tuple[float, ...], _Measured | None] = {}
        self.errors: list[tuple[str, RequestError | RunError]] = []
        self.centre, self.scale, self.units = 0.0, 1.0, np.ones(len(problem.constraints))

    def set_units(self, points: Floats) -> None:
        """Takes the typical sizes of the objective and of each excess from some points."""
        if found := [each for each in map(self.measure, points) if each]:
            objectives, excesses = np.array([each.objective for each in found]), [each.excess for each in found]
            self.centre = float(np.median(objectives))
            self.scale = float(np.median(np.abs(objectives - self.centre)) or np.ptp(objectives) or 1)
            sizes = np.median(np.abs(excesses), axis=0)
            self.units = np.where(np.array(self._on_probit) | (sizes == 0), 1, sizes)

    def __call__(self, point: Floats) -> float:
        if (found := self.measure(point)) is None:
            return math.inf
        for tier, excess in ((_SURE, found.cautious), (_BARELY, found.excess)):
            if all(each.holds(x) for each, x in zip(self._problem.constraints, excess, strict=True)):
                return tier + _squashed((found.objective - self.centre) / self.scale)
        return _INFEASIBLE + _squashed(float((found.excess / self.units).clip(0).sum()))

    def scaled(self, point: Floats) -> tuple[float, Floats]:
        """The objective, and the room that each constraint has left, in their typical sizes."""
        if (found := self.measure(point)) is None:
            return _FAR_OUTSIDE, np.full(len(self.units), -_FAR_OUTSIDE)
        return (found.objective - self.centre) / self.scale, -found.cautious / self.units

    def measure(self, point: Floats) -> _Measured | None:
        """None where the model fails."""
        values = self._problem.values(point)
        if (key := tuple(values.values())) not in self.points:
            self._context.progress(min(len(self.points) / self._budget, 1))
            try:
                self.points[key] = self._measured(self._findings(values))
            except (RequestError, RunError) as error:
                if error.code in FATAL:
                    raise
                self.errors.append((shown(values), error.with_traceback(None)))
                self.points[key] = None
        return self.points[key]

    def _findings(self, values: dict[str, float]) -> dict[str, Finding]:
        if self._shortcuts and all(self._shortcuts.values()):
            means = {key: mean(values.values()) for key, mean in self._shortcuts.items() if mean}
            if all(map(math.isfinite, means.values())):
                return {key: Finding(mean) for key, mean in means.items()}
        replies = replies_at(self._problem, values, self._plan, self._searched or [], "skip")
        for key, reply in replies.items():
            if reply.finding.value is None or not math.isfinite(reply.finding.value):
                code, reason = reply.finding.caveat or ("overflow", "is too large for float64.")
                raise RunError(code, f"{'The objective' if key == OBJECTIVE else 'A constraint'} {reason}")
        return {key: reply.finding for key, reply in replies.items()}

    def _measured(self, findings: dict[str, Finding]) -> _Measured:
        excess, cautious, trials = [], [], self._plan.design.samples
        for k, constraint in enumerate(self._problem.constraints):
            quantity, limit = (findings[key] for key in side_keys(k))
            value, bound, sign = quantity.value or 0.0, limit.value or 0.0, constraint.sign
            is_unseen = self._on_probit[k] and value in (0, 1)
            margin = 0.0 if self._searched is None or is_unseen else _CAUTION * (_gap(quantity, limit).se or 0)
            if k in self._small and self._searched is None:
                bound = min(max(bound, FEW / trials), 1 - FEW / trials)
            if is_unseen and 0 < bound < 1:  # Just past what could be seen, so that the scale has no cliff.
                least = min(0.5 / trials, bound / 10, (1 - bound) / 10)
                value = min(max(value, least), 1 - least)
            scale = probit if self._on_probit[k] else float
            excess.append(sign * (scale(value) - scale(bound)))
            cautious.append(sign * (scale(value + sign * margin) - scale(bound)))
        objective = (findings[OBJECTIVE].value or 0.0) * (-1 if self._problem.goal == "maximize" else 1)
        return _Measured(objective, np.array(excess), np.array(cautious))


def _squashed(x: float) -> float:
    """A rising function from all numbers to those between -1 and 1."""
    return x / (1 + abs(x))


class Outcome(NamedTuple):
    values: dict[str, float]
    is_feasible: bool
    """On the search's own trials."""
    landscapes: list[ConstrainedLandscape]


def optimum(problem: Problem, searched: list[int], context: Context) -> Outcome:
    """The best feasible point or, if none is found, the one that comes nearest to it."""
    plan, size = problem.base, len(problem.ranges)
    wide, near = search.budgets(size)[0], local_budget(size)
    coarse = ConstrainedLandscape(problem, rough(plan), wide, context.part(0, 0.4), None)
    coarse.set_units(np.random.default_rng(plan.design.key("units")).random((16, size)))
    search.explore(explored := search.Tracked(coarse, wide, problem.start), plan.design.key("search"))

    fine = ConstrainedLandscape(problem, plan, near, context.part(0.4, 1), searched)
    fine.centre, fine.scale, fine.units = coarse.centre, coarse.scale, coarse.units
    best, steps = search.Tracked(fine, near, explored.point), problem.steps
    tolerance = 1e-3 if searched else 1e-5  # Estimates of rare events are too noisy for less.
    _follow_boundary(best, fine, best.point, steps == 0, tolerance)
    _try_whole_numbers(best, fine, steps, tolerance)
    if not searched:
        best.calls, best.budget = 0, search.budgets(size)[1]
        search.polish(best, steps, problem.zero)
    return Outcome(problem.values(best.point), best.least < _INFEASIBLE, [coarse, fine])


def _follow_boundary(
    best: search.Tracked, landscape: ConstrainedLandscape, start: Floats, free: np.ndarray, tolerance: float
) -> None:
    """Runs COBYLA over the `free` coordinates. `best` sees every point."""
    from scipy import optimize

    def at(x: Floats) -> Floats:
        point = start.copy()
        point[free] = x.clip(0, 1)
        best(point)
        return point

    x = start[free]
    at(x)
    if not x.size:
        return

    def room(x: Floats) -> Floats:
        return landscape.scaled(at(x))[1]

    options = {"rhobeg": 0.05, "tol": tolerance, "maxiter": _STEPS + _STEPS_PER_CONSTANT * x.size}
    x = optimize.minimize(
        lambda x: landscape.scaled(at(x))[0],
        x,
        method="COBYLA",
        bounds=[(0, 1)] * x.size,
        constraints={"type": "ineq", "fun": room},
        options=options,
    ).x.clip(0, 1)
    # COBYLA may end just outside. Step along the gradients of the nearly binding constraints until it is inside.
    if (left := room(x)).min() <= 0:
        nudges = np.diag(np.where(x > 0.5, -10.0, 10.0) * tolerance)
        slopes = np.array([(room(x + nudge) - left) / nudge.sum() for nudge in nudges]).T
        reach = tolerance * np.abs(slopes).sum(axis=1)
        binding = left < 10 * reach
        for factor in 2.0 ** np.arange(-3, 5):
            wanted = (factor * reach - left)[binding].clip(0)
            step = np.linalg.lstsq(slopes[binding], wanted, rcond=None)[0]
            is_held = (x + step < 0) | (x + step > 1)
            step = np.linalg.lstsq(slopes[binding] * ~is_held, wanted, rcond=None)[0]
            if room(x + step).min() > 0:
                break


def _try_whole_numbers(best: search.Tracked, landscape: ConstrainedLandscape, steps: Floats, tolerance: float) -> None:
    """Moves a whole number by one, or trades one for another, and chooses the other constants again, while that helps.

    A move that helps is doubled, since a small limit can lie far from the relaxed one.
    """
    units = np.diag(steps)[steps > 0]
    moves, before = [*units, *-units, *(a - b for a, b in permutations(units, 2))], math.inf
    while best.least < before:
        before = best.least
        for move in moves:
            while len(landscape.points) < best.budget:
                least = best.least
                _follow_boundary(best, landscape, (best.point + move).clip(0, 1), steps == 0, tolerance)
                if best.least >= least:
                    break
                move = 2 * move
