"""Finds a table's header among the titles above it, and where its data starts."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from quincunx.files.tables.grid import (
    CellGrid,
    Row,
    UncalculatedFormula,
    as_written,
    cell_at,
    filled_width,
    take_head,
)
from quincunx.files.tables.numerals import is_missing, parse, parse_with_bound, tidy
from quincunx.schemas.errors import InvalidValue

_NUMBERS_OUTVOTE = 3
"""A column is one of numbers if it has fewer than this many cells of text for each number."""
_FAULTY_VALUE = re.compile(r"\s*(?:[<>~≤≥]\s*\d|#[A-Z/0]+[!?]|[-+]?(?i:inf|infinity|∞)\s*$)")
_FORMAT = re.compile(r"\d+[a-z]|%[-\d.]*[a-z]|[AIFED]\d+(?:\.\d+)?")
"""A column's width and type, as in 10d, or a format of C or Fortran."""
_UNIT = re.compile(
    r"[(\[][^\d<>].{0,30}[)\]]|[%‰$£¥€]|°\w?|USD|EUR|GBP|[^\W\d]{1,4}\^?\d?/[^\W\d]{1,4}\^?\d?|[mcdkMGµμn]?"
    r"(?:m\^?[23²³]?|[gstlLNJWVA]|Pa|Hz|Wh|bar|mol)|h|hrs?|sec|min|(?:second|minute|hour|day|week|month|year)s|K|lbs?|ft|in"
    r"|psi|mph|rpm|ppm|deg ?[CF]?"
)


@dataclass(frozen=True)
class Heading:
    """What stands above the data."""

    names: tuple[str, ...]
    """The header's cells, or none if the table has no header."""
    last_line: int
    """The data starts below this line."""


def name_key(name: str) -> str:
    """The form in which column names are compared: without regard to case or spacing."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", tidy(as_written(name))).casefold()).strip("\"'# ")


def position_in(column: str | None) -> int | None:
    """The index, from 0, that `column` stands for if it is a position such as "2"."""
    return int(column) - 1 if column and re.fullmatch(r"[1-9][0-9]{0,4}", column.strip()) else None


def is_value(cell: str) -> bool:
    """Whether a cell is a number, or stands where one was meant, as `<5` and `#DIV/0!` do."""
    return bool(parse_with_bound(cell) or _FAULTY_VALUE.match(cell)) or isinstance(cell, UncalculatedFormula)


def numeric_columns(head: list[Row]) -> list[int]:
    """The indices of the columns that hold mostly numbers."""
    votes: Counter[int] = Counter()
    for _, cells in head:
        votes.update(
            {i: _NUMBERS_OUTVOTE if is_value(cell) else -1 for i, cell in enumerate(cells) if not is_missing(cell)}
        )
    return [index for index in sorted(votes) if votes[index] > 0]


def may_hold(grid: CellGrid, column: str | None) -> bool:
    """Whether a sheet has a cell with the name `column`, or else numbers at that position or, without one, anywhere."""
    head, position = take_head(grid.rows), position_in(column)
    if column and any(name_key(column) in map(name_key, cells) for _, cells in head + grid.above):
        return True
    return position in numeric_columns(head) if column else bool(numeric_columns(head))


def find_heading(grid: CellGrid, head: list[Row], column: str | None) -> Heading:
    """The header is the row that has the name `column`, or else the last row of text above the numbers."""
    widths = Counter(filled_width(cells) for _, cells in head)
    width = max(widths, key=lambda each: (widths[each], each))
    position = position_in(column)
    position = position if position is not None and position < max(widths) else None
    header = _row_with_name(head, column, width, position is not None) if column else None
    if not header and column and not parse(column):
        header = _row_with_name(grid.above[::-1], column, width, False)
    header = header or _row_above_numbers(head, position, width) or _nearest_row_of_text(grid.above, width)
    if not header:
        return Heading((), next(line for line, cells in head if len(cells) > (position or 0)) - 1)
    line, names = header
    below = [row for row in head if row[0] > line]
    while len(below) > 1 and _describes_columns(below[0][1], below[1:]):
        line, below = below[0][0], below[1:]
    return Heading(names, line)


def _row_with_name(rows: list[Row], name: str, width: int, may_be_position: bool) -> Row | None:
    key = name_key(name)
    if parse(name):  # A number names a column only in the table's first row. Below, it is data.
        rows = [row for row in rows if filled_width(row[1]) >= width][:1]
    rows = [row for row in rows if key in map(name_key, row[1])]
    if rows and may_be_position:
        numbers = [int(cell) for cell in rows[0][1] if re.fullmatch(r"[0-9]{1,9}", cell)]
        if len(numbers) < 2 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
            return None
        raise InvalidValue(
            f"Column {key} may be a position, or a header on line {rows[0][0]}. To choose by position, set `lines` to "
            f"'{rows[0][0] + 1}:' and so leave that line out."
        )
    # A title may bear the same name, but it is not as wide as the table, or is prose that was split at its spaces.
    return max(rows, key=lambda row: (min(filled := filled_width(row[1]), width), filled <= width), default=None)


def _row_above_numbers(head: list[Row], position: int | None, width: int) -> Row | None:
    """The header that most columns of numbers have. A table of text alone has its first full row as the header."""
    columns = numeric_columns(head) if position is None else [position]
    if not columns:
        return next(row for row in head if filled_width(row[1]) >= width)
    found = Counter(row for index in columns[:50] if (row := _text_above_numbers(head, index)))
    return max(found, key=lambda row: (found[row], row[0]), default=None)


def _text_above_numbers(head: list[Row], index: int) -> Row | None:
    """The last row with text above a column's first number, unless that text is more like a faulty value."""
    header = None
    for line, cells in head:
        cell = cell_at(cells, index)
        if is_value(cell):
            break
        if is_missing(cell):
            continue
        if header and line == header[0] + 1 and filled_width(cells) <= filled_width(header[1]):
            is_under_title = " " in header[1][index].strip() and not re.search(r"\d", "".join(cells))
            if not is_under_title or filled_width(cells) > 1:
                break
        header = line, cells
    return header


def _nearest_row_of_text(above: list[Row], width: int) -> Row | None:
    """The header of lines that were chosen without it."""
    return next((row for row in reversed(above) if filled_width(row[1]) == width and not any(map(parse, row[1]))), None)


def _describes_columns(cells: tuple[str, ...], below: list[Row]) -> bool:
    """Whether a row under the header gives units (`kg`), formats (`10d`, `%.1f`) or a rule (`---`), and not data."""
    if any(map(is_value, cells)):
        return False
    # Short dashes across several columns say that they have no unit. In a lone column, one is a missing value.
    is_drawn = all(re.fullmatch(r"[-\u2013\u2014=+: ]*", cell) for cell in cells)
    is_rule = is_drawn and (len(cells) > 1 or re.search("---|===", cells[0]))
    are_formats = len(cells) > 1 and all(map(_FORMAT.fullmatch, cells))
    if is_rule or (are_formats and any(map(parse, below[0][1]))):
        return True
    units = [index for index, cell in enumerate(cells) if not is_missing(cell) and _UNIT.fullmatch(tidy(cell))]
    return any(parse(cell_at(row, index)) for _, row in below for index in units)
