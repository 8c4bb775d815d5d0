"""Loops of a fixed length, which the machine runs as loops.

An `index` node counts a loop's steps, and a node that depends on it has one value at each step. Two operations turn
such nodes back into plain ones, or carry values from one step to the next:

    reduce(body, index, slot, k):           recurrence(carried, next):
        totals = [identity] * slots             carried = start
        for index in range(length):             for index in range(length):
            totals[slot] op= body                   ...  # Both `carried` and `next` can be read here.
        return totals[k]                            carried = next

A sum has one slot. Subtotals have one for each group. Keeping a vector's elements has one for each step.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from quincunx.graph.nodes import Node, apply, constant, operands, walk
from quincunx.graph.operations import ELEMENTWISE, OPERATIONS, fold, fold_arrays
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import label_text

LONGEST_WRITTEN_OUT = 100
"""A longer vector or axis is kept as a loop."""
MOST_EVALUATED = 2**22
"""The most steps at which a condition on constants is checked before the run."""
IDENTITIES = {"add": 0.0, "mul": 1.0, "min": np.inf, "max": -np.inf}
KEEP, SORT = "keep", "sort"
"""Reductions that combine nothing: slot k holds step k's value, or the k-th smallest value."""


@dataclass(eq=False)
class Axis:
    """What a loop or an array runs over. A plain vector's axis has no name and no labels."""

    length: int
    name: str = ""
    labels: Sequence[Any] = ()
    """All numbers, or all text."""
    looped: bool = False
    """Whether it is kept as a loop. If not, it is written out."""
    key: str | int = ""
    """What identifies it from one lowering of a request to the next: by default its name, or else its length."""

    def __post_init__(self) -> None:
        self.key = self.key or self.name or self.length

    @cached_property
    def index(self) -> Node:
        return Node("index", data=self)

    @property
    def cells(self) -> int:
        """How many nodes a value along it takes."""
        return 1 if self.looped else self.length

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each label, by its text."""
        return {label_text(label): place for place, label in enumerate(self.labels)}

    def label(self, place: int) -> str:
        return label_text(self.labels[place])


class Reduction(NamedTuple):
    """The data of a `reduce` node."""

    op: str
    """A key of `IDENTITIES`, `KEEP` or `SORT`."""
    slots: int


class NeedsValues(Exception):
    """Something cannot be lowered without the values of some indices or parameters.

    The model is then lowered again, with those axes written out and those parameters as constants.
    """

    def __init__(self, *nodes: Node) -> None:
        self.axes = {index.data.key for node in nodes for index in indices(node)}
        self.parameters = {node.data for node in walk(nodes) if node.op == "parameter"}


def indices(node: Node) -> list[Node]:
    """The indices that a node depends on, in an order that is the same in every process."""
    return sorted((variable for variable in node.free if variable.op == "index"), key=lambda each: str(each.data.key))


def flat_position(nest: Sequence[Node]) -> Node:
    """Counts the steps of nested loops, given their indices from the outermost."""
    position = constant(0)
    for index in nest:
        position = position * index.data.length + index
    return position


def column(values: ArrayLike, position: Node) -> Node:
    """The entry of an array of constants at a position."""
    return apply("column", position, data=np.ascontiguousarray(values, float))


def reduction(op: str, body: Node, index: Node, slot: Node, slots: int, wanted: Iterable[Node]) -> list[Node]:
    """The nodes of the `wanted` slots. They are constants where the body is known at every step."""
    if any(variable.op in ("term", "unknown") for variable in body.free):
        raise NeedsValues(index)  # The machine runs no loop of a fixed length inside a sum_of or a solve.
    if (values := along(body, index)) is None or (places := along(slot, index)) is None:
        return [Node("reduce", (body, index, slot, k), Reduction(op, slots)) for k in wanted]
    if op in IDENTITIES:
        totals = np.full(slots, IDENTITIES[op])
        with np.errstate(all="ignore"):
            OPERATIONS[op].ufunc.at(totals, places.astype(int), values)
    else:
        totals = values if op == KEEP else np.sort(values) + np.where(np.isnan(values).any(), np.nan, 0)
    return [column(totals, k) for k in wanted]


def total(op: str, body: Node, index: Node) -> Node:
    """The body, combined over every step."""
    return reduction(op, body, index, constant(0), 1, [constant(0)])[0]


def recurrence(carried: Sequence[Node], following: Sequence[Node]) -> list[Node]:
    """Ties each carried state to its next value. Gives nodes for the states before a step, and then after it."""
    whole, index = Node("recurrence", (*carried, *following)), carried[0].args[1]
    if whole.fixed and whole.free == {index} and (steps := _stepped(carried, following, index)) is not None:
        return [column(values, index) for values in (*steps[:-1].T, *steps[1:].T)]
    return [Node("state", (whole,), k) for k in range(len(whole.args))]


def _stepped(carried: Sequence[Node], following: Sequence[Node], index: Node) -> Floats | None:
    """The states of a recurrence of constants, by step and state, from the start. None if they cannot be had."""
    moving = set(carried)
    order = walk(following, lambda node: () if node in moving or moving.isdisjoint(node.free) else node.args)
    inner = [node for node in order if node not in moving and not moving.isdisjoint(node.free)]
    given = {node: along(node, index) for node in order if moving.isdisjoint(node.free)}
    starts = [state.args[0].value for state in carried]
    if None in starts or any(node.op not in ELEMENTWISE for node in inner) or any(v is None for v in given.values()):
        return None
    steps: list[Any] = [starts]
    for row in zip(range(index.data.length), *(values.tolist() for values in given.values()), strict=True):  # type: ignore[union-attr]
        known = dict(zip((*given, *carried), (*row[1:], *steps[-1]), strict=True))
        for node in inner:
            known[node] = fold(node.op, [known[arg] for arg in node.args])
        steps.append([known[node] for node in following])
    return np.array(steps)


def along(node: Node, index: Node) -> Floats | None:
    """A fixed node's value at each step, if it depends on nothing else."""
    if not node.fixed or not node.free <= {index}:
        return None
    values = evaluate(node, {index: np.arange(float(index.data.length))})
    return None if values is None else np.broadcast_to(values, index.data.length)


