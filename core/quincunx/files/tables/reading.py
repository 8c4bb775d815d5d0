"""The one reader of tables in files."""

from collections.abc import Iterable

from quincunx.files.tables.censoring import Observation
from quincunx.files.tables.delimited import split_text
from quincunx.files.tables.grid import CellGrid
from quincunx.files.tables.header import may_hold
from quincunx.files.tables.options import Options
from quincunx.files.tables.spreadsheet import SIGNATURES, split_workbook
from quincunx.files.tables.table import DataTable, refusing
from quincunx.schemas.errors import InvalidValue
from quincunx.schemas.limits import Limits

Missing = str | float | Iterable[str | float] | None


def read_table(
    content: bytes,
    limits: Limits,
    *,
    column: str | None = None,
    sheet: str | None = None,
    lines: str | None = None,
    decimal: str | None = None,
    missing: Missing = None,
) -> DataTable:
    """The table in a delimited text file or a workbook. What could be read in two ways raises a `RequestError`.

    `column` names a column that the table must have, such as its key. It helps to find the header, and the sheet.
    `sheet` is needed only if several visible sheets have such a table.
    `lines` chooses the lines to read, as in "5:40". The header may be above them.
    `decimal` is "." or ",".
    `missing` lists further codes for missing values, as a list or separated by commas.
    """
    limits.require("max_upload_bytes", len(content), "", "bytes in the file")
    options = Options.parse(lines, decimal, missing)
    with refusing():
        if content.startswith(SIGNATURES):
            table = _only_table(split_workbook(content, sheet, options.lines, limits), column, options)
        else:
            table = DataTable(split_text(content, column, options, limits), column, options)
    if column:
        with refusing(table.sheet):
            table.find(column)
    limits.require("max_data_points", len(table), "", "rows")
    return table


def read_named_column(
    content: bytes,
    column: str | None,
    limits: Limits,
    decimal: str | None = None,
    *,
    lines: str | None = None,
    missing: Missing = None,
    censored: str | None = None,
) -> tuple[str | None, list[Observation]]:
    """A column's header, if any, and its numbers: None for each that is missing and bounds for each that is censored.

    `column` is a header or a position from 1, and may be left out if only one column has numbers. In a workbook it may
    be `Sheet!header`. `censored` names a column that flags the values that are censored on the right.
    """
    sheet, column = _split_sheet(content, column)
    table = read_table(content, limits, column=column, sheet=sheet, lines=lines, decimal=decimal, missing=missing)
    values = table.observations(column, censored)
    return table.names[table.observed_column(column, censored)] if table.has_header else None, values


def _split_sheet(content: bytes, column: str | None) -> tuple[str | None, str | None]:
    """The sheet and the column that `Sheet!header` names. Either is None if it is not given."""
    sheet = None
    if column and "!" in column and content.startswith(SIGNATURES):
        sheet, _, column = column.partition("!")
    return sheet and sheet.strip("'"), column if column and column.strip() else None


def _only_table(grids: list[CellGrid], column: str | None, options: Options) -> DataTable:
    """The table on the one sheet that has `column`, or without that has numbers. Failing both, the longest is tried."""
    if not grids:
        raise InvalidValue("The workbook has no visible sheet.")
    holding = [grid for grid in grids if may_hold(grid, column)] or [max(grids, key=lambda grid: len(grid.rows))]
    if len(holding) > 1:
        names = ", ".join(repr(grid.sheet) for grid in holding)
        example = f"{holding[0].sheet}!{column or ''}"
        raise InvalidValue(f"The sheets {names} all have such data. Name the sheet: for a fit, as in {example!r}.")
    with refusing(holding[0].sheet):
        return DataTable(holding[0], column, options)
