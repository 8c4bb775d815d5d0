"""A workbook in memory: sheets of constants and formulas, defined names and tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from quincunx.files.workbooks.source.cells import LAST_COLUMN, LAST_ROW, Area, Cell, Constant, Error, Untranslatable
from quincunx.files.workbooks.source.formulas import Copies, Name, Reference, Tree, Unsupported, moved, parse, subtrees


@dataclass(eq=False)
class Formula:
    """A formula, which all the cells of a shared formula or of an array formula have in common."""

    text: str
    row: int
    column: int
    """Where `text` was written."""
    array: Area | None = None
    """The cells that an array formula fills."""
    data_table: bool = False

    @cached_property
    def tree(self) -> Tree:
        if self.data_table:
            return Unsupported(
                "It is part of a data table, which holds earlier runs of the model. The simulation takes the "
                "table's place: choose the model's own cell as the output."
            )
        return parse(self.text, self.row, self.column)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.text, self.row)

    def shown(self, cell: Cell) -> str:
        """As the spreadsheet shows it in that cell."""
        text = self.text if self.array else moved(self.text, cell[1] - self.row, cell[2] - self.column)
        return "=" + re.sub(r"_xl[a-z]+\.", "", text)


@dataclass
class Sheet:
    name: str
    visible: bool = True
    rows: int = 0
    columns: int = 0
    """The last row and column that hold anything."""
    hidden_rows: set[int] = field(default_factory=set)
    filtered: bool = False
    """Whether a filter is hiding rows."""


class Table(NamedTuple):
    """An Excel table. `area` includes its header and totals rows."""

    area: Area
    columns: list[str]
    header_rows: int
    totals_rows: int

    def part(self, specifier: str, cell: Cell) -> Area | Error:
        """The cells of a structured reference, such as `[[#This Row],[Cost]]`, in a formula in `cell`."""
        sheet, top, left, bottom, right = self.area
        first, last = top + self.header_rows, bottom - self.totals_rows
        rows = {"#all": (top, bottom), "#data": (first, last), "#headers": (top, first - 1)}
        rows |= {"#totals": (last + 1, bottom), "#this row": (max(cell[1], first), min(cell[1], last))}
        items = re.findall(r"\[((?:'.|[^\[\]'])+)\]", re.sub(r"^\[@", "[#This Row],[", specifier).casefold())
        spans = [rows[item] for item in items if item in rows] or [rows["#data"]]
        names = [re.sub(r"'(.)", r"\1", item) for item in items if item not in rows]
        if any(name not in self.columns for name in names):
            return Error("#REF!")
        columns = [left + self.columns.index(name) for name in names] or [left, right]
        found = Area(sheet, min(spans)[0], min(columns), max(end for _, end in spans), max(columns))
        return found if found.top <= found.bottom else Error("#VALUE!")


@dataclass
class Workbook:
    sheets: dict[str, Sheet] = field(default_factory=dict)
    """By name in lower case, in the order of their tabs."""
    values: dict[Cell, Constant] = field(default_factory=dict)
    """The constants, and the values saved with the formulas."""
    formulas: dict[Cell, Formula] = field(default_factory=dict)
    names: dict[tuple[str | None, str], tuple[str, Formula]] = field(default_factory=dict)
    """By the sheet that a name is local to, if any, and the name in lower case: its spelling and definition."""
    tables: dict[str, Table] = field(default_factory=dict)
    dates_from_1904: bool = False
    has_macros: bool = False

    def sheet(self, name: str) -> Sheet:
        if (found := self.sheets.get(name.casefold())) is None:
            known = ", ".join(repr(sheet.name) for sheet in list(self.sheets.values())[:40])
            raise Untranslatable(f"There is no sheet named {name!r}. The sheets are {known}.")
        return found

    def definition(self, name: Name, sheet: str) -> Formula | None:
        """What a name means in a formula on `sheet`. A name that is local to the sheet comes first."""
        scope, key = self.sheet(name.sheet).name if name.sheet else sheet, name.text.casefold()
        found = self.names.get((scope, key)) or self.names.get((None, key))
        return found and found[1]

    def table_part(self, name: Name, cell: Cell) -> Area | Error | None:
        """The cells of a structured reference, or None if the name is not one."""
        title, bracket, rest = name.text.partition("[")
        table = self.tables.get(title.casefold())
        if not title:
            table = next((table for table in self.tables.values() if table.area.holds(cell)), None)
        return table and table.part(bracket + rest, cell)

    def areas(self, reference: Reference, cell: Cell) -> list[Area]:
        """The cells of a reference in a formula in `cell`: an area for each sheet that it spans."""
        if reference.sheet is None:
            return [reference.area(cell[0], cell)]
        if ":" not in reference.sheet:
            return [reference.area(self.sheet(reference.sheet).name, cell)]
        names = [sheet.name for sheet in self.sheets.values()]
        ends = [names.index(self.sheet(end).name) for end in reference.sheet.split(":", 1)]
        return [reference.area(name, cell) for name in names[min(ends) : max(ends) + 1]]

    def only_cell(self, reference: Reference, cell: Cell) -> Cell | None:
        """The cell that a reference means, if it is written as just one. This is quicker than `areas`."""
        sheet, (row, column, bottom, right), (fixed_row, fixed_column, *others) = reference
        if row != bottom or column != right or [fixed_row, fixed_column] != others or (sheet and ":" in sheet):
            return None
        return (
            self.sheet(sheet).name if sheet else cell[0],
            row if fixed_row else (cell[1] - 1 + row) % LAST_ROW + 1,
            column if fixed_column else (cell[2] - 1 + column) % LAST_COLUMN + 1,
        )

    def used(self, area: Area) -> Area:
        """Without the rows and columns past the end of its sheet's contents. At least one cell is left."""
        sheet = self.sheet(area.sheet)
        bottom, right = max(min(area.bottom, sheet.rows), area.top), max(min(area.right, sheet.columns), area.left)
        return Area(area.sheet, area.top, area.left, bottom, right)

    def expanded(self, tree: Tree, sheet: str) -> Iterator[Tree]:
        """Everything in a tree, and in the definitions of the names that it uses."""
        trees, seen = [tree], set()
        while trees:
            for part in subtrees(trees.pop()):
                yield part
                known_sheet = isinstance(part, Name) and (not part.sheet or part.sheet.casefold() in self.sheets)
                if known_sheet and (found := self.definition(part, sheet)) and found not in seen:  # type: ignore[arg-type]
                    seen.add(found)
                    trees.append(found.tree)
