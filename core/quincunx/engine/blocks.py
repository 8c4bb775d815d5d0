"""The loop over a plan's trials: batches of replicates go to threads, and each is evaluated block by block."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np

from quincunx.engine.budget import WorkMeter
from quincunx.engine.context import Context
from quincunx.engine.machine.program import ONE_CASE, Program
from quincunx.engine.plan import Held, Plan
from quincunx.engine.sampling.design import BLOCK, Block
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Floats

T = TypeVar("T")
Blocks = Iterator[tuple[Block, Floats]]
"""A batch's blocks in order, each with its values by node, replicate and trial."""

OPERATIONS_WORTH_A_BATCH = 500_000
"""Small jobs stay on one thread, because starting another costs more than it saves."""
BATCHES_FOR_A_THREAD = 4
"""Enough that the threads finish at about the same time."""
_FEWEST_POINTS = 32
_MOST_HELD = 2**24
"""The values that a plan may keep between passes."""
_HELD_FLOATS = 2**21
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2**7, 2**14


def map_batches(
    plan: Plan,
    nodes: Sequence[Node],
    consume: Callable[[range, Blocks], T],
    batches: Sequence[range],
    length: int,
    context: Context,
    cases: Floats = ONE_CASE,
) -> list[T]:
    """What `consume` makes of each batch of replicates, given its blocks of at most `length` trials a replicate."""
    design, evaluate = plan.design, plan.evaluator(nodes, cases)
    total, done, lock = sum(design.size(batch[0]) * len(batch) for batch in batches), 0, threading.Lock()

    def blocks(batch: range) -> Blocks:
        nonlocal done
        for block in design.blocks(batch, length):
            yield block, evaluate(block)
            with lock:
                done += block.trials * len(batch)
                context.progress(done / total)

    return context.map(lambda batch: consume(batch, blocks(batch)), batches)


def holding(plan: Plan, nodes: Sequence[Node], context: Context) -> Plan:
    """The plan with these nodes' values at hand, for several passes over its trials. Unchanged if they do not fit."""
    design = plan.design
    if not 0 < len(nodes) * design.samples <= _MOST_HELD or design.size(0) > BLOCK:
        return plan

    def by_replicate(batch: range, blocks: Blocks) -> Iterable[Floats]:
        return [replicate for _, values in blocks for replicate in values.swapaxes(0, 1)]

    batches = design.batches(min(design.samples // (BATCHES_FOR_A_THREAD * context.threads), BLOCK))
    replicates = list(chain(*map_batches(plan, nodes, by_replicate, batches, BLOCK, context)))
    return replace(plan, held=Held(design, nodes, replicates))


def at_points(program: Program, points: Floats, context: Context, share: float, cases: Floats) -> Floats:
    """`program.at`, on all threads where that pays. `share` is for a `WorkMeter`."""
    meter, count = WorkMeter(context, share), points.shape[1]
    parts = min(
        context.threads, int(program.steps * cases.shape[1] * count / OPERATIONS_WORTH_A_BATCH), count // _FEWEST_POINTS
    )
    if parts < 2:
        return program.at(points, meter, cases)
    return np.hstack(context.map(lambda part: program.at(part, meter, cases), np.array_split(points, parts, axis=1)))


def _plain_sums(values: Floats, _: Block) -> Floats:
    return values.sum(axis=2).T


def replicate_sums(
    plan: Plan,
    nodes: Sequence[Node],
    context: Context,
    reduce: Callable[[Floats, Block], Floats] = _plain_sums,
    rows: int = 0,
) -> Floats:
    """By replicate and node, the sum of the node's values.

    Or else the sum of what `reduce` makes of each block's values, which must have the replicate as its first axis.
    `rows` is how many more values for each trial it holds while it works.
    """
    fitting = 1 << max(_HELD_FLOATS // (len(nodes) + rows), _SHORTEST_BLOCK).bit_length() - 1
    length = min(fitting, _LONGEST_BLOCK)

    def add_up(_: range, blocks: Blocks) -> Floats:
        with np.errstate(all="ignore"):
            return sum((reduce(values, block) for block, values in blocks), np.zeros(()))

    return np.concatenate(map_batches(plan, nodes, add_up, plan.design.batches(length), length, context))
