"""Values with rows and columns: ranges of cells, arrays, and a range that depends on the trial."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from quincunx.files.workbooks.source.book import Workbook
from quincunx.files.workbooks.source.cells import Area, Cell, Error, Untranslatable
from quincunx.files.workbooks.symbolic.terms import Term
from quincunx.files.workbooks.symbolic.values import NA, VALUE, Raised, Scalar, select

Shape: TypeAlias = tuple[int, int]
MAX_ARRAY_SIZE = 2**20


class CellReader(Protocol):
    """Gives the values of cells, translating their formulas when they are first needed."""

    book: Workbook

    def read(self, cell: Cell) -> Scalar: ...

    def read_area(self, area: Area) -> Sequence[Scalar]: ...


class Grid(ABC):
    """Values in rows and columns: a `Range` of a sheet, or an `Array`."""

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    def used_shape(self) -> Shape:
        """Beyond these rows and columns, there are only blanks."""
        return self.shape

    @abstractmethod
    def at(self, row: int, column: int) -> Scalar:
        """One element. Both count from 0."""

    @abstractmethod
    def part(self, row: int, column: int, shape: Shape) -> "Grid": ...

    @abstractmethod
    def elements(self, shape: Shape | None = None) -> Sequence[Scalar]:
        """The top left part of this shape, or else `used_shape`, row by row."""


@dataclass(frozen=True)
class Range(Grid):
    """Cells of a sheet. Only those that are asked for are read."""

    area: Area
    reader: CellReader

    @property
    def shape(self) -> Shape:
        return self.area.shape

    @property
    def used_shape(self) -> Shape:
        return self.reader.book.used(self.area).shape

    def at(self, row: int, column: int) -> Scalar:
        return self.reader.read((self.area.sheet, self.area.top + row, self.area.left + column))

    def part(self, row: int, column: int, shape: Shape) -> "Range":
        top, left = self.area.top + row, self.area.left + column
        return Range(Area(self.area.sheet, top, left, top + shape[0] - 1, left + shape[1] - 1), self.reader)

    def elements(self, shape: Shape | None = None) -> Sequence[Scalar]:
        return self.reader.read_area(self.part(0, 0, shape or self.used_shape).area)


@dataclass(frozen=True)
class Array(Grid):
    """Values that a formula wrote out or computed."""

    rows: Sequence[Sequence[Scalar]]

    @classmethod
    def of(cls, shape: Shape, element: Callable[[int, int], Scalar]) -> "Array":
        if math.prod(shape) > MAX_ARRAY_SIZE:
            raise Untranslatable(f"It makes an array of {math.prod(shape):,} values; the limit is {MAX_ARRAY_SIZE:,}.")
        return cls([[element(row, column) for column in range(shape[1])] for row in range(shape[0])])

    @property
    def shape(self) -> Shape:
        return len(self.rows), len(self.rows[0])

    def at(self, row: int, column: int) -> Scalar:
        return self.rows[row][column] if row < len(self.rows) and column < len(self.rows[0]) else None

    def part(self, row: int, column: int, shape: Shape) -> "Array":
        return Array([line[column : column + shape[1]] for line in self.rows[row : row + shape[0]]])

    def elements(self, shape: Shape | None = None) -> Sequence[Scalar]:
        rows, columns = shape or self.shape
        return [self.at(row, column) for row in range(rows) for column in range(columns)]


@dataclass(frozen=True)
class Union:
    """Several ranges, as in `(A1:A3,C1:C3)` or `Jan:Dec!B2`."""

    ranges: tuple[Grid, ...]


@dataclass(frozen=True)
class Alternatives:
    """One of several ranges, as INDEX or OFFSET gives when its position is not a written number."""

    index: Term
    """Which one, from 0."""
    options: Sequence["Value"]

    def map(self, function: Callable[["Value"], "Value"]) -> "Value":
        return one_of(self.index, [function(option) for option in self.options])


Value: TypeAlias = Scalar | Grid | Union | Alternatives


def one_of(index: Term, options: Sequence[Value]) -> Value:
    """Option `index`, from 0. Ranges stay ranges, so that the function that takes them can look at their cells."""
    if index.op == "number" and index.value in range(len(options)):
        return options[int(index.value or 0)]
    if any(isinstance(option, Grid | Union | Alternatives) for option in options):
        return Alternatives(index, options)
    return select(index, options)  # type: ignore[arg-type]


def ranges_in(value: Grid | Union) -> Sequence[Grid]:
    return value.ranges if isinstance(value, Union) else (value,)


def elements_of(args: Iterable[Value], direct: Callable[[Scalar], Scalar]) -> Iterator[Scalar]:
    """The values in a list of arguments. Those that are not in a range or an array go through `direct`."""
    for arg in args:
        if isinstance(arg, Grid | Union):
            for grid in ranges_in(arg):
                yield from grid.elements()
        else:
            yield direct(arg)  # type: ignore[arg-type]


def as_grid(value: Value) -> Grid:
    """An argument that should be one range or array. A lone value is an array of one."""
    if isinstance(value, Error | Union | Alternatives):
        raise Raised(value if isinstance(value, Error) else VALUE)
    return value if isinstance(value, Grid) else Array([[value]])


def stretched(value: Scalar | Grid, row: int, column: int) -> Scalar:
    """An element of an array formula's operand. One row or column repeats; past the end of more is #N/A."""
    if not isinstance(value, Grid):
        return value
    rows, columns = value.shape
    row, column = row if rows > 1 else 0, column if columns > 1 else 0
    return value.at(row, column) if row < rows and column < columns else NA


def common_shape(grids: Sequence[Grid]) -> Shape:
    """The part of some aligned grids that holds all their contents."""
    shapes = [grid.used_shape for grid in grids]
    return max(rows for rows, _ in shapes), max(columns for _, columns in shapes)
