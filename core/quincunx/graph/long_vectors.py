"""Vectors that are too long to write out, and are kept as one body that depends on a loop's index."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from quincunx.graph.loops import KEEP, NeedsValues, along, column, reduction
from quincunx.graph.nodes import Array, Node, Value, apply, bodies, constant, shape, walk
from quincunx.graph.operations import ELEMENTWISE
from quincunx.numerics.arrays import Floats


class LongVector(Array):
    """The values that `body` takes at the steps of an index. It can also be read like a tuple."""

    def __init__(self, index: Node, body: Value, origin: "LongVector | None" = None) -> None:
        self.counter, self.body = index, body
        """The `index` node of its loop, and its element at that index."""
        self._origin = origin
        """The same vector on another index, from which this one reads its elements."""
        self._elements: dict[int, Value] = {}
        self._formulas: dict[Node, list[Node] | None] = {}

    @property
    def parts(self) -> Value:
        return self.body

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *shape(self.body))

    def __len__(self) -> int:
        return self.counter.data.length

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            return tuple(self[each] for each in range(len(self))[k])
        k = range(len(self))[k]
        if k not in self._elements:
            self._elements[k] = self.at(constant(k))
        return self._elements[k]

    def mapped(self, function: Callable[[Node], Node]) -> "LongVector":
        return LongVector(self.counter, map_nodes(function, self.body))

    @cached_property
    def numbers(self) -> Floats | None:
        """Its elements, if they are all constants."""
        return along(self.body, self.counter) if isinstance(self.body, Node) else None

    def at(self, position: Node) -> Value:
        """The element at a position from 0, which may be random or depend on an index."""
        if self._origin:
            return self._origin.at(position)
        if position is self.counter:
            return self.body
        if self.numbers is not None:
            return column(self.numbers, position)
        if any(variable.op in ("term", "unknown") for variable in position.free):
            return map_nodes(lambda node: apply("pick", position, *LongVector(self.counter, node)), self.body)
        if isinstance(self.body, LongVector) and self.body.counter in position.free:
            raise NeedsValues(self.counter)
        return map_nodes(lambda node: self._substituted(node, position) or self.kept(node, position), self.body)

    def _substituted(self, node: Node, position: Node) -> Node | None:
        """One of the body's nodes at a constant position, if it is a plain formula of the index and needs no loop."""
        if position.value is None or position.value not in range(len(self)):
            return None
        if node not in self._formulas:
            order = walk([node], lambda each: each.args if self._moves(each) and not self._picks(each) else ())
            moving = [each for each in order if self._moves(each) and each is not self.counter]
            plain = all(each.op in ELEMENTWISE or each.op == "column" or self._picks(each) for each in moving)
            self._formulas[node] = moving if plain else None
        if (formula := self._formulas[node]) is None:
            return None
        images = {self.counter: position}
        for each in formula:
            if self._picks(each):
                images[each] = each.args[1 + int(position.value)]
            else:
                images[each] = apply(each.op, *(images.get(arg, arg) for arg in each.args), data=each.data)
                images[each].owner = images[each].owner or each.owner
        return images.get(node, node)

    def _moves(self, node: Node) -> bool:
        return self.counter in node.free

    def _picks(self, node: Node) -> bool:
        """Whether it is the element of a written-out vector at this loop's index."""
        whole = node.op == "pick" and node.args[0] is self.counter and len(node.args) == len(self) + 1
        return whole and not self._moves(node.args[1]) and not self._moves(node.args[-1])

    def kept(self, node: Node, position: Node) -> Node:
        """One of the body's nodes at a position, read from a buffer that the loop fills."""
        (element,) = reduction(KEEP, node, self.counter, self.counter, len(self), [position])
        if position.fixed:  # A random position's draws belong to the variable that picks, and so must the element.
            element.owner = element.owner or node.owner
        return element

    def on(self, index: Node) -> "LongVector":
        """The same vector, as a body that depends on another index of the same length."""
        return self if index is self.counter else LongVector(index, self.at(index), self._origin or self)


def element_at(vector: Sequence[Value], position: Node) -> Value:
    """The element of any vector at a position from 0. It is undefined where the vector has no such position."""
    if isinstance(vector, LongVector):
        return vector.at(position)
    if position.value is not None and position.value in range(len(vector)):
        return vector[int(position.value)]
    if isinstance(first := vector[0], LongVector):
        rows: Any = vector
        return LongVector(first.counter, element_at([element_at(row, first.counter) for row in rows], position))
    if not isinstance(first, Node):
        return tuple(element_at(items, position) for items in zip(*vector, strict=True))
    if position.fixed and None not in (values := [node.value for node in bodies(vector)]):
        return column(np.array(values), position)
    return apply("pick", position, *bodies(vector))


def as_tuples(value: Value) -> Value:
    """A plain vector, written out."""
    return value if isinstance(value, Node) else tuple(map(as_tuples, value))


def map_nodes(function: Callable[[Node], Node], value: Value) -> Value:
    """A value of the same shape, with the function applied to each node that it is made of."""
    if isinstance(value, Node):
        return function(value)
    return value.mapped(function) if isinstance(value, Array) else tuple(map_nodes(function, item) for item in value)
