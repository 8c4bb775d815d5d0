"""Applies a function or a distribution to each cell of some arrays, and says in which cell a fault lies.

A function refuses bad constants at once. In a loop it sees no constants, only nodes that depend on the index, so it
guards its result instead. Those guards are evaluated here for every step, and the function is then shown the constants
of the first step that fails, so that the message is the same as for a short array.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.graph.arrays import NamedArray, Position, axes_of, lift
from quincunx.graph.long_vectors import LongVector, map_nodes
from quincunx.graph.loops import LONGEST_WRITTEN_OUT, Axis, NeedsValues, evaluate, evaluate_everywhere, indices
from quincunx.graph.nodes import Node, Value, bodies, constant, guards
from quincunx.language.layout import LowerAgain
from quincunx.language.scopes import Lowerer, Scope
from quincunx.schemas.errors import InvalidValue


def make_room(lowering: Lowerer, scope: Scope, axes: Sequence[Axis]) -> None:
    """Checks an array with these axes against the limits, before it is made."""
    elements = math.prod(axis.length for axis in axes)
    what = f"elements, in an array of {scope.definition.label} over {' and '.join(axis.name for axis in axes)},"
    lowering.limits.require("max_elements", elements, scope.where, what)
    cells = math.prod(axis.cells for axis in axes)
    free = [axis for axis in axes if not axis.looped and axis.key not in lowering.layout.written_out]
    if cells > LONGEST_WRITTEN_OUT and free:  # An array with several axes keeps its longest as a loop.
        lowering.layout.looped.add(max(free, key=lambda axis: axis.length).key)
        raise LowerAgain
    lowering.grow(cells, scope)


def are_plain_scalars(values: Sequence[Any], scope: Scope) -> bool:
    """Whether the values are single nodes, with no loop or array around them."""
    return not scope.indices and {type(scope.taken), *map(type, values)} == {Node}


def in_each_cell(
    lowering: Lowerer,
    scope: Scope,
    function: Callable[..., Value],
    values: Sequence[Value],
    axes: Sequence[Axis] | None = None,
    rehearsal: Callable[..., Value] | None = None,
) -> Value:
    """`function` takes the values in one cell. `rehearsal` does the same, but has no side effect and is elementwise."""
    if not axes and are_plain_scalars(values, scope):
        return function(*values)
    axes = axes_of(*values) if axes is None else axes
    if axes:
        make_room(lowering, scope, axes)
    taken = scope.taken if set(axes_of(scope.taken)) <= set(axes) else constant(1)

    def cell(position: Position, active: Node, *cells: Value) -> Value:
        steps: dict[Node, int] = {}
        try:
            try:
                result = function(*cells)
            except InvalidValue:
                if not (rehearsal and (unknown := [n for n in bodies(cells) if n.fixed and n.value is None])):
                    raise
                rehearsal(*(_at_steps(each, steps) for each in cells))
                raise NeedsValues(*unknown) from None
            if failing := _first_failure(result, cells, active):
                if not rehearsal and any(isinstance(each, LongVector) and each.counter in failing for each in cells):
                    raise NeedsValues(*failing)
                steps = failing
                (rehearsal or function)(*(_at_steps(each, steps) for each in cells))
            return result
        except InvalidValue as error:
            if axes and active.value == 0:
                return constant(math.nan)
            raise InvalidValue(f"{_place(position, steps)}{error}") from None

    return lift(cell, [taken, *values], axes)


def _place(position: Position, steps: Mapping[Node, int]) -> str:
    known = {axis: steps.get(axis.index) if axis.looped else place for axis, place in position.items()}
    labels = [f"{axis.name} = {axis.label(place)}" for axis, place in known.items() if place is not None]
    return f"at {', '.join(labels)}: " if labels else ""


def _first_failure(result: Value, arguments: Sequence[Value], active: Node) -> dict[Node, int]:
    """The first steps at which a guard that this call has made is known to fail."""
    if not any(node.free for node in bodies(result)):
        return {}
    for condition in guards(bodies(result), set(bodies(arguments))):
        fails = condition.apply("eq", 0).apply("and", active)
        if fails.free and (values := evaluate_everywhere(fails)) is not None and (values == 1).any():
            return dict(zip(indices(fails), np.argwhere(values == 1)[0].tolist(), strict=True))
    return {}


def _at_steps(value: Value, steps: Mapping[Node, int]) -> Value:
    """The value with constants for its fixed nodes, at some steps of its loops. Other loops are at their first step."""
    if isinstance(value, LongVector):
        return _at_steps(value.body, steps) if value.counter in steps or not steps else value

    def known(node: Node) -> Node:
        given: dict[Node, Any] = {index: np.float64(steps.get(index, 0)) for index in indices(node)}
        found = evaluate(node, given) if node.fixed else None
        return node if found is None else constant(found)

    return map_nodes(known, value)


def refuse_bare_vectors(values: Sequence[Value]) -> None:
    """A plain vector has no axis to line up with an array's, and pairing it with every element is seldom meant."""
    arrays = [value for value in values if isinstance(value, NamedArray)]
    plain = [value for value in values if not isinstance(value, Node | NamedArray)]
    if plain and arrays and all(isinstance(array.cell, Node) for array in arrays):
        axis = next((axis for axis in axes_of(*arrays) if axis.length == len(plain[0])), arrays[0].axes[0])
        raise InvalidValue(
            f"The axes do not match: one side runs over '{axis.name}', and the other is a plain vector of "
            f'{len(plain[0])}. Give the vector an axis, as in {{"expr": "[...]", "over": "{axis.name}"}}.'
        )
