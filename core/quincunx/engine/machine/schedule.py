"""Decides the order in which a program computes nodes, and which reductions share a loop.

The graph says what a `reduce` node is, not how to run it. Here each gets a *buffer*, which it shares with those that
read other slots of the same reduction. Buffers over one index that do not depend on each other are filled in one
*pass*, so that what they have in common, such as a simulated path, is computed once. Buffers and passes are nodes of
the schedule alone, and never appear in a model's graph.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from operator import attrgetter

from quincunx.graph.loops import KEEP
from quincunx.graph.nodes import Node, outside, prerequisites, walk
from quincunx.graph.operations import ELEMENTWISE

Order = dict[Node, Sequence[Node]]
"""Nodes in the order in which they are computed, each with its inputs."""

_depth = attrgetter("depth")
_OF_THEIR_INPUTS = ELEMENTWISE | {
    "table",
    "pert",
    "normal_cdf",
    "poisson",
    "binomial",
    "gamma",
    "call",
    "pick",
    "column",
}
"""Two nodes of one of these operations, with the same data and inputs, have the same value."""


class Duplicate(tuple[Node]):
    """In an `Order`, the inputs of a node that has the value of an earlier one: just that node."""


def is_uniform(node: Node) -> bool:
    """Whether the sampler can fill a node. An `indexed` node on any other value is hashed from that."""
    return node.op == "uniform" or (node.op == "indexed" and node.args[0].op == "uniform")


class Schedule:
    """The values of the `precomputed` nodes are handed in, so what they rest on is not needed."""

    def __init__(self, precomputed: Container[Node]) -> None:
        self._precomputed = precomputed
        self._buffers: dict[tuple, Node] = {}
        self._captured: dict[Node, Sequence[Node]] = {}
        self._wanted: dict[Node, set[float | None]] = defaultdict(set)

    def kept_steps(self, buffer: Node) -> list[int] | None:
        """The only steps that are ever read, for a buffer that keeps one value a step and need not hold them all."""
        if buffer.data.op != KEEP or None in self._wanted[buffer] or len(self._wanted[buffer]) == buffer.data.slots:
            return None
        return sorted(int(step) for step in self._wanted[buffer] if step is not None)

    def inputs(self, node: Node) -> Sequence[Node]:
        """What must be known before a node is computed."""
        op = node.op
        if node.value is not None or node in self._precomputed:
            return ()
        if op in ELEMENTWISE:
            return node.args
        if op == "reduce":
            return self._buffer(node), node.args[3]
        if op == "buffer":
            return self._captured[node]
        if op == "state":
            return node.args[0], node.args[0].args[node.data]
        if is_uniform(node):
            return node.args[1:]
        return prerequisites(node)

    def _buffer(self, node: Node) -> Node:
        body, index, slot, k = node.args
        if (key := (body, index, slot if slot.value is None else slot.value, node.data)) not in self._buffers:
            self._buffers[key] = buffer = Node("buffer", (body, index, slot), node.data)
            buffer.free -= {index}
            self._captured[buffer] = outside([body, slot], index, self.inputs)
        self._wanted[self._buffers[key]].add(k.value)
        return self._buffers[key]

    def shared_by_cases(self, roots: Collection[Node]) -> list[Node]:
        """What rests on no parameter, and is a root or is read by a node that does."""
        order, moving = walk(roots, self.inputs), set[Node]()
        for node in order:
            if node.op == "parameter" or not moving.isdisjoint(self.inputs(node)):
                moving.add(node)
        read = [*roots, *(arg for node in order if node in moving for arg in self.inputs(node))]
        return [node for node in dict.fromkeys(read) if node not in moving]

    def order(self, roots: Collection[Node], known: Container[Node]) -> Order:
        """What to compute for the roots, besides what is known."""
        needs: dict[Node, Sequence[Node]] = {}

        def children(node: Node) -> Sequence[Node]:
            if (inputs := needs.get(node)) is None:
                inputs = needs[node] = () if node in known else self.inputs(node)
            # Going down the deepest input first keeps few values waiting in registers.
            return inputs if len(inputs) < 2 else sorted(inputs, key=_depth, reverse=True)

        order = walk(roots, children)
        if self._buffers:
            recurrences = [node for node in order if node.op == "recurrence"]
            changes = _duplicates(order, needs) if recurrences else {}
            for buffers in self._passes(order, needs, known):
                whole = Node("pass", tuple(buffers))
                changes[whole] = list(dict.fromkeys(node for buffer in buffers for node in needs[buffer]))
                changes |= dict.fromkeys(buffers, (whole,))
            if changes:
                needs |= changes
                order = walk([*roots, *recurrences], children)  # Each must go on, even if only duplicates read it.
        return {node: needs[node] for node in order if node not in known}

    @staticmethod
    def _passes(order: list[Node], needs: dict[Node, Sequence[Node]], known: Container[Node]) -> list[list[Node]]:
        """Groups the buffers by index and by how many loops must run, one after another, before each."""
        stage: dict[Node, int] = {}
        passes = defaultdict[tuple[Node, int], list[Node]](list)
        for node in order:
            stage[node] = max((stage[arg] for arg in needs[node]), default=0)
            if node.op == "buffer" and node not in known:
                stage[node] += 1
                passes[node.args[1], stage[node]].append(node)
        return list(passes.values())


def _duplicates(order: list[Node], needs: Order) -> Order:
    """The nodes of a loop's body that compute again what its recurrences have.

    A variable that lies between two states stands in the graph twice: inside the recurrence, as a function of the
    carried states, and outside it, as the same function of its `state` nodes.
    """
    first: dict[tuple, Node] = {}
    same: dict[Node, Node] = {}
    duplicates: Order = {}
    for node in order:
        inputs = [same.get(each, each) for each in needs[node]]
        if inputs and node.op in ("state", "draw"):
            same[node] = inputs[-1]
        elif inputs and node.op in _OF_THEIR_INPUTS:
            same[node] = first.setdefault((node.op, id(node.data), *inputs), node)
            if same[node] is not node:
                duplicates[node] = Duplicate([same[node]])
    return duplicates
