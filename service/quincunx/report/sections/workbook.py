"""The report of a workbook's import."""

from dataclasses import replace

from quincunx.presentation.tables.workbook import check_text, workbook_tables
from quincunx.report.sections.blocks import Report, Section
from quincunx.schemas.workbooks import WorkbookResult


def report(result: WorkbookResult) -> Report:
    sections = [Section(table.title, [replace(table, title="")]) for table in workbook_tables(result)]
    return Report("Workbook", check_text(result), sections)
