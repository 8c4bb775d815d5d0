"""Evaluates formulas of statistics, such as `quantile(x, 0.8) - E(x)`, one operation at a time, with their errors."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from quincunx.engine.machine.program import Program
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import Finding
from quincunx.engine.statistics.propagation import Response, Span, Uncertain, propagate, ranging
from quincunx.graph.nodes import Node, apply, prerequisites, walk
from quincunx.graph.traits import Spread

Caveat = tuple[str, str]

_GRID = np.linspace(0, 1, 17)
"""Where in one input's interval to look for the range of a function of it."""
_MOST_CORNER_INPUTS = 4
_UNDEFINED = "undefined_value", "is null: its formula is undefined or infinite at the values of its statistics."
_UNSTABLE = "too_few_samples", "has no interval: its formula is undefined within the sampling error of its statistics."
_POLE = "too_few_samples", "has no interval: it divides by a figure that the trials cannot tell from 0."


class Figure(NamedTuple):
    """The estimate of a statistic or a formula, with the warning that goes with it."""

    estimate: Uncertain
    caveat: Caveat | None = None

    @property
    def lack(self) -> int:
        """2 if it has no value, 1 if it has only no interval, and otherwise 0."""
        low, value, high = self.estimate.span
        return 2 if not math.isfinite(value) else 0 if math.isfinite(high - low) else 1

    def finding(self) -> Finding:
        return self.estimate.finding()._replace(caveat=self.caveat)


def explained(estimate: Uncertain, sources: Sequence[Figure], otherwise: Caveat = _UNSTABLE) -> Figure:
    """An estimate with the caveat of the source that accounts for what it lacks."""
    lack = Figure(estimate).lack
    caveats = [each.caveat for each in sources if each.caveat and each.lack == lack]
    if lack == 1:
        caveats += [each.caveat for each in sources if each.caveat and each.lack == 2]
    return Figure(estimate, next(iter(caveats), (None, otherwise, _UNDEFINED)[lack]))


def _grid(spans: Sequence[Span], moving: Sequence[Uncertain]) -> list[Sequence[float]]:
    """Points that show an operation's whole range over its inputs' intervals, where that range is the right interval.

    It is for one uncertain input; the grid then has 0, where `abs` and squares turn. It also is where an input may be
    a whole step off, since that can change what the other inputs do.
    """
    if len(moving) == 1:
        low, _, high = moving[0].span
        along = [*(low * (1 - _GRID) + high * _GRID).tolist(), min(max(0.0, low), high)]
        return [[x if span[0] != span[2] else span[1] for span in spans] for x in along]
    if any(each.stepwise for each in moving) and len(moving) <= _MOST_CORNER_INPUTS:
        return list(product(*(span if span[0] != span[2] else span[:1] for span in spans)))
    return []


class Formulas:
    """The figures of formulas. Put each symbol's figure in `known` before asking for a formula that holds it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.known: dict[Node, Figure] = {}

    def __getitem__(self, root: Node) -> Figure:
        known = self.known
        for node in walk([root], lambda node: () if node in known or node.value is not None else prerequisites(node)):
            if node not in known:
                known[node] = self._operation(node) if node.value is None else Figure(Uncertain.exactly(node.value))
        return known[root]

    def _operation(self, node: Node) -> Figure:
        args = [arg for arg in dict.fromkeys(prerequisites(node)) if arg.value is None]
        if node.op in ("lt", "le", "eq") and len(args) == 2:  # The errors of the two sides may cancel.
            return self[apply(node.op, node.args[0] - node.args[1], 0)]
        figures = [self.known[arg] for arg in args]
        spans = [figure.estimate.span for figure in figures]
        moving = [k for k, span in enumerate(spans) if span[0] != span[2]]
        middle = [span[1] for span in spans]
        ends = [[*middle[:k], end, *middle[k + 1 :]] for k in moving for end in spans[k][::2]]
        grid = _grid(spans, [figures[k].estimate for k in moving])
        points = np.array([middle, *ends, *grid]).T
        value, *results = Program([node], self._plan.context.limits, args).at(points)[0].tolist()
        if self._has_pole(node):
            return explained(Uncertain.of(Finding(value)), figures, _POLE)
        responses = [
            Response(figures[k].estimate, spans[k], (results[2 * j], value, results[2 * j + 1]))
            for j, k in enumerate(moving)
        ]
        with np.errstate(all="ignore"):
            if not grid:
                return explained(propagate(Uncertain.exactly(value), responses), figures)
            span = float(np.min([value, *results])), value, float(np.max([value, *results]))
            stepwise = self._plan.lowered.traits[node].spread == Spread.DISCRETE
            return explained(ranging(span, responses, stepwise), figures)

    def _has_pole(self, node: Node) -> bool:
        """Whether it divides by something whose interval holds 0, so that no bounded interval would be right."""
        if node.op in ("div", "floordiv"):
            divisor = node.args[1]
        elif node.op == "pow" and self.known[node.args[1]].estimate.value < 0:
            divisor = node.args[0]
        else:
            return False
        low, _, high = self.known[divisor].estimate.span
        return low <= 0 <= high
