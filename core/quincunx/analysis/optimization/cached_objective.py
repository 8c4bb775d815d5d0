"""A mean as a function of some parameters, with whatever does not depend on them drawn once and held."""

import math
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from quincunx.analysis.common.probe import resting_on
from quincunx.analysis.common.template import Template
from quincunx.distributions.draws import ONE
from quincunx.engine.blocks import Blocks, map_batches
from quincunx.engine.budget import operations
from quincunx.engine.machine.program import Program
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import operands, walk
from quincunx.language.queries.statistics import Query
from quincunx.numerics.arrays import Floats

_HELD_FLOATS = 2**24
_OPERATIONS_WORTH_THREADS = 2**21
_TRIALS_IN_A_PIECE = 2**16
"""Longer pieces repay each call better, until they no longer fit in the processor's cache."""


def cached_objective(template: Template, plan: Plan, query: Query) -> Callable[[Iterable[float]], float] | None:
    """`plan` is the template's, at some seed and number of trials.

    None unless the query is a plain mean that fits in memory. The function gives NaN at a point where the model must
    be lowered with constants.
    """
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
    threads = plan.context.threads if operations([root]) * plan.design.samples > _OPERATIONS_WORTH_THREADS else 1
    shares = [pieces[k::threads] for k in range(min(threads, len(pieces)))]

    def mean(values: Iterable[float]) -> float:
        parameters = np.array(list(values))[:, None]
        if not template.admits(parameters)[0]:
            return math.nan

        def totals(share: list[Floats]) -> list[float]:
            with np.errstate(all="ignore"):
                return [program.at(piece, lambda _: plan.context.progress(0.0), parameters).sum() for piece in share]

        # Adding them in order of size makes the sum the same for any number of threads.
        return (
            float(sum(sorted(total for share in plan.context.map(totals, shares) for total in share)))
            / plan.design.samples
        )

    return mean