def evaluate_everywhere(node: Node) -> Floats | None:
    """A fixed node's values, with a dimension for each of its `indices`. None if they are unknown or too many."""
    own = indices(node)
    lengths = [index.data.length for index in own]
    if not node.fixed or math.prod(lengths) > MOST_EVALUATED:
        return None
    values = evaluate(node, dict(zip(own, np.ix_(*(np.arange(float(n)) for n in lengths)), strict=True)))
    return None if values is None else np.broadcast_to(values, lengths)


def evaluate(root: Node, given: Mapping[Node, Any]) -> Any:
    """A fixed node's values, from those of its indices and parameters, which are broadcast. None if it needs a loop."""
    known = dict(given)
    for node in walk([root], lambda node: () if node in given or node.value is not None else operands(node)):
        if node in known:
            continue
        if node.value is not None:
            known[node] = node.value
            continue
        args = [known[arg] for arg in operands(node)]
        if node.op in ELEMENTWISE:
            known[node] = fold_arrays(node.op, args)
        elif node.op == "column":
            known[node] = np.append(node.data, np.nan)[_position(args[0], len(node.data))]
        elif node.op == "pick":
            k, *items = np.broadcast_arrays(_position(args[0], len(args) - 1), *args[1:], np.nan)
            known[node] = np.take_along_axis(np.array(items), k[None], axis=0)[0]
        elif node.op == "bucket":
            known[node] = sum(fold_arrays("le", [edge, args[0]]) for edge in args[1:])
        elif node.op == "linear":
            known[node] = sum(weight * arg for weight, arg in zip(node.data, args, strict=True))
        else:
            return None
    return known[root]


def _position(k: Any, count: int) -> Any:
    """As integers, with `count` in place of any that is not a whole number below it."""
    return np.where((k >= 0) & (k < count) & (k == np.floor(k)), k, count).astype(int)
