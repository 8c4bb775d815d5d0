"""A table of plain text, independent of where it will be shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Column:
    heading: str
    kind: Literal["text", "number", "code"] = "text"
    """Numbers are set to the right, and code in a fixed-width font."""


def numbers(*headings: str) -> list[Column]:
    return [Column(heading, "number") for heading in headings]


INTERVAL = Column("95% interval", "number")


@dataclass(frozen=True)
class Table:
    """One row for each of `items`. A result can have far more than will be shown, so rows are written on demand."""

    columns: Sequence[Column] = ()
    items: Sequence[Any] = ()
    write_row: Callable[[Any], Sequence[str]] = list
    """Gives an item's cells. By default the items are rows of cells already."""
    title: str = ""
    notes: Sequence[str] = ()

    @property
    def rows(self) -> list[Sequence[str]]:
        return [self.write_row(item) for item in self.items]

    def shortened(self, first: int, last: int = 0) -> "Table":
        """The first and last rows, with a note on any that are left out. Columns with nothing in them are dropped."""
        count, notes = len(self.items), list(self.notes)
        if count <= first + last:
            rows = self.rows
        else:
            rows = [self.write_row(item) for item in self.items[:first]]
            if last:
                rows += [["..."] + [""] * (len(self.columns) - 1), *map(self.write_row, self.items[-last:])]
            shown = f"The first {first}" + (f" and last {last}" if last else "")
            notes.append(f"{shown} of {count:,} rows. The JSON result has them all.")
        kept = [k for k in range(len(self.columns)) if any(row[k] for row in rows)]
        cells = [[row[k] for k in kept] for row in rows]
        return replace(self, columns=[self.columns[k] for k in kept], items=cells, write_row=list, notes=notes)
