"""A table that has been found in a file, whose columns can be read as numbers or as text."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from quincunx.files.tables import censoring, numerals, summaries
from quincunx.files.tables.censoring import Observation
from quincunx.files.tables.grid import CellGrid, UncalculatedFormula, as_written, take_head
from quincunx.files.tables.header import find_heading, is_value, name_key, numeric_columns, position_in
from quincunx.files.tables.layout import find_rows
from quincunx.files.tables.missing_codes import likely_code
from quincunx.files.tables.options import Options
from quincunx.schemas.errors import ErrorDetail, InvalidValue, RequestError, suggestion

_MAX_COLUMNS_CHECKED = 50

ColumnKey = str | int
"""A header in any case and spacing, a position from 1 as text ("2"), or an index from 0 as an integer."""


@contextmanager
def refusing(sheet: str | None = None) -> Iterator[None]:
    """Turn what is wrong with a file into the error that users see."""
    try:
        yield
    except InvalidValue as error:
        detail = f"Sheet {sheet!r}: {error}" if sheet else str(error)
        raise RequestError.of(ErrorDetail("", detail), code="unreadable_file") from None


class DataTable:
    """Named columns of equal length, without the titles, units, totals and notes that stood around them.

    Cells stay text until their column is asked for, so a fault in a column that nobody uses does no harm. The methods
    that read a column raise a `RequestError` that names the line and column of a bad cell.
    """

    def __init__(self, grid: CellGrid, column: str | None, options: Options) -> None:
        """`column` is one that the table is known to have, which helps to find the header."""
        self.sheet = grid.sheet
        self._options, self._delimiter = options, grid.delimiter
        head = take_head(grid.rows)
        if not head:
            raise InvalidValue("The file is empty." if options.lines.is_everything else "The chosen `lines` are empty.")
        heading = find_heading(grid, head, column)
        header, self._rows = find_rows(grid, heading, options.lines)
        self.has_header = bool(heading.names)
        self._header = [as_written(cell) for cell in header]
        self.names = [name or str(position) for position, name in enumerate(self._header, 1)]
        """Each column's header as written. One that has none is named by its position, from "1"."""
        self._head = take_head(self._rows)
        self._rows = summaries.without_totals(self._rows, lambda: self._readable_columns(column), options.lines)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def lines(self) -> list[int]:
        """The line of the file, from 1, on which each row starts."""
        return [line for line, _ in self._rows]

    def column(self, index: int) -> list[float | None] | list[str | None]:
        """One column: as numbers if most of its cells are numbers and none is like 007, and otherwise as text."""
        cells = [cell for cell in self._cells(index) if not numerals.is_missing(cell)]
        is_numeric = 2 * sum(map(is_value, cells)) >= len(cells)
        is_numeric &= not any(re.fullmatch(r" *0\d+ *", as_written(cell)) for cell in cells)
        if not is_numeric:
            return self.text(index)
        with refusing(self.sheet):
            values = self._values(index)
            self._check(values, index, index, is_sample=False)
            return values

    def has(self, name: str) -> bool:
        """Whether a column has this header, in any case and spacing."""
        return name_key(name) in map(name_key, self._header)

    def text(self, column: ColumnKey) -> list[str | None]:
        """A column as written, so that "1.10" is not "1.1". A blank cell, or one named in `missing`, is None."""
        with refusing(self.sheet):
            index = self.find(column)
            cells = self._cells(index)
            if formula := next((cell for cell in cells if isinstance(cell, UncalculatedFormula)), None):
                raise numerals.uncalculated_error(self._place(formula, cells, index))
            # macOS stores an accent as a character of its own, and such a label must equal the same one typed.
            return [unicodedata.normalize("NFC", as_written(cell)) or None for cell in cells]

    def observed_column(self, column: ColumnKey | None, censored: str | None) -> int:
        """The index of the column that `observations` reads. By default, the only one of numbers besides the flags."""
        if column is None and censored:
            flag_index = self._flag_column(censored)[0]
            if len(others := [each for each in numeric_columns(self._head) if each != flag_index]) == 1:
                return others[0]
        return self.find(column)

    def observations(self, column: ColumnKey | None = None, censored: str | None = None) -> list[Observation]:
        """A column as numbers, in which one written as `<x` or `>x`, or flagged by `censored`, is a pair of bounds."""
        with refusing(self.sheet):
            flag_index, flag_value = self._flag_column(censored) if censored else (None, None)
            index = self.observed_column(column, censored)
            if index == flag_index:
                raise InvalidValue("`censored` should name a column of flags, and not the column to fit.")
            cells = self._cells(index)
            bounds = {cell: split for cell in set(cells) if (split := numerals.split_bound(cell))[0]}
            values = self._values(index, [bounds[cell][1] if cell in bounds else cell for cell in cells])
            marks = [bounds[cell][0] if cell in bounds else "" for cell in cells]
            if flag_index is not None:
                flags = self._cells(flag_index)
                used = {flag for flag, value in zip(flags, values, strict=True) if value is not None}
                meanings = censoring.read_flags(used, flag_value, lambda cell: self._place(cell, flags, flag_index))
                marks = [mark or meanings.get(flag, "") for mark, flag in zip(marks, flags, strict=True)]
            # A limit may well be repeated, far from the other values, or their maximum.
            self._check([None if mark else value for mark, value in zip(marks, values, strict=True)], index, column)
            return censoring.observations(values, marks)

    def _flag_column(self, censored: str) -> tuple[int, str | None]:
        """The column that `censored` names and, if it is written as `COLUMN=VALUE`, the value that flags a row."""
        name, equals, value = censored.rpartition("=")
        if not equals or name_key(censored) in map(name_key, self._header):
            return self.find(censored), None
        return self.find(name), value

    def _check(self, values: list[float | None], index: int, column: ColumnKey | None, is_sample: bool = True) -> None:
        """Refuse a column in which a code, a header or a summary may have been read as data.

        If it `is_sample`, with rows that should be alike, more kinds of row are suspected of being summaries.
        """
        if "none" not in self._options.missing and (code := likely_code(values)) is not None:
            raise InvalidValue(
                f"{code:.15g} on line {self.lines[values.index(code)]}{self._in_column(index)} looks like a code "
                f"for a missing value. If so, add {code:.15g} to `missing`. If it is data, add the word none."
            )
        if not self.has_header and (column is None or len(self.names) > 1):
            self._refuse_numeric_header(values)
        summaries.refuse_summaries(self._rows, values, self._options.lines, is_sample)

    def values(self, column: ColumnKey) -> list[float | str | None]:
        """A column in which numbers and text may mix, as with expressions. A blank cell is None, and "n/a" is text."""
        texts = self.text(column)
        with refusing(self.sheet):
            index = self.find(column)
            cells = self._cells(index)
            are_numbers = {cell for cell in set(cells) if numerals.parse(cell)}
            numbers = self._values(index, [cell if cell in are_numbers else "" for cell in cells])
        return [text if number is None else number for text, number in zip(texts, numbers, strict=True)]

    def find(self, column: ColumnKey | None) -> int:
        """The index of a column, from 0. Raises `InvalidValue` if there is no such column, or more than one."""
        if isinstance(column, int):
            return column
        if column is not None:
            key = name_key(column)
            matches = [index for index, name in enumerate(self._header) if name and name_key(name) == key]
            exact = [index for index in matches if self._header[index] == column]
            if len(matches) > 1 and len(exact) != 1:
                places = " and ".join(str(index + 1) for index in matches[:10])
                raise InvalidValue(f"Columns {places} are each named {column[:100]!r}. Give `column` as one number.")
            if matches:
                return (exact or matches)[0]
            if (position := position_in(column)) is not None and position < len(self.names):
                return position
        return self._only_column_of_numbers(column)

    def _only_column_of_numbers(self, unknown_name: str | None) -> int:
        numeric = [index for index in numeric_columns(self._head) if index < len(self.names)]
        names = [self.names[index] for index in numeric] or self.names
        listed = ", ".join(repr(name[:40]) for name in names[:30])
        if unknown_name is not None:
            hint = suggestion(unknown_name, [name[:100] for name in self.names[:1000]])
            kind = "columns of numbers" if numeric else "columns"
            raise InvalidValue(f"There is no column {unknown_name[:100]!r}.{hint} The {kind} are {listed}.")
        if len(numeric) > 1:
            hint = " If each line is one number with a decimal comma, set `decimal` to ','." * (names == ["1", "2"])
            raise InvalidValue(f"The file has several columns of numbers: {listed}. Choose one with `column`.{hint}")
        if not numeric and (len(self.names) > 1 or not self._rows):
            raise InvalidValue(f"The file has no column of numbers. Its columns are {listed}.")
        return numeric[0] if numeric else 0

    def _cells(self, index: int) -> list[str]:
        """A column's cells, with a blank in place of each that `missing` names, by its text or by its value."""
        cells = [row[index] if index < len(row) else "" for _, row in self._rows]
        if not (codes := self._options.missing - {"none"}):
            return cells
        numbers = {code.values.get(".") for code in map(numerals.parse, codes) if code} - {None}
        blanks = {cell for cell in set(cells) if as_written(cell).casefold() in codes or _float(cell) in numbers}
        return ["" if cell in blanks else cell for cell in cells]

    def _values(self, index: int, cells: list[str] | None = None) -> list[float | None]:
        cells = cells or self._cells(index)
        return numerals.read_numbers(
            cells, lambda cell: self._place(cell, cells, index), self._options.decimal, lambda: self._likely_mark(cells)
        )

    def _readable_columns(self, column: str | None) -> list[list[float | None]]:
        """The columns in which to check a total: the one asked for if it has numbers, or else all that do."""
        indices = numeric_columns(self._head)
        with suppress(InvalidValue):
            if self.find(column) in indices and (values := self._values(self.find(column))):
                return [values]
        columns = []
        for index in indices[:_MAX_COLUMNS_CHECKED]:
            with suppress(InvalidValue):  # It is reported if the column is asked for.
                columns.append(self._values(index))
        return columns

    def _likely_mark(self, cells: list[str]) -> str | None:
        """How to read 1.234 and 1,234 when nothing else in their column tells. None refuses them."""
        beside = numerals.decimal_marks(cell for _, row in self._head for cell in row)
        usual = {",": ".", ";": ","}.get(self._delimiter or "")
        text = "\n".join(cells)
        has_hundreds = bool(re.search(r"^ *-?[0-9]{2,3} *$", text, re.M))
        # Among the likes of 987, or with a euro sign, 1.234 may well be a thousand and more.
        may_be_grouped = has_hundreds or "€" in text
        if len(beside) == 1 and (usual in (None, *beside) or (usual == "," and not may_be_grouped)):
            return next(iter(beside))
        if "," in beside or usual == ",":
            return None
        if "," in text:
            return "." if usual == "." and has_hundreds else None
        return None if may_be_grouped else "."

    def _refuse_numeric_header(self, values: list[float | None]) -> None:
        """A file with no header of text may have a year as its header, or pandas' 0."""
        first, rest = values[0] if values else None, [value for value in values[1:] if value is not None]
        if first is None or len(rest) < 3 or self._options.lines.vouches_for(self.lines[0]):
            return
        is_year = first in range(1900, 2101) and not any(1000 < value < 4000 for value in rest)
        if is_year or (first == 0 and not any(value.is_integer() for value in rest)):
            line = self.lines[0]
            raise InvalidValue(f"'{first:g}' on line {line} may be a header. {self._options.lines.advice(line)}")

    def _place(self, cell: str, cells: list[str], index: int) -> str:
        return f"{as_written(cell)[:40]!r} on line {self._rows[cells.index(cell)][0]}{self._in_column(index)}"

    def _in_column(self, index: int) -> str:
        return f" of column {self.names[index][:40]!r}" if len(self.names) > 1 else ""


def _float(cell: str) -> float | None:
    """The value of a bare number, with either decimal mark. 9,999 is left alone, since it may be thousands."""
    with suppress(ValueError):
        return float(re.sub(r",(?!\d{3}$)", ".", numerals.tidy(cell)))
    return None
