"""Sums over trials, kept apart by replicate, and the intervals of their ratios."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from quincunx.engine.blocks import replicate_sums
from quincunx.engine.context import Context
from quincunx.engine.correlation.groups import Coupling
from quincunx.engine.diagnosis import diagnose_nonfinite
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import Block, Design
from quincunx.engine.statistics.accumulator import Quantity
from quincunx.engine.statistics.intervals import Finding, from_replicates
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Floats

Reduce = Callable[[Floats, Block], Floats]
"""Takes values by node, replicate and trial, and gives sums whose first axis is the replicate."""


def by_replicate(
    plan: Plan, quantity: Quantity, context: Context, reduce: Reduce | None = None, rows: int = 0
) -> Floats:
    """By replicate, the sum of each of the quantity's nodes, and last that of its weight, if it has one.

    Or else the sum of what `reduce` makes of each block. `rows` is how many more values for each trial it holds.
    An undefined value fails the run, with an error that says where it arose.
    """

    def checked(values: Floats, block: Block) -> Floats:
        sums = reduce(values, block) if reduce else values.sum(axis=2).T
        if not np.isfinite(sums).all():
            raise diagnose_nonfinite(plan, quantity, block)
        return sums

    nodes = [*quantity.nodes, *([quantity.weight] if quantity.weight else [])]
    return replicate_sums(plan, nodes, context, checked, rows)


def drawing(plan: Plan, uniforms: Sequence[Node]) -> Plan:
    """The plan with these uniforms as its only dimensions, and without its correlations."""
    design = Design.of(plan.design.sampler, plan.design.seed, plan.design.samples, uniforms)
    return replace(plan, design=design, coupling=Coupling())


def ratio(numerators: Floats, denominators: Floats, floor: float = 0.0) -> Finding:
    """The ratio of two totals, each given by replicate, with its interval by the delta method."""
    value = float(numerators.sum() / denominators.sum())
    return from_replicates(value, (numerators - value * denominators) / denominators.mean(), floor)


def clipped(found: Finding, low: float, high: float) -> Finding:
    """The finding, kept within a range that is known to hold the truth.

    If the estimate has to move, its interval is first stretched as far, so that it does not shrink to a point.
    """
    if found.value is not None and found.ci:
        move = min(max(found.value, low), high) - found.value
        found = found._replace(ci=(found.ci[0] + min(move, 0), found.ci[1] + max(move, 0)))
    return found.mapped(lambda x: min(max(x, low), high), 1.0)
