"""Lowers calls of built-in functions and distributions, vectors, and chains of comparisons."""

from collections.abc import Sequence
from typing import Any

from quincunx.graph.arrays import NamedArray, axes_of, lift
from quincunx.graph.long_vectors import LongVector, element_at
from quincunx.graph.loops import Axis
from quincunx.graph.nodes import Node, Value, bodies, constant
from quincunx.graph.vectors import combine, vector
from quincunx.language.arrays.cells import are_plain_scalars, in_each_cell, refuse_bare_vectors
from quincunx.language.arrays.reductions import along_axes, default_axis, subtotals
from quincunx.language.arrays.text import Text
from quincunx.language.builtins.drawing import draw
from quincunx.language.builtins.functions import FUNCTIONS
from quincunx.language.scopes import Lowerer, Scope, Step
from quincunx.language.syntax import Syntax
from quincunx.schemas.errors import InvalidValue, suggestion

_TABLES = ("empirical", "categorical", "cumulative")
"""These only read their vectors, and make one node of them."""
_ON_TEXT = ("index", "first", "last")
"""These only pick an element, so text may be their first argument."""
_MOST_LABELS_COMPARED = 1000


def split_arguments(tree: Syntax) -> tuple[list[Syntax], dict[str, Syntax]]:
    """A call's unnamed arguments, and its named ones in order of name, which fixes the order of their draws."""
    unnamed = [child for child in tree.children if child.kind != "keyword"]
    named: dict[str, Syntax] = {}
    if len(unnamed) == len(tree.children):
        return unnamed, named
    for child in sorted((child for child in tree.children if child.kind == "keyword"), key=lambda child: child.value):
        if child.value == "|":
            raise InvalidValue("A bar marks a query's condition, as in P(a | b). Elsewhere, write 'or'.")
        if child.value in named:
            raise InvalidValue(f"'{child.value}' is given twice.")
        named[child.value] = child.children[0]
    if named and any(child.kind != "keyword" for child in tree.children[len(unnamed) :]):
        raise InvalidValue("Unnamed arguments must come before named ones.")
    return unnamed, named


def lowered_arguments(lowering: Lowerer, scope: Scope, trees: Sequence[Syntax]) -> Step:
    """The list of the trees' values, or None if any has a fault."""
    values = []
    for tree in trees:
        values.append(constant(tree.value) if tree.kind == "number" else (yield lowering.value_or_text(tree, scope)))
    return None if any(value is None for value in values) else values


def numbers_only(values: Sequence[Any]) -> list[Value]:
    for value in values:
        if isinstance(value, Text):
            raise InvalidValue(value.misuse)
    return list(values)


def vector_of(lowering: Lowerer, scope: Scope, items: Sequence[Any]) -> Value | Text:
    lowering.grow(sum(1 for item in items for _ in bodies(item.codes if isinstance(item, Text) else item)), scope)
    if items and all(isinstance(item, Text) for item in items):
        codes = vector_of(lowering, scope, [item.codes for item in items])
        return Text(codes, frozenset().union(*(item.choices for item in items)))  # type: ignore[arg-type]
    constants = all(item.__class__ is Node and item.value is not None for item in numbers_only(items))
    if constants and (index := lowering.loop_index(len(items), scope)):
        return LongVector(index, element_at(items, index))
    return lift(lambda _, *cells: vector(cells), items)


def comparisons(lowering: Lowerer, scope: Scope, operators: Sequence[str], values: Sequence[Any]) -> Value:
    parts = [function_call(lowering, scope, op, values[k : k + 2], {}) for k, op in enumerate(operators)]
    return lift(lambda _, *cells: combine("and", cells), numbers_only(parts))


