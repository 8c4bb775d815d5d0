"""Finds the kinks in long loops that the trials meet all the time, and that therefore hide nothing.

`max(price - 55, 0)` at each of 8,760 hours is a switch, and steering every hour's draws would cost more than the run.
But it is continuous, it is the same formula at every step, and a few trials hold thousands of steps on each side of it.
So it shows its tails as gradually as a smooth function does.
"""

from collections.abc import Sequence

from quincunx.engine.plan import Plan
from quincunx.graph.loops import indices, total
from quincunx.graph.nodes import Node, operands, walk
from quincunx.graph.rewriting import Rewrite
from quincunx.numerics.arrays import Floats

_PILOT_TRIALS = 32
_COMMON = 0.01
"""The least share of all the pilot's steps that each side of a kink must have."""


def common_kinks(plan: Plan, roots: Sequence[Node], cases: Floats) -> frozenset[Node]:
    """The `min`, `max` and `abs` nodes in loops, and the extremes over loops, that need no probe in any case."""
    nodes = walk(roots, operands)
    if not any(node.op == "reduce" for node in nodes):
        return frozenset()
    # Rows of a table differ, so that the steps on one side of a kink say nothing of another row's.
    uneven = set[Node]()
    for node in nodes:
        by_step = node.op in ("index", "column") and node.free
        if by_step or (node.free and node.op != "indexed" and not uneven.isdisjoint(_values(node))):
            uneven.add(node)
    states = {
        carried: Node("state", (node,), k)
        for node in nodes
        if node.op == "recurrence"
        for k, carried in enumerate(node.args[: len(node.args) // 2])
        if node not in uneven
    }
    before, shares = Rewrite(states | {node: node for node in nodes if node.op == "recurrence"}), {}
    for node in nodes:
        if node.op in ("min", "max", "abs") and indices(node) and node not in uneven:
            share = before(node.args[0].above(node.args[1] if node.op != "abs" else 0))
            for index in indices(share):
                share = total("add", share, index) / index.data.length
            if not share.free:
                shares[node] = share
    found = (
        plan.head(list(shares.values()), _PILOT_TRIALS, cases).mean(axis=1).reshape(len(shares), -1) if shares else ()
    )
    extremes = (n for n in nodes if n.op == "reduce" and n.data.op in ("min", "max") and n.args[0] not in uneven)
    common = (node for node, share in zip(shares, found, strict=True) if min(share.min(), 1 - share.max()) >= _COMMON)
    return frozenset([*common, *(node for node in extremes if node.data.slots == 1)])


def _values(node: Node) -> Sequence[Node]:
    """The arguments whose values matter to a node, as against those that only count steps."""
    return node.args[:1] if node.op in ("carried", "reduce", "draw") else node.args
