"""The `optimize` field of a request. Every point tried runs on the same random numbers, and the best on fresh ones."""

import math
from dataclasses import replace

import numpy as np

from quincunx.analysis.common.parts import Part, PlainRun
from quincunx.analysis.common.variants import LOWERING, SETTING_UP, within
from quincunx.analysis.estimates.replies import QueryResult
from quincunx.analysis.estimates.requested import notices
from quincunx.analysis.optimization import constrained, search
from quincunx.analysis.optimization.problem import (
    FATAL,
    MOST_VARIABLES,
    OBJECTIVE,
    Problem,
    checked_problem,
    rough,
    shown,
    side_keys,
)
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import FEW, Finding, difference
from quincunx.engine.statistics.unseen import rests_on_rare_outcomes
from quincunx.engine.tails.probe import Mode
from quincunx.numerics.arrays import Floats
from quincunx.schemas.analyses import Optimum
from quincunx.schemas.base import Notice
from quincunx.schemas.errors import RequestError, RunError

_MOST_FOR_RARE_SEARCH, _RARE_EVALUATIONS = 3, 10**7
"""A search that estimates rare outcomes at each point takes so many constants at most. Each point is counted as so
many evaluations of the model."""
_LONG_RUN, _ERRORS_IN_AN_EDGE = 16, 2


def check(plan: Plan, plain: float) -> float:
    assert plan.lowered.request.optimize
    count = len(plan.lowered.request.optimize.over)
    wide, near = search.budgets(min(count, MOST_VARIABLES))
    wide += 2 * near * _is_long(plan)
    setting_up = (wide + near) * (SETTING_UP + LOWERING * plan.lowered.size)
    what = f"operations to set the model up at {wide + near:,} points"
    plan.context.limits.require("max_work", setting_up, "/optimize", what)
    problem = checked_problem(plan)
    places = [{}, *(problem.values(np.full(count, x)) for x in (0, 0.5, 1))]
    each = 10 + max(problem.operations(values) or 0 for values in places)
    work = setting_up + each * (wide * rough(plan).design.samples + near * plan.design.samples)
    if problem.constraints:
        work += constrained.local_budget(count) * (each * plan.design.samples + constrained.rare_work(problem)[1])
    return work


class _Landscape:
    """The objective as a function to minimise, which is infinite where the model fails."""

    def __init__(self, problem: Problem, plan: Plan, budget: int, context: Context, tails: Mode) -> None:
        self._problem, self._plan, self._budget, self._context = problem, plan, budget, context
        self._sign, self._tails = -1 if problem.goal == "maximize" else 1, tails
        self._shortcut = problem.shortcut(plan) if tails == "skip" else None
        self.heights: dict[tuple[float, ...], float] = {}
        self.errors: list[tuple[str, RequestError | RunError]] = []

    def __call__(self, point: Floats) -> float:
        values = self._problem.values(point)
        if (key := tuple(values.values())) not in self.heights:
            self._context.progress(min(len(self.heights) / self._budget, 1))
            self.heights[key] = self._height(values)
        return self.heights[key]

    def _height(self, values: dict[str, float]) -> float:
        if self._shortcut and math.isfinite(mean := self._shortcut(values.values())):
            return self._sign * mean
        try:
            found = self._problem.reply(values, self._plan, self._tails).finding
            if found.value is None or not math.isfinite(found.value):
                code, reason = found.caveat or ("overflow", "is too large for float64.")
                raise RunError(code, f"The objective {reason}")
        except (RequestError, RunError) as error:
            if error.code in FATAL:
                raise
            self.errors.append((shown(values), error.with_traceback(None)))
            return math.inf
        return self._sign * found.value


