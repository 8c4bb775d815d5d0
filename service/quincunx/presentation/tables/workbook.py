"""The tables of an imported workbook: where its cells are in a result, and how its check went."""

from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.schemas.workbooks import WorkbookResult


def check_text(result: WorkbookResult) -> str:
    count, check = len(result.request["model"]["variables"]), result.check
    imported = f"Imported {count:,} variable{'s' * (count != 1)}."
    if not check.compared:
        return f"{imported} No formula could be checked against a saved value."
    agreeing = check.compared - len(check.differing)
    return f"{imported} Formulas that agree with their saved values: {agreeing:,} of {check.compared:,}."


def workbook_tables(result: WorkbookResult) -> list[Table]:
    columns = [Column("Cell"), Column("Path in a simulation's result", "code")]
    tables = [Table(columns, list(result.cells.items()), title="Outputs")]
    if result.check.differing:
        columns = [Column("Cell"), Column("Formula", "code"), *numbers("Saved", "Translated")]
        rows = [[each.cell, each.formula, str(each.saved), str(each.computed)] for each in result.check.differing]
        tables.append(Table(columns, rows, title="Cells that differ"))
    return tables


def workbook_blocks(result: WorkbookResult) -> list[Table]:
    """What a terminal or a notebook shows."""
    warnings = [f"Warning: {notice.message}" for notice in result.warnings]
    return [*workbook_tables(result), Table(notes=[*warnings, check_text(result)])]