def call(lowering: Lowerer, scope: Scope, tree: Syntax) -> Step:
    name, (unnamed, named) = tree.value, split_arguments(tree)
    over = named.pop("over", None)
    trees, axes = [*unnamed, *named.values()], lowering.axes.listed_in(over) if over else []
    values = yield from (
        _components(lowering, scope, trees, axes) if name == "mixture" else lowered_arguments(lowering, scope, trees)
    )
    if values is None:
        return None
    args, keywords = values[: len(unnamed)], dict(zip(named, values[len(unnamed) :], strict=True))
    if name in FUNCTIONS and "by" in keywords:
        if over:
            raise InvalidValue("by already says along which axis it runs. Leave over out.")
        by, group = keywords.pop("by"), named["by"].inner
        title = {"member": group.value, "name": group.value}.get(group.kind, "group")
        return subtotals(lowering, scope, name, numbers_only(FUNCTIONS[name].bind(name, args, keywords)), by, title)
    if name in FUNCTIONS:
        return function_call(lowering, scope, name, args, keywords, axes)
    size = sum(1 for _ in bodies(numbers_only(values)))
    lowering.grow(size if size < 100 or name not in _TABLES else size / 10, scope)
    return draw(lowering, scope, tree, args, keywords, axes)


def _components(lowering: Lowerer, scope: Scope, trees: Sequence[Syntax], over: Sequence[Axis]) -> Step:
    """A mixture's arguments. The distributions written among them are drawn afresh for each of its elements.

    Its axes show only once its arguments are lowered, so they are lowered again if that brings up more.
    """
    axes = tuple(dict.fromkeys([*scope.axes, *over]))
    definition = scope.definition
    records: list[list[Any]] = [definition.uniforms, definition.streams, definition.calls, definition.inner_calls]
    lengths = [len(record) for record in records]
    values = yield from lowered_arguments(lowering, scope._replace(axes=axes), trees)
    if values is None or not (more := [axis for axis in axes_of(*numbers_only(values)) if axis not in axes]):
        return values
    for record, length in zip(records, lengths, strict=True):
        del record[length:]
    return (yield from lowered_arguments(lowering, scope._replace(axes=(*axes, *more)), trees))


def function_call(
    lowering: Lowerer, scope: Scope, name: str, args: Sequence[Any], keywords: dict[str, Any], axes: Sequence = ()
) -> Value | Text:
    function = FUNCTIONS[name]
    args = function.bind(name, list(args), keywords)
    if not axes and are_plain_scalars(args, scope):  # Most calls are, and need none of the checks below.
        lowering.grow(len(args), scope)
        return function.build(*args)
    if isinstance(text := args[0] if args else None, Text) and name in _ON_TEXT:
        picked = function_call(lowering, scope, name, [text.codes, *args[1:]], {}, axes)
        return Text(picked, text.choices, text.misuse)  # type: ignore[arg-type]
    if name in ("eq", "ne") and all(isinstance(arg, Text) for arg in args):
        _refuse_misspelling(*args)
        args = [arg.codes for arg in args]
    args = numbers_only(args)
    if name == "index" and isinstance(array := args[0], NamedArray) and isinstance(array.cell, Node):
        axis = array.axes[0]
        label = f'"{axis.label(0)}"' if isinstance(axis.labels[0], str) else axis.label(0)
        raise InvalidValue(f"An array is picked by label, as in [{axis.name}={label}], or by first and last.")
    picks_one = name == "index" and isinstance(args[1], Node) and args[1].value is not None
    lowering.grow(
        1 if picks_one else sum(1 if arg.__class__ is Node else sum(1 for _ in bodies(arg)) for arg in args), scope
    )
    if axes := axes or default_axis(name, args):
        return along_axes(lowering, scope, name, args, axes)
    if function.on_scalars or (function.variadic and len(args) > 1):
        refuse_bare_vectors(args)
    return in_each_cell(
        lowering, scope, function.apply, args, rehearsal=function.apply if function.on_scalars else None
    )


def _refuse_misspelling(a: Text, b: Text) -> None:
    """Text that is nearly a label, but equal to none, would make a comparison false throughout without a word."""
    for written, other in ((a, b), (b, a)):
        if len(written.choices) == 1 < len(other.choices) <= _MOST_LABELS_COMPARED and written.choices - other.choices:
            (text,) = written.choices
            near = suggestion(text, other.choices)
            if near and not any(character.isdigit() for character in text):
                raise InvalidValue(f"The text '{text[:100]}' occurs nowhere in what it is compared with.{near}")