def _searched(problem: Problem, context: Context, tails: Mode = "skip") -> tuple[dict[str, float], list[_Landscape]]:
    plan, (wide, near) = problem.base, search.budgets(len(problem.ranges))
    coarse = _Landscape(problem, rough(plan), wide, context.part(0, 0.6), tails)
    search.explore(explored := search.Tracked(coarse, wide, problem.start), plan.design.key("search"))
    landscapes, start, error = [coarse], explored.point, math.inf
    if _is_long(plan):
        # The optima of two short runs show how near a short run comes, so the costly search can begin that near.
        landscapes.append(
            _Landscape(problem, _reseeded(rough(plan), "second search"), near, context.part(0.6, 0.6), tails)
        )
        first, second = (_polished(problem, each, explored.point).point for each in landscapes)
        on_a_plateau = len(set(landscapes[1].heights.values())) == 1  # More trials may show a slope there.
        start, error = first, math.inf if on_a_plateau else _ERRORS_IN_AN_EDGE * float(np.abs(first - second).max())
    landscapes.append(fine := _Landscape(problem, plan, near, context.part(0.6, 1), tails))
    if (polished := _polished(problem, fine, start, error)).least == math.inf:
        _fail_as(*fine.errors[0])
    return problem.values(polished.point), landscapes


def _is_long(plan: Plan) -> bool:
    """Whether two more searches of the rough plan cost little beside one of the whole."""
    return plan.design.samples >= _LONG_RUN * rough(plan).design.samples


def _polished(problem: Problem, landscape: _Landscape, start: Floats, error: float = math.inf) -> search.Tracked:
    tracked = search.Tracked(landscape, search.budgets(len(problem.ranges))[1], start)
    search.polish(tracked, problem.steps, problem.zero, error)
    return tracked


def _fail_as(place: str, error: RequestError | RunError) -> None:
    with within(f"The search found no point at which the objective is defined. At {place}"):
        raise error


def _minding_rare_outcomes(
    problem: Problem, values: dict[str, float], best: QueryResult, context: Context
) -> tuple[dict[str, float], QueryResult, list[_Landscape]]:
    """The better of an optimum that ignored rare outcomes, and one from a search that estimates them at each point.

    That search is slow, and its objective is noisy, so its optimum must be clearly better.
    """
    plan, count = problem.base, len(problem.ranges)
    work = sum(search.budgets(count)) * _RARE_EVALUATIONS * (problem.operations(values) or 1)
    if count > _MOST_FOR_RARE_SEARCH or work > plan.context.limits.max_work:
        return values, best, []
    other, landscapes = _searched(replace(problem, base=rough(plan)), context, "estimate")
    best, rival = (problem.reply(each, _fresh(plan), "estimate") for each in (values, other))
    gain = difference(rival.finding, best.finding).ci
    better = gain and (gain[0] > 0 if problem.goal == "maximize" else gain[1] < 0)
    return (other, rival, landscapes) if better else (values, best, landscapes)


def _fresh(plan: Plan) -> Plan:
    """The plan on random numbers that no search has seen."""
    return _reseeded(plan, "fresh draws")


def _reseeded(plan: Plan, purpose: str) -> Plan:
    return replace(plan, design=replace(plan.design, seed=plan.design.key(purpose)))


def analyse(run: PlainRun, context: Context) -> Part:
    plan = run.plan
    problem = checked_problem(plan)
    if problem.constraints:
        return _analyse_constrained(problem, context)
    values, landscapes = _searched(problem, context)
    with within(f"At the optimum, {shown(values)}"):
        best, baseline = problem.beside_baseline(values, _fresh(plan)) or (problem.reply(values, _fresh(plan)), None)
    if rests_on_rare_outcomes(best.finding):
        baseline = None
        values, best, more = _minding_rare_outcomes(problem, values, best, context.part(1, 1))
        landscapes += more
    optimum, warnings = _compared(
        problem, values, best, sum(len(landscape.heights) for landscape in landscapes), baseline
    )
    is_flat = all(len(set(each.heights.values())) == 1 for each in landscapes) and len(landscapes[0].heights) > 1
    errors = [error for landscape in landscapes for error in landscape.errors]
    return Part({"optimum": optimum}, warnings + _doubts(problem, values, best, errors, is_flat))


