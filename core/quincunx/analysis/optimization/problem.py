"""The `optimize` field once it is checked: what to choose, what to optimise, and under which constraints."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quincunx.analysis.common.template import Template
from quincunx.analysis.common.variants import variant
from quincunx.analysis.estimates.answers import QueryQuestions, answer_queries
from quincunx.analysis.estimates.replies import QueryResult
from quincunx.analysis.optimization.cached_objective import cached_objective
from quincunx.analysis.optimization.constraints import Constraint
from quincunx.engine.budget import operations
from quincunx.engine.collector import roots
from quincunx.engine.plan import Plan
from quincunx.engine.tails.probe import Mode
from quincunx.graph.nodes import Node, leaves
from quincunx.language.queries.statistics import Query
from quincunx.numerics.arrays import Floats
from quincunx.schemas.analyses import Goal
from quincunx.schemas.errors import ErrorDetail, InvalidValue, RequestError, pointer, suggestion
from quincunx.schemas.request import SimulationRequest

MOST_VARIABLES = 30
_ROUGH_TRIALS = 2**14
OBJECTIVE = "objective"
FATAL = ("too_slow", "limit_exceeded")
"""Other errors only rule a point out."""
_SIDE_NAMED = re.compile(r"the query '(constraint|limit)_\d+'")


def side_keys(k: int) -> tuple[str, str]:
    """The names of the queries for the quantity and the limit of constraint k."""
    return f"constraint_{k}", f"limit_{k}"


@dataclass(frozen=True)
class Problem:
    """A checked `optimize` field."""

    base: Plan
    goal: Goal
    text: str
    ranges: dict[str, list[float]]
    whole: frozenset[str]
    constraints: tuple[Constraint, ...] = ()

    @property
    def _texts(self) -> dict[str, tuple[str, str]]:
        """Each query to ask at a point, with the pointer at which the user wrote it."""
        texts = {OBJECTIVE: (self.text, pointer("optimize", self.goal))}
        for k, each in enumerate(self.constraints):
            texts |= dict(zip(side_keys(k), [(each.quantity, each.where), (each.limit, each.where)], strict=True))
        return texts

    @property
    def request(self) -> SimulationRequest:
        """The request that asks for the objective and the constraints alone."""
        queries = {key: text for key, (text, _) in self._texts.items()}
        return self.base.lowered.request.model_copy(update={"outputs": [], "queries": queries})

    @cached_property
    def template(self) -> Template | None:
        return Template.of(self.request, list(self.ranges), self.base.context, beside=self.base)

    def asked(self, values: Mapping[str, float], plan: Plan) -> tuple[Plan, dict[str, Query]]:
        """The queries with these constants, on the trials of `plan`."""
        places = {key: where for key, (_, where) in self._texts.items()}
        try:
            changed = variant(plan, self.request, values, "/optimize/over")
        except RequestError as error:
            moved = {pointer("queries", key): where for key, where in places.items()}
            faults = [replace(f, pointer=moved.get(f.pointer, f.pointer)) for f in error.faults]
            faults = [replace(f, detail=_SIDE_NAMED.sub(r"the \1", f.detail)) for f in faults]
            raise RequestError(error.code, _SIDE_NAMED.sub(r"the \1", error.detail), faults, error.extra) from None
        for key, where in places.items():
            if key not in changed.lowered.queries:
                what = "The objective" if key == OBJECTIVE else "Each side of a constraint"
                detail = f"{what} must be one number, and this is a vector. Pick an element, or add them up."
                raise RequestError.of(ErrorDetail(where, detail))
        return changed, {key: replace(changed.lowered.queries[key], where=where) for key, where in places.items()}

    def reply(self, values: Mapping[str, float], plan: Plan, tails: Mode = "probe") -> QueryResult:
        """The objective's estimate."""
        changed, queries = self.asked(values, plan)
        return answer_queries(changed, {OBJECTIVE: queries[OBJECTIVE]}, plan.context.part(0, 0), tails)[OBJECTIVE]

    @property
    def _halved_ends(self) -> Floats:
        """The ranges' low and high ends, halved so that their difference cannot overflow."""
        return np.array(list(self.ranges.values())).T / 2

    @property
    def start(self) -> Floats:
        """The point of the unit cube that is nearest to the constants as written."""
        low, high = self._halved_ends
        written = self._written / 2
        return np.nan_to_num((written.clip(low, high) - low) / np.where(high > low, high - low, 1))

    @property
    def steps(self) -> Floats:
        """One unit of each whole number along its side of the cube, and 0 for any other constant."""
        low, high = self._halved_ends
        return np.array([name in self.whole for name in self.ranges]) * 0.5 / (high - low + 0.5)

    @property
    def zero(self) -> Floats:
        """The point, perhaps outside the cube, at which every constant is 0."""
        low, high = self._halved_ends
        return -low / np.where(high > low, high - low, 1)

    def shortcut(self, plan: Plan) -> Callable[[Iterable[float]], float] | None:
        """The objective without lowering the model at each point, where the model allows that."""
        template = self.template_on(plan)
        return cached_objective(template, template.plan.lowered.queries[OBJECTIVE]) if template else None

    def beside_baseline(self, values: Mapping[str, float], plan: Plan) -> tuple[QueryResult, QueryResult] | None:
        """The objective at these values and as written, from one pass. None if each needs a run of its own."""
        if plan.lowered.request.settings.rare_events or (template := self.template_on(plan)) is None:
            return None
        best, baseline = template.estimate(
            np.column_stack([list(values.values()), self._written]), plan.context.part(0, 0)
        )
        return (best.replies[OBJECTIVE], baseline.replies[OBJECTIVE]) if best and baseline else None

    def template_on(self, plan: Plan) -> Template | None:
        """The template on the trials of `plan`, if there is one."""
        return self.template and self.template.on(plan.design.seed, plan.design.samples)

    @property
    def _written(self) -> Floats:
        return np.array([next(leaves(self.base.lowered.find(name))).value for name in self.ranges])

    def values(self, point: Floats) -> dict[str, float]:
        """The constants at a point of the unit cube, of which each whole number has an equal share."""
        values = {}
        for (name, (low, high)), x in zip(self.ranges.items(), point.tolist(), strict=True):
            if name in self.whole:
                first, last = math.ceil(low), math.floor(high)
                values[name] = float(min(math.floor(first * (1 - x) + (last + 1) * x), last))
            else:
                values[name] = min(max(low * (1 - x) + high * x, low), high)
        return values

    def operations(self, values: Mapping[str, float]) -> float | None:
        """In a trial. None if the model does not take these values."""
        try:
            return self.checked_operations(values)
        except RequestError as error:
            if error.code in FATAL:
                raise
            return None

    def checked_operations(self, values: Mapping[str, float]) -> float:
        """In a trial. Raises a `RequestError` if the model or the objective does not take these values."""
        plan, queries = self.asked(values, replace(self.base, piloted=False))
        return operations(roots(QueryQuestions(plan, queries, plan.context).questions)) + plan.coupling.work


