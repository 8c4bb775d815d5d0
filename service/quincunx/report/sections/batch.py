"""The report of a batch: its first rows, and the rows that have errors."""

from dataclasses import replace

from quincunx.presentation.tables.batch import batch_tables, size_text
from quincunx.report.sections.blocks import Report, Section
from quincunx.schemas.batch import BatchResult


def report(result: BatchResult) -> Report:
    sections = [Section(table.title, [replace(table, title="")]) for table in batch_tables(result)]
    return Report("Batch", size_text(result), sections, {"Seed": str(result.seed), "Sampler": result.sampler})