def _analyse_constrained(problem: Problem, context: Context) -> Part:
    searched = constrained.rare_work(problem)[0]
    values, was_feasible, landscapes = constrained.optimum(problem, searched, context)
    if not any(landscapes[-1].points.values()):
        _fail_as(*landscapes[-1].errors[0])
    with within(f"At the optimum, {shown(values)}"):
        replies = constrained.replies_at(problem, values, _fresh(problem.base), searched, "probe")
    optimum, warnings = _compared(problem, values, replies[OBJECTIVE], sum(len(each.points) for each in landscapes))
    optimum.constraints = constrained.reports(problem, replies)
    doubtful = ("violated",) if was_feasible else ("violated", "borderline")
    broken = ", ".join(repr(each.constraint) for each in optimum.constraints if each.status in doubtful)
    optimum.feasible = not broken
    for k, each in enumerate(problem.constraints):
        warnings += notices([(f"The constraint '{each.text}'", replies[key].finding) for key in side_keys(k)])
    if broken and not was_feasible:
        message = (
            f"No point in the ranges was found that meets the constraints. The nearest, {shown(values)}, still breaks "
            f"{broken}, and is not a solution. Widen `over`, or loosen a limit."
        )
        return Part({"optimum": optimum}, [Notice(code="infeasible", message=message), *warnings])
    if broken:
        message = f"The optimum met {broken} on the search's trials, but not on fresh ones. Raise `samples`."
        warnings.append(Notice(code="constraint_violated", message=message))
    objectives = [{found.objective for found in each.points.values() if found} for each in landscapes]
    is_flat = all(len(each) == 1 for each in objectives) and len(landscapes[0].points) > 1
    errors = [error for landscape in landscapes for error in landscape.errors]
    return Part({"optimum": optimum}, warnings + _doubts(problem, values, replies[OBJECTIVE], errors, is_flat))


def _compared(
    problem: Problem, values: dict[str, float], best: QueryResult, evaluations: int, known: QueryResult | None = None
) -> tuple[Optimum, list[Notice]]:
    """The optimum beside the model as written, and the warnings on those two estimates.

    `known` is the reply for the model as written, if that has been estimated.
    """
    plan = problem.base
    try:
        baseline = (
            known or problem.reply({}, _fresh(plan), "estimate" if best.finding.correction else "probe")
        ).finding
    except RunError as error:
        baseline = Finding(None, caveat=(error.code, f"is null. {error}"))
    optimum = Optimum(
        goal=problem.goal,
        query=problem.text,
        variables=values,
        objective=best.finding.estimate(),
        baseline=baseline.estimate(),
        improvement=difference(best.finding, baseline).estimate(),
        evaluations=evaluations,
    )
    return optimum, notices([("The objective", best.finding), ("The objective's baseline", baseline)])


def _doubts(
    problem: Problem,
    values: dict[str, float],
    best: QueryResult,
    errors: list[tuple[str, RequestError | RunError]],
    is_flat: bool,
) -> list[Notice]:
    doubts, hits = {}, best.hits
    if errors:
        doubts["points_skipped"] = (
            f"The model fails at {len(errors):,} of the points tried, such as {errors[0][0]}: {errors[0][1]}"
        )
    if is_flat:
        doubts["flat_objective"] = "The objective was the same at every point tried, so the optimum is arbitrary."
    elif hits is not None and min(hits, (best.effective_samples or problem.base.design.samples) - hits) < FEW:
        doubts["flat_objective"] = (
            "At the optimum the probability is too near 0 or 1 for these trials to compare points, so others may be "
            "better. Raise `samples`."
        )
    elif ends := [name for name, (low, high) in problem.ranges.items() if low < high and values[name] in (low, high)]:
        doubts["optimum_at_bound"] = (
            f"The optimum is at an end of the range of {', '.join(map(repr, ends))}. A wider range may do better."
        )
    return [Notice(code=code, message=message) for code, message in doubts.items()]