def checked_problem(plan: Plan) -> Problem:
    lowered, asked, faults = plan.lowered, plan.lowered.request.optimize, []
    assert asked
    if (asked.maximize is None) == (asked.minimize is None):
        faults.append(ErrorDetail("/optimize", "Give the objective as either `maximize` or `minimize`."))
    if len(asked.over) > MOST_VARIABLES:
        raise RequestError.of(
            ErrorDetail("/optimize/over", f"At most {MOST_VARIABLES} constants can be chosen at once.")
        )
    for name, (low, high) in asked.over.items():
        where = pointer("optimize", "over", name)
        try:
            value = lowered.find(name)
        except InvalidValue as error:
            faults.append(ErrorDetail(where, str(error)))
            continue
        if not isinstance(value, Node) or value.value is None:
            faults.append(ErrorDetail(where, f"'{name}' is random or a vector. Only a constant can be chosen."))
        elif low > high:
            faults.append(ErrorDetail(where, f"The range of '{name}' is [low, high], but {low:g} is above {high:g}."))
        elif name in asked.integers and math.ceil(low) > high:
            faults.append(ErrorDetail(where, f"The range of '{name}' holds no whole number."))
    for k, name in enumerate(asked.integers[:MOST_VARIABLES]):
        if name not in asked.over:
            detail = f"'{name[:100]}' is not in `over`.{suggestion(name, asked.over)}"
            faults.append(ErrorDetail(pointer("optimize", "integers", k), detail))
    if faults:
        raise RequestError.of(*faults)
    goal: Goal = "minimize" if asked.maximize is None else "maximize"
    text = asked.maximize or asked.minimize or ""
    ranges, whole = dict(sorted(asked.over.items())), frozenset(asked.integers)
    problem = Problem(plan, goal, lowered.request.queries.get(text, text), ranges, whole)
    constraints = [
        Constraint.read(each, pointer("optimize", "subject_to", k), lowered.request.queries, plan.context.limits)
        for k, each in enumerate(asked.subject_to or ())
    ]
    problem = replace(problem, constraints=tuple(_with_queries(problem, each) for each in constraints))
    problem.checked_operations({})
    return replace(problem, whole=whole.union(name for name in ranges if _is_count(problem, name)))


def _with_queries(problem: Problem, constraint: Constraint) -> Constraint:
    """The constraint with `E(...)` around each side that is a constant, so that both sides are queries."""

    def as_query(side: str) -> str:
        alone = replace(problem, text=f"E({side})")
        with suppress(RequestError):
            query = alone.asked({}, replace(problem.base, piloted=False))[1][OBJECTIVE]
            if query.statistic == "E" and query.values[0].value is not None:
                return alone.text
        return side

    return replace(constraint, quantity=as_query(constraint.quantity), limit=as_query(constraint.limit))


def _is_count(problem: Problem, name: str) -> bool:
    """Whether the model takes only whole numbers there, as `repeat` and `binom` do."""
    low, high = problem.ranges[name]
    middle = float(math.floor(low / 2 + high / 2))
    if middle < low or middle + 1 > high or problem.operations({name: middle + 0.5}) is not None:
        return False
    return problem.operations({name: middle + 1}) is not None


def rough(plan: Plan) -> Plan:
    """The global search runs on fewer trials."""
    return plan.sized(max(min(plan.design.samples, _ROUGH_TRIALS), plan.design.samples // 64))


def shown(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
