"""A mean as a function of some parameters, with whatever does not depend on them drawn once and held."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from quincunx.analysis.common.probe import resting_on
from quincunx.analysis.common.template import Template
from quincunx.distributions.draws import ONE
from quincunx.engine.blocks import OPERATIONS_WORTH_A_BATCH, Blocks, map_batches
from quincunx.engine.machine.program import Program
from quincunx.graph.nodes import operands, walk
from quincunx.language.queries.statistics import Query
from quincunx.numerics.arrays import Floats

_HELD_FLOATS = 2**24
_TRIALS_IN_A_PIECE = 2**16
"""Longer pieces repay each call better, until they no longer fit in the processor's cache."""


def cached_objective(template: Template, query: Query) -> Callable[[Iterable[float]], float] | None:
    """None unless the query is a plain mean that fits in memory.

    The function gives NaN at a point where the model must be lowered with constants.
    """
    plan = template.plan
    if query.statistic not in ("E", "P") or query.condition or plan.lowered.given:
        return None
    root = plan.conditioned(query.values[0])
    moving = resting_on(template.parameters, [root])
    order = walk([root], lambda node: operands(node) if node in moving or node.free else ())
    held = [node for node in order if not (node in moving or node.free or node.value is not None)] or [ONE]
    if len(held) * plan.design.samples > _HELD_FLOATS:
        return None
    program = Program([root], plan.context.limits, held)
    if program.uniforms:  # The draws of a long loop are too many to hold.
        return None

    def hold(_: range, blocks: Blocks) -> list[Floats]:
        return [values.reshape(len(held), -1) for _, values in blocks]

    batches = plan.design.batches(_TRIALS_IN_A_PIECE)
    pieces = list(chain(*map_batches(plan, held, hold, batches, _TRIALS_IN_A_PIECE, plan.context.part(0, 0))))
    is_long = program.steps * plan.design.samples > 2 * OPERATIONS_WORTH_A_BATCH
    context = plan.context if is_long else replace(plan.context, threads=1)

    def mean(values: Iterable[float]) -> float:
        case = np.array(list(values))[:, None]
        if not template.admits(case)[0]:
            return math.nan

        def total(piece: Floats) -> float:
            with np.errstate(all="ignore"):
                return float(program.at(piece, lambda _: context.progress(0.0), case).sum())

        return sum(context.map(total, pieces)) / plan.design.samples

    return mean
