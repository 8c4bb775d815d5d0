"""Describes what a model declares besides its variables: its axes, its tables and its functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from quincunx.presentation.rounding import plain
from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.schemas.base import label_text

_MOST_LISTED = 12
_MOST_TEXT_COLUMNS, _MOST_NUMBER_COLUMNS = 3, 6


def axis_text(axis: Any) -> str:
    """An axis's labels, from its JSON."""
    if not isinstance(axis, Mapping):
        return _listed([label_text(label) for label in axis])
    steps = f" in steps of {label_text(axis['step'])}" if axis.get("step", 1) != 1 else ""
    return f"{label_text(axis['from'])} to {label_text(axis['to'])}{steps}"


def _listed(texts: Sequence[str]) -> str:
    return ", ".join(texts[:_MOST_LISTED]) + f" and {len(texts) - _MOST_LISTED:,} more" * (len(texts) > _MOST_LISTED)


def columns_of(table: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
    """The cells of a table's JSON, by column."""
    if (rows := table.get("rows")) is None:
        return table["columns"]
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def table_text(table: Mapping[str, Any]) -> str:
    """A table's size, key and columns."""
    columns = columns_of(table)
    count = len(next(iter(columns.values()), ()))
    others = _listed([name for name in columns if name != table.get("key")])
    key = f" by {table['key']}" if table.get("key") else ""
    return f"{count:,} row{'s' * (count != 1)}{key}" + f", with {others}" * bool(others)


def captions(table: Mapping[str, Any]) -> dict[str, str]:
    """For a table whose labels are codes, such as 1.10: each label with its row's name, if a column has such names."""
    columns, key = columns_of(table), table.get("key")
    count = len(next(iter(columns.values())))
    labels = [label_text(label) for label in (columns[key] if key else range(1, count + 1))]
    if all(any(map(str.isdigit, label)) for label in labels):
        for cells in (cells for name, cells in columns.items() if name != key):
            if all(isinstance(cell, str) and cell[:1].isalpha() for cell in cells) and len(set(cells)) == count:
                return {label: f"{label} {cell}" for label, cell in zip(labels, cells, strict=True)}
    return {}


def cells_table(name: str, table: Mapping[str, Any]) -> Table:
    """A table's own cells: its labels, then its columns of text, then those of numbers."""
    columns, key = columns_of(table), table.get("key")
    count, others = len(next(iter(columns.values()))), [each for each in columns if each != key]
    labels = columns[key] if key else range(1, count + 1)
    texts = [each for each in others if any(isinstance(cell, str) for cell in columns[each])]
    figures = [each for each in others if each not in texts][:_MOST_NUMBER_COLUMNS]
    texts = texts[:_MOST_TEXT_COLUMNS]

    def write_row(row: int) -> list[str]:
        return [label_text(labels[row]), *(_cell_text(columns[each][row]) for each in (*texts, *figures))]

    left_out = [each for each in others if each not in (*texts, *figures)]
    notes = [f"Not shown: {_listed(left_out)}."] if left_out else []
    headings = [Column(key or "Row"), *map(Column, texts), *numbers(*figures)]
    return Table(headings, range(count), write_row, title=f"The table {name}", notes=notes)


def _cell_text(cell: Any) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else plain(float(cell), 12)
