"""The tables of a batch, for a terminal, a notebook and the report."""

from collections.abc import Iterator

from quincunx.presentation.figures import scalar_answers
from quincunx.presentation.rounding import shown
from quincunx.presentation.tables.table import INTERVAL, Column, Table, numbers
from quincunx.schemas.batch import BatchResult, RowResult

_MOST_QUERIES = 6


def batch_tables(result: BatchResult) -> Iterator[Table]:
    """The answers to the first few queries, and the errors, for the rows that the result holds."""
    answered, failed = [row for row in result.rows if row.queries], [row for row in result.rows if row.error]
    if answered:
        answers = scalar_answers(answered[0].queries or {})
        names = list(answers)[:_MOST_QUERIES]

        def cells(row: RowResult) -> list[str]:
            own = scalar_answers(row.queries or {})
            return [str(row.id), *(cell for name in names for cell in (shown(own[name]) if name in own else ("", "")))]

        columns = [Column("row"), *(column for name in names for column in (*numbers(name), INTERVAL))]
        is_partial = len(names) < len(answers) or result.next_cursor
        yield Table(columns, answered, cells, "Answers", ["Download the rows for every answer."] if is_partial else [])
    if failed:
        errors = [[str(row.id), row.error.detail] for row in failed if row.error]
        yield Table([Column("row"), Column("error")], errors, title="Rows with errors")


def size_text(result: BatchResult) -> str:
    return f"{result.row_count:,} row{'s' * (result.row_count > 1)} of {result.samples:,} trials each."
