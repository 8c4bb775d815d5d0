"""Cells, rectangles of cells, their addresses, and the constants that a cell can hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeAlias

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
ERROR_CODES = frozenset({"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#SPILL!", "#CALC!"})

Cell: TypeAlias = tuple[str, int, int]
"""A sheet's name, a row and a column. Rows and columns count from 1."""


@dataclass(frozen=True)
class Error:
    """A spreadsheet's error value, such as #DIV/0!."""

    code: str
    cause: str = field(default="", compare=False)
    """Why it arose, as a sentence, if there is more to say than the code."""
    origin: Cell | None = field(default=None, compare=False)
    """The cell in which it first appeared."""


Constant: TypeAlias = float | bool | str | Error | None
"""What a cell holds, or what a formula's cell last showed. None is a blank."""


class Area(NamedTuple):
    """A rectangle of cells on one sheet, with both ends included."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top + 1, self.right - self.left + 1

    @property
    def first(self) -> Cell:
        return self.sheet, self.top, self.left

    def cells(self) -> Iterator[Cell]:
        """Row by row."""
        sheet, columns = self.sheet, range(self.left, self.right + 1)
        return ((sheet, row, column) for row in range(self.top, self.bottom + 1) for column in columns)

    def holds(self, cell: Cell) -> bool:
        return cell[0] == self.sheet and self.top <= cell[1] <= self.bottom and self.left <= cell[2] <= self.right


class Untranslatable(Exception):
    """A formula cannot be translated. The message is the cause, as a sentence; the caller adds the cell."""


@cache
def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


@cache
def column_letters(number: int) -> str:
    rest, last = divmod(number - 1, 26)
    return (column_letters(rest) if rest else "") + chr(65 + last)


def address(cell: Cell) -> str:
    """As in `Sheet name!B7`, with no quotes round the name."""
    return f"{cell[0]}!{column_letters(cell[2])}{cell[1]}"


_POSITION = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,7})")


def position(text: str) -> tuple[int, int]:
    """The row and column of `B7`."""
    if not (found := _POSITION.fullmatch(text)):
        raise ValueError(f"{text[:30]!r} is not a cell's address")
    return int(found[2]), column_number(found[1])


def area(sheet: str, text: str) -> Area:
    """The area of `B7` or `B7:C9`."""
    first, _, last = text.partition(":")
    return Area(sheet, *position(first), *position(last or first))
