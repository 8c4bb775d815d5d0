"""Evaluates, at chosen points, how far some quantities lie beyond the values that the trials showed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quincunx.engine.correlation.groups import couple
from quincunx.engine.machine.program import ONE_CASE
from quincunx.engine.plan import Plan
from quincunx.engine.tails.points import AtPoints
from quincunx.engine.tails.steering import Leaning
from quincunx.graph.nodes import Node
from quincunx.graph.rewriting import Rewrite
from quincunx.numerics.arrays import Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.schemas.errors import RequestError

_LARGEST = 1e150
"""Excesses are cut off here, so that their sums and ratios stay finite."""


class Tail(NamedTuple):
    """The values of a quantity that lie beyond a fence."""

    node: Node
    weight: Node | None
    """What a trial counts for, under the quantity's conditions."""
    side: int
    """1 for the values above the fence, and -1 for those below."""
    fence: float
    span: float
    """The range of the values that the trials showed."""
    unit: float
    """The least mean weighted excess that matters."""
    case: int = 0
    """In a plan with parameters: the place of their values."""


class Excess:
    """A function from points to the weighted excess in each of some tails, which is 0 where it is undefined."""

    def __init__(
        self, plan: Plan, tails: Sequence[Tail], leanings: Mapping[Node, Leaning], cases: Floats = ONE_CASE
    ) -> None:
        self.units = np.array([tail.unit for tail in tails])
        self.spans = np.array([tail.span for tail in tails])
        roots = list(dict.fromkeys(node for tail in tails for node in (tail.node, tail.weight) if node))
        row: dict[Node | None, int] = {node: k for k, node in enumerate(roots)}
        used, places = np.unique([tail.case for tail in tails], return_inverse=True)
        self._rows = (
            np.array([(row[tail.node], row.get(tail.weight, -1)) for tail in tails]) * len(used) + places[:, None]
        )
        self._fences = np.array([(tail.side, tail.fence) for tail in tails], float)
        self.at = AtPoints(plan, roots, leanings, cases[:, used])

    def __call__(self, scores: Floats) -> Floats:
        """From scores by draw and point, to excesses by tail and point."""
        return _beyond(self.at(scores), self._rows, self._fences)


@kernel()
def _beyond(values: Floats, rows: Indices, fences: Floats) -> Floats:
    """`rows` has each tail's rows in `values`: that of its node, and that of its weight, or a negative one if none."""
    excesses, ones = np.empty((len(fences), values.shape[1])), np.ones(values.shape[1])
    for k in range(len(fences)):
        own, weights = values[rows[k, 0]], values[rows[k, 1]] if rows[k, 1] >= 0 else ones
        side, fence, out = fences[k, 0], fences[k, 1], excesses[k]
        for j in range(len(own)):
            excess = side * (own[j] - fence) * weights[j]
            out[j] = (excess if excess < _LARGEST else _LARGEST) if (excess > 0) & (excess < np.inf) else 0.0
    return excesses


def copula_stand_ins(plan: Plan) -> list[Rewrite]:
    """Rewrites that put a copula, where one fits, in place of each correlation that the run makes by reordering.

    Reordering works on a whole replicate at once, so it cannot be evaluated at a single chosen point.
    """
    request, rewrites = plan.lowered.request, []
    for group in plan.coupling.groups:
        if group.copula is None:
            correlations = [group.request.model_copy(update={"method": "copula"})]
            model = request.model.model_copy(update={"correlations": correlations})
            lowered = replace(plan.lowered, request=request.model_copy(update={"model": model}))
            with suppress(RequestError):
                rewrites.append(couple(lowered, plan.context.part(0, 0)).rewrite)
    return rewrites
