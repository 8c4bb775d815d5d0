"""Runs a model for many sets of numbers at once, as sweeps and batches need.

The model is lowered once, with a `parameter` node in place of each number. Each set of their values is a *case*.
For a group of cases, the machine computes whatever does not rest on a parameter, such as the draws, only once, and
their statistics are estimated together.

A template handles the ordinary cases alone. It hands back any case that is invalid or undefined, or that would get
a warning other than the tail probe's. The caller lowers such a case with constants, so its errors and warnings are
exactly those of a run of its own.
"""

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from quincunx.analysis.common.probe import resting_on
from quincunx.analysis.estimates.requested import RequestedQuestions, RequestedStatistics, drivers_by_case
from quincunx.distributions.likelihood.observations import Equality, parts_of
from quincunx.engine.collector import Answers, StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.unseen import UNSEEN_RISK
from quincunx.engine.tails.probe import Mode
from quincunx.graph.loops import NeedsValues, evaluate, indices
from quincunx.graph.nodes import Node, bodies, guards, walk
from quincunx.language.model import LoweredModel, lower
from quincunx.language.syntax import Syntax
from quincunx.numerics.arrays import Flags, Floats
from quincunx.schemas.errors import RequestError, RunError
from quincunx.schemas.request import SimulationRequest

_MOST_CASES = 256
_GROUP_TRIALS, _GROUP_QUESTIONS = 2**22, 1024
"""A group's cases have at most so many trials and questions together, which keeps its values near the processor."""
_MOST_CHECKED = 2**22
"""A condition on the parameters that has more values than this is left for the run to meet."""


def numbers_in(changes: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The keys of some changes, in order, if every one of them is to a plain number."""
    plain = all(type(value) in (int, float) and abs(value) <= sys.float_info.max for value in changes.values())
    return tuple(sorted(changes)) if plain else None


def group_size(plan: Plan) -> int:
    """How many cases to run at once."""
    questions = len(plan.lowered.roots) or 1
    return max(min(_MOST_CASES, _GROUP_TRIALS // plan.design.samples, _GROUP_QUESTIONS // questions), 1)


class Template:
    """A model with parameters in place of some numbers. Arrays of their values are by parameter and case."""

    def __init__(self, plan: Plan, parameters: Sequence[Node], moving: Collection[Node]) -> None:
        self.plan, self.parameters = plan, parameters
        self._moving = moving
        """The model's nodes that rest on a parameter."""

    @classmethod
    def of(
        cls, request: SimulationRequest, keys: Sequence[str], context: Context, beside: Plan | None = None
    ) -> "Template | None":
        """`keys` name what the parameters replace, as a scenario's do. None if the model needs to know their values."""
        parameters = [Node("parameter", (), row) for row in range(len(keys))]
        try:
            changes = {key: Syntax("node", node) for key, node in zip(keys, parameters, strict=True)}
            lowered = lower(request, context.limits, changes)
            moving = resting_on(parameters, [*bodies(tuple(lowered.variables.values())), *lowered.roots])
            if _needs_values(lowered, moving):
                return None
            return cls(Plan.of(lowered, context, beside=beside), parameters, moving)
        except (NeedsValues, RequestError):
            return None

    @cached_property
    def _checks(self) -> tuple[list[Node], list[Node]]:
        """The conditions that the parameters must meet, and the figures made of them that must be finite."""
        moving, lowered = self._moving, self.plan.lowered
        tops = [node for node in (*bodies(tuple(lowered.variables.values())), *lowered.roots) if node in moving]
        reached = walk(tops, lambda node: node.args if node in moving and not node.fixed else ())
        return [node for node in guards(tops) if node in moving], [n for n in reached if n in moving and n.fixed]

    def admits(self, values: Floats) -> Flags:
        """For each case: false if the model might refuse its values as constants."""
        conditions, figures = self._checks
        admitted = np.ones(values.shape[1], bool)
        for node in (*conditions, *figures):
            steps = {index: np.arange(float(index.data.length)) for index in indices(node)}
            if len(node.free) > len(steps) or math.prod(map(len, steps.values())) * len(admitted) > _MOST_CHECKED:
                continue
            given = dict(zip(steps, (grid[..., None] for grid in np.ix_(*steps.values())), strict=True))
            if (found := evaluate(node, given | dict(zip(self.parameters, values, strict=True)))) is not None:
                sound = np.isfinite(found) & ((found != 0) | (node not in conditions))
                admitted &= np.all(sound, axis=tuple(range(np.ndim(sound) - 1)))
        return admitted

    @cached_property
    def _asked(self) -> RequestedQuestions:
        return RequestedQuestions(self.plan, self.plan.context.part(0, 0))

    def estimate(self, values: Floats, context: Context, tails: Mode) -> list[RequestedStatistics | None]:
        """The outputs and queries of each case of one group. None for a case that must be run on its own.

        With `probe`, the cases share a search of the tails, as a run's outputs do. With `screen`, a case in which that
        might find anything is handed back, so that its intervals too are those of a run of its own.
        """
        found: dict[int, RequestedStatistics] = {}
        if places := np.flatnonzero(self.admits(values)).tolist():
            with suppress(RequestError, RunError):  # A case that is at fault will say so when it runs alone.
                found = {places[k]: each for k, each in self._run(values[:, places], context, tails).items()}
        return [found.get(place) for place in range(values.shape[1])]

    def _run(self, values: Floats, context: Context, tails: Mode) -> dict[int, RequestedStatistics]:
        answers = StatisticsCollector(self.plan, self._asked.questions, tails).run_cases(values, context)
        found = {case: statistics for case, own in answers.items() if (statistics := self._read(own))}
        if not (found and self.plan.lowered.outputs):
            return found
        ranked = drivers_by_case(list(found.values()), values[:, list(found)])
        return {case: each._replace(drivers=own) for (case, each), own in zip(found.items(), ranked, strict=True)}

    def _read(self, answers: Answers) -> RequestedStatistics | None:
        try:
            statistics = self._asked.read(answers)
        except RunError:
            return None
        findings = [reply.finding for reply in statistics.replies.values()]
        for node, each in statistics.descriptions.items():
            if each.fields["min"] == each.fields["max"] and not node.fixed:
                return None
            findings += [each.mean, each.std, *each.percentiles.values()]
        return None if any(found.caveat and found.caveat[0] != UNSEEN_RISK for found in findings) else statistics


def _needs_values(lowered: LoweredModel, moving: Collection[Node]) -> bool:
    """Whether something that is prepared by looking at the model's values rests on a parameter."""

    def moves(nodes: Iterable[Node]) -> bool:
        return any(node in moving for node in nodes)

    request, queries = lowered.request, lowered.queries.values()
    names = [name for group in request.model.correlations for name in group.variables or _paired(group.pairs or ())]
    members = bodies(tuple(lowered.variables.get(name.partition("[")[0], ()) for name in names))
    conditions = [*lowered.given, *(query.condition for query in queries if query.condition)]
    measured = any(map(Equality.of, parts_of(conditions)))  # Pilot trials decide how an equality is met.
    return (
        moves(members)
        or (measured and moves(conditions))
        or (bool(lowered.outputs) and moves(lowered.given))  # Drivers are found among the trials that meet it.
        or any(query.calls for query in queries)
        or any(node.op == "solve" for node in moving)  # Each case's bracket must be scanned for several roots.
    )


def _paired(pairs: Iterable[Sequence[Any]]) -> list[str]:
    return [name for pair in pairs for name in pair[:2]]
