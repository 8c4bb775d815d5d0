"""Evaluates the syntax tree of one formula, in one cell."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from quincunx.files.workbooks.functions.table import FUNCTIONS, Function
from quincunx.files.workbooks.source.book import Formula
from quincunx.files.workbooks.source.cells import LAST_COLUMN, LAST_ROW, Area, Cell, Error, Untranslatable
from quincunx.files.workbooks.source.formulas import ArrayConstant, Call, Chain, Literal, Name, Reference, Tree
from quincunx.files.workbooks.symbolic.grids import (
    Alternatives,
    Array,
    CellReader,
    Grid,
    Range,
    Union,
    Value,
    stretched,
)
from quincunx.files.workbooks.symbolic.terms import Term, arithmetic
from quincunx.files.workbooks.symbolic.values import (
    VALUE,
    Mixed,
    Raised,
    Scalar,
    as_number,
    as_text,
    as_truth,
    by_case,
    scalar_of,
    select,
    settled,
)

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_CONVERSIONS: dict[str, Callable[[Scalar], Any]] = {"n": as_number, "b": as_truth, "t": as_text}
_MAX_NAME_DEPTH = 8
ADD_IN = re.compile(r"(RISK|PSI|VOSE|CB\.)[A-Z]")
"""How the functions of simulation add-ins start."""
_ADD_IN_NAMES = {"RISK": "@RISK", "PSI": "Analytic Solver", "VOSE": "ModelRisk", "CB.": "Crystal Ball"}


class Translation(CellReader, Protocol):
    """What a formula needs of the translation that it is part of."""

    def simulation(self, count: int) -> Term: ...

    def output_named(self, name: str) -> Scalar: ...

    def should_settle(self, cost: int) -> bool: ...

    def running_sum(self, area: Area, add: Callable[[Area], Term]) -> Term: ...

    def formula(self, cell: Cell) -> Formula | None: ...


def unknown_function(call: Call, has_macros: bool) -> str | None:
    """Why a function cannot be translated, or None if it can."""
    if call.name in FUNCTIONS:
        return None
    instead = "Give the cell a value or another formula with input=."
    if found := ADD_IN.match(call.name):
        return f"{call.written} is a function of {_ADD_IN_NAMES[found[1]]} that is not supported. {instead}"
    if call.name in ("TODAY", "NOW"):
        return f"{call.name} would give another result each day. {instead}"
    macros = "It may be a macro's function, and macros never run" if has_macros else "Macros and add-ins never run"
    return f"The function {call.written} is unknown or not supported. {macros}. {instead}"


def _or_error(value: Value) -> Value:
    """Written numbers that come to an error, as in 1/0, are that error."""
    return Error(value.data) if isinstance(value, Term) and value.op == "number" and value.data else value


def _with(args: list[Any], k: int, arg: Any) -> list[Any]:
    return [*args[:k], arg, *args[k + 1 :]]


@dataclass(slots=True)
class Site:
    """Evaluates the parts of a formula as they would be in one cell, from which relative references count."""

    translation: Translation
    cell: Cell
    arrays: bool = False
    """Whether a range stands for all its cells, as in an array formula, and not for the one in this row or column."""
    bound: Mapping[str, Value] = field(default_factory=dict)
    """The names that LET has bound."""
    name_depth: int = 0

    def value(self, tree: Tree) -> Value:
        """A reference gives a range, even for one cell."""
        if isinstance(tree, Chain):
            return self._chain(tree)
        if isinstance(tree, Reference):
            ranges = [Range(area, self.translation) for area in self.translation.book.areas(tree, self.cell)]
            return ranges[0] if len(ranges) == 1 else Union(tuple(ranges))
        if isinstance(tree, Literal):
            return scalar_of(tree.value)
        if isinstance(tree, Call):
            if cause := unknown_function(tree, self.translation.book.has_macros):
                raise Untranslatable(cause)
            return self.call(FUNCTIONS[tree.name], tree.args)
        if isinstance(tree, Name):
            return self._name(tree)
        if isinstance(tree, ArrayConstant):
            return Array([[self.scalar(item) for item in row] for row in tree.rows])
        raise Untranslatable(tree.cause)

    def operand(self, tree: Tree) -> Scalar | Grid:
        """The value of an argument that stands for one value, or for an array of them."""
        if isinstance(tree, Chain):
            return self.narrowed(self._chain(tree))
        if isinstance(tree, Reference):
            if cell := self.translation.book.only_cell(tree, self.cell):
                return self.translation.read(cell)
        elif isinstance(tree, Literal):
            return scalar_of(tree.value)
        elif isinstance(tree, Name) and not self.bound:
            definition = self.translation.book.definition(tree, self.cell[0])
            if definition and isinstance(definition.tree, Reference):
                return self.operand(definition.tree)
        return self.narrowed(self.value(tree))

    def scalar(self, tree: Tree) -> Scalar:
        return self.single(self.operand(tree))

    def single(self, value: Value) -> Scalar:
        """One value. Of an array, it is the first."""
        value = self.narrowed(value)
        return value.at(0, 0) if isinstance(value, Grid) else value

    def narrowed(self, value: Value) -> Scalar | Grid:
        """Outside an array formula, a range stands for its cell in this row or column: implicit intersection."""
        if isinstance(value, Term):
            return value
        if isinstance(value, Grid):
            rows, columns = value.shape
            if rows == columns == 1:
                return value.at(0, 0)
            if self.arrays or not isinstance(value, Range):
                return self.clipped(value)
            row = 0 if rows == 1 else self.cell[1] - value.area.top
            column = 0 if columns == 1 else self.cell[2] - value.area.left
            if 0 <= row < rows and 0 <= column < columns:
                return value.at(row, column)
            return Error(VALUE.code, "It uses a range as one value, but the range has no cell in this row or column.")
        if isinstance(value, Alternatives):
            options = [self.narrowed(option) for option in value.options]
            return self.each(lambda *elements: select(value.index, elements), options)
        return VALUE if isinstance(value, Union) else value

    def clipped(self, grid: Grid) -> Grid:
        """Whole columns and rows, cut down to one past the last that any sheet uses."""
        rows, columns = grid.shape
        if rows < LAST_ROW // 2 and columns < LAST_COLUMN // 2:
            return grid
        sheets = self.translation.book.sheets.values()
        if rows >= LAST_ROW // 2:
            rows = min(rows, max(sheet.rows for sheet in sheets) + 1)
        if columns >= LAST_COLUMN // 2:
            columns = min(columns, max(sheet.columns for sheet in sheets) + 1)
        return grid.part(0, 0, (rows, columns))

    def each(self, function: Callable[..., Any], operands: Sequence[Scalar | Grid]) -> Any:
        """Apply a function of single values to operands, element by element if any is an array."""
        shapes = [operand.shape for operand in operands if isinstance(operand, Grid)]
        if not shapes:
            return function(*operands)
        shape = max(rows for rows, _ in shapes), max(columns for _, columns in shapes)
        return Array.of(shape, lambda i, j: self.single(function(*(stretched(each, i, j) for each in operands))))

    def decider(self, cost: int) -> Callable[[Scalar], Scalar]:
        """What to do with the values on which a choice among `cost` cells depends.

        Usually nothing, so that the choice follows the inputs in every scenario. But where the model would grow too
        large, or a branch cannot be translated, values that are the same in every trial are settled now.
        """
        return settled if self.translation.should_settle(cost) else lambda value: value

    def call(self, function: Function, trees: Sequence[Tree]) -> Value:
        if (kinds := function.kinds_of(len(trees))) is None:
            raise Untranslatable(f"{function.name} does not take {len(trees)} argument{'s' * (len(trees) != 1)}.")
        args: list[Any] = []
        for k, (kind, tree) in enumerate(zip(kinds, trees, strict=True)):
            if k in function.optional and tree == Literal(None):
                kinds = f"{kinds[:k]}l{kinds[k + 1 :]}"
                args.append(None)
            elif kind in "ra":
                args.append((replace(self, arrays=True) if kind == "a" else self).value(tree))
            else:
                args.append(tree if kind == "l" else self.operand(tree))
        return self.invoke(function, kinds, args)

    def invoke(self, function: Function, kinds: str, args: list[Any]) -> Value:
        """Call a function on arguments that have been evaluated."""
        k = next((k for k, arg in enumerate(args) if isinstance(arg, Alternatives)), None)
        if k is not None:
            return args[k].map(lambda option: self.invoke(function, kinds, _with(args, k, option)))
        if arrays := [k for k, arg in enumerate(args) if kinds[k] not in "ral" and isinstance(arg, Grid)]:

            def on_elements(*elements: Scalar) -> Value:
                chosen = dict(zip(arrays, elements, strict=True))
                return self._converted(function, kinds, [chosen.get(k, arg) for k, arg in enumerate(args)])

            return self.each(on_elements, [args[k] for k in arrays])
        return self._converted(function, kinds, args)

    def _converted(self, function: Function, kinds: str, args: list[Any]) -> Value:
        def in_case(k: int, case: Scalar) -> Scalar:
            return self.single(self._converted(function, kinds, _with(args, k, case)))

        for k, arg in enumerate(args):
            if isinstance(arg, Mixed) and kinds[k] in "tve":
                return by_case(partial(in_case, k), arg)
        try:
            ready = []
            for kind, arg in zip(kinds, args, strict=True):
                if kind == "v" and isinstance(arg, Error):
                    return arg
                ready.append(_CONVERSIONS[kind](arg) if kind in _CONVERSIONS else arg)
            return _or_error(function.build(self, *ready) if function.takes_site else function.build(*ready))
        except Raised as raised:
            return raised.error

    def _chain(self, chain: Chain) -> Value:
        left: Any = None
        for k, (symbol, tree) in enumerate(chain.steps):
            operator = FUNCTIONS.get(symbol) or FUNCTIONS["INTERSECTION"]  # That one is written as white space.
            if operator.kinds == "rr":
                left = self.invoke(operator, "rr", [left if k else self.value(chain.first), self.value(tree)])
                continue
            if not isinstance(left, Term):
                left = self.narrowed(left) if k else self.operand(chain.first)
            right = self.operand(tree)
            if symbol in ARITHMETIC and isinstance(left, Term) and isinstance(right, Term):
                left = _or_error(arithmetic(ARITHMETIC[symbol], left, right))  # By far the commonest case.
            else:
                left = self.invoke(operator, operator.kinds, [left, right])
        return left

    def _name(self, name: Name) -> Value:
        book = self.translation.book
        if (key := name.text.casefold()) in self.bound:
            return self.bound[key]
        if definition := book.definition(name, self.cell[0]):
            if isinstance(definition.tree, Reference):
                return self.value(definition.tree)
            if self.name_depth == _MAX_NAME_DEPTH:
                raise Untranslatable(
                    f"The name {name.text} is circular, or names nest more than {_MAX_NAME_DEPTH} deep."
                )
            return Site(self.translation, self.cell, True, {}, self.name_depth + 1).value(definition.tree)
        part = book.table_part(name, self.cell)
        if isinstance(part, Area):
            return Range(part, self.translation)
        return part or Error("#NAME?", f"The name {name.text} is not defined. Text goes in double quotes.")
