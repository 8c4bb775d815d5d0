"""Runs a plan's trials on all threads, and feeds their values to accumulators."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from quincunx.engine.blocks import BATCHES_FOR_A_THREAD, OPERATIONS_WORTH_A_BATCH, Blocks, map_batches
from quincunx.engine.budget import SORTING, operations
from quincunx.engine.context import Context
from quincunx.engine.machine.program import ONE_CASE, case_rows
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import BLOCK, Block
from quincunx.engine.several_roots import refuse_several_roots
from quincunx.engine.statistics.accumulator import Accumulator, Layout, Quantity
from quincunx.numerics.arrays import Flags, Floats

_HELD_FLOATS = 2**25
"""Quantities that would together hold more than this are accumulated in several passes over the same trials."""
_KNOT_FLOATS = 2**15
"""About what a replicate of more than one block keeps of a quantity."""
_BLOCKS_UNDER_WAY = 4
"""About so many blocks of a quantity are in memory during a pass. One that is not ranked keeps no more than that."""
_BATCH_FLOATS = 2**19
"""Short replicates are evaluated together up to so many values, which still fit in the processor's cache."""


class UndefinedValue(Exception):
    """In this block, a quantity has a weight, or a value that counts, which is not finite.

    `spoilt` marks the cases in which that is so of it, or of another quantity of its group.
    """

    def __init__(self, quantity: Quantity, spoilt: Flags, block: Block) -> None:
        self.quantity, self.spoilt, self.block = quantity, spoilt, block


def passes(plan: Plan, quantities: Sequence[Quantity], cases: int = 1) -> Iterator[Sequence[Quantity]]:
    """Divides the quantities so that each part fits in memory. The division does not affect any number."""
    design, part, held = plan.design, list[Quantity](), 0
    size = design.size(0)
    kept = design.replicates * (size if size <= BLOCK else _KNOT_FLOATS)
    for quantity in quantities:
        under_way = _BLOCKS_UNDER_WAY * min(size, BLOCK) * len(quantity.nodes)
        need = cases * max(kept * (1 + quantity.weighted) * quantity.ranked, under_way)
        if part and held + need > _HELD_FLOATS:
            yield part
            part, held = [], 0
        part.append(quantity)
        held += need
    yield part


def by_layout(quantities: Sequence[Quantity]) -> list[list[Quantity]]:
    """The quantities in groups that can each share an accumulator."""
    groups: dict[Layout, list[Quantity]] = {}
    for quantity in quantities:
        groups.setdefault(quantity.layout, []).append(quantity)
    return list(groups.values())


def run_trials(
    plan: Plan,
    groups: Sequence[Sequence[Quantity]],
    context: Context,
    replicate: int | None = None,
    cases: Floats = ONE_CASE,
) -> list[Accumulator]:
    """One pass over every replicate, or over just one. Gives an accumulator for each group from `by_layout`.

    In an accumulator, each quantity has a row for each of the `cases` in turn.
    """
    design, count = plan.design, cases.shape[1]
    quantities = [quantity for group in groups for quantity in group]
    refuse_several_roots(plan, quantities)
    weights = {node: k for k, node in enumerate(dict.fromkeys(each.weight for each in quantities if each.weight))}
    weight_rows = [case_rows([weights[each.weight] for each in group if each.weight], count) for group in groups]
    nodes = [*weights, *(node for quantity in quantities for node in quantity.nodes)]
    work = design.samples * count * (operations(nodes) + SORTING * len(quantities))
    pieces = min(max(int(work / OPERATIONS_WORTH_A_BATCH), 1), BATCHES_FOR_A_THREAD * context.threads)
    batches = design.batches(min(design.samples // pieces, BLOCK, _BATCH_FLOATS // max(len(nodes) * count, 1)))
    batches = batches if replicate is None else [range(replicate, replicate + 1)]

    def accumulate(batch: range, blocks: Blocks) -> list[Accumulator]:
        accumulators = [Accumulator.empty(group[0].layout, len(group) * count, len(batch)) for group in groups]
        for block, values in blocks:
            start, lanes = len(weights) * count, values.shape[1:]
            for group, rows, accumulator in zip(groups, weight_rows, accumulators, strict=True):
                end = start + len(group) * accumulator.layout.nodes * count
                by_case = values[start:end].reshape(len(group), -1, count, *lanes).swapaxes(1, 2)
                own = np.ascontiguousarray(by_case).reshape(len(group) * count, -1, *lanes)
                if not (finite := accumulator.add(block, design.size(batch[0]), own, values, rows)).all():
                    spoilt = np.logical_or.reduce(~finite.reshape(-1, count))
                    raise UndefinedValue(group[finite.argmin() // count], spoilt, block)
                start = end
        return accumulators

    context = context if pieces > 1 else replace(context, threads=1)
    parts = map_batches(plan, nodes, accumulate, batches, BLOCK, context, cases)
    return [Accumulator.stacked(of_group) for of_group in zip(*parts, strict=True)]
