"""Runs a model for many sets of numbers at once, as sweeps and batches need.

The model is lowered once, with a `parameter` node in place of each number. Each set of their values is a *case*.
For a group of cases, the machine computes whatever does not rest on a parameter, such as the draws, only once, and
their statistics are estimated together.

A template handles the ordinary cases alone. It hands back any case that is invalid or undefined, and the caller
lowers that with constants, so that its error is exactly that of a run of its own.
"""

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from quincunx.analysis.common.probe import resting_on
from quincunx.analysis.estimates.answers import QueryQuestions, nested_answers
from quincunx.analysis.estimates.requested import RequestedQuestions, RequestedStatistics, drivers_by_case
from quincunx.distributions.likelihood.observations import Equality, parts_of
from quincunx.engine.collector import Answers, Key, Question, StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.machine.program import Program
from quincunx.engine.plan import Plan
from quincunx.engine.tails.probe import Mode
from quincunx.graph.loops import MOST_EVALUATED, NeedsValues, column, indices, total
from quincunx.graph.nodes import Node, apply, bodies, guards, walk
from quincunx.language.model import LoweredModel, lower
from quincunx.language.syntax import Syntax
from quincunx.numerics.arrays import Flags, Floats
from quincunx.schemas.errors import RequestError, RunError
from quincunx.schemas.request import SimulationRequest

_MOST_CASES = 512
_GROUP_TRIALS, _GROUP_QUESTIONS = 2**22, 1024
"""A group's cases have at most so many trials and questions together, which keeps its values near the processor."""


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

    def on(self, seed: int, samples: int) -> "Template":
        """The same on other trials."""
        design = replace(self.plan.design, seed=seed, samples=samples)
        return Template(replace(self.plan, design=design), self.parameters, self._moving)

    @cached_property
    def _checks(self) -> Program:
        """Gives true for each condition that the parameters meet, and for each figure made of them that is finite."""
        moving, lowered = self._moving, self.plan.lowered
        tops = [node for node in (*bodies(tuple(lowered.variables.values())), *lowered.roots) if node in moving]
        reached = walk(tops, lambda node: node.args if node in moving and not node.fixed else ())
        figures = [node for node in reached if node in moving and node.fixed and node.op != "recurrence"]
        figures += filter(None, (_argument_check(node) for node in reached if node in moving and not node.fixed))
        conditions = [node for node in guards(tops) if node in moving]
        checks = [*(apply("defined", node) for node in figures), *(apply("if", node, 1, 0) for node in conditions)]
        return Program([*filter(None, map(_at_every_step, checks))], self.plan.context.limits)

    def admits(self, values: Floats) -> Flags:
        """For each case: false if the model might refuse its values as constants."""
        found = self._checks.at(np.empty((0, 1)), cases=values).reshape(-1, values.shape[1])
        return np.logical_and.reduce(found == 1)

    @cached_property
    def _asked(self) -> RequestedQuestions:
        return RequestedQuestions(self.plan, self.plan.context.part(0, 0))

    def estimate(self, values: Floats, context: Context) -> list[RequestedStatistics | None]:
        """The outputs and queries of each case of one group. None for a case that must be run on its own.

        The cases share one search of the tails and one for drivers, as a run's outputs do.
        """
        found: dict[int, RequestedStatistics] = {}
        with suppress(RequestError, RunError):  # A case that is at fault will say so when it runs alone.
            places, answers = self._run(self._asked.questions, values, context, "probe")
            read = {place: self._read({key: own[k] for key, own in answers.items()}) for k, place in enumerate(places)}
            if sound := {place: each for place, each in read.items() if each}:
                ranked = drivers_by_case(list(sound.values()), values[:, list(sound)])
                found = {place: sound[place]._replace(drivers=own) for place, own in zip(sound, ranked, strict=True)}
        return [found.get(place) for place in range(values.shape[1])]

    def answer(self, values: Floats, context: Context) -> list[dict[str, Any] | None]:
        """The `queries` of each case's result, ready for JSON. None as for `estimate`. The request has no outputs.

        A case that would get a warning, or whose tails may hide a risk, is handed back too.
        """
        queries, found = self.plan.lowered.queries, {}
        with suppress(RequestError, RunError):
            asked = QueryQuestions(self.plan, queries, context)
            places, answers = self._run(asked.questions, values, context, "screen")
            found = dict(zip(places, asked.plain_answers(answers), strict=True)) if places else {}
        return [nested_answers(queries, own) if (own := found.get(k)) else None for k in range(values.shape[1])]

    def _run(
        self, questions: Mapping[Key, Question], values: Floats, context: Context, tails: Mode
    ) -> tuple[list[int], dict[Key, list[Any]]]:
        """As `StatisticsCollector.run_cases`, without the cases that the model might refuse."""
        admitted = np.flatnonzero(self.admits(values))
        places, answers = StatisticsCollector(self.plan, questions, tails).run_cases(values[:, admitted], context)
        return admitted[places].tolist(), answers

    def _read(self, answers: Answers) -> RequestedStatistics | None:
        try:
            statistics = self._asked.read(answers)
        except RunError:
            return None
        # Its numbers may have made an output a constant, which only lowering it with them would show.
        still = (node for node, each in statistics.descriptions.items() if each.fields["min"] == each.fields["max"])
        unvaried = any(
            reply.finding.caveat and reply.finding.caveat[0] == "no_variation" for reply in statistics.replies.values()
        )
        return None if unvaried or not all(node.fixed for node in still) else statistics


def _argument_check(node: Node) -> Node | None:
    """For a node that tests its fixed arguments only as it runs: a figure that is undefined where they are invalid."""
    if node.op in ("poisson", "binomial") and all(shape.fixed for shape in node.args[:-1]):
        return apply(node.op, *node.args[:-1], 0.5)
    if node.op == "gamma" and node.args[0].fixed:
        return apply("gamma", node.args[0], 0, 0.5)
    if node.op == "pick" and node.args[0].fixed:
        return column(np.zeros(len(node.args) - 1), node.args[0])
    if node.op == "reduce" and node.args[3].fixed and node.args[3].value is None:
        return column(np.zeros(node.data.slots), node.args[3])
    return None


def _at_every_step(check: Node) -> Node | None:
    """Whether a check holds throughout its loops. None if it is to be left for the run to meet."""
    own = indices(check)
    if len(own) < len(check.free) or math.prod(index.data.length for index in own) > MOST_EVALUATED:
        return None
    return reduce(lambda held, index: total("min", held, index), own, check)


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
        or any(_has_unknown_moments(node, moving) for node in moving)
    )


def _has_unknown_moments(node: Node, moving: Collection[Node]) -> bool:
    """A Pareto's shape decides which moments exist, and so which intervals can be given."""
    return node.op == "draw" and node.data.family == "pareto" and node.args[-1] in moving


def _paired(pairs: Iterable[Sequence[Any]]) -> list[str]:
    return [name for pair in pairs for name in pair[:2]]
