"""The tables for outputs and queries that are arrays, with their labels at the side."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from quincunx.presentation.elements import Elements, Label
from quincunx.presentation.figures import headline_percentiles, shown_answer
from quincunx.presentation.rounding import plain, shown
from quincunx.presentation.tables.simulation import exact_value, outputs_table
from quincunx.presentation.tables.table import INTERVAL, Column, Table, numbers
from quincunx.schemas.base import Estimate, label_text
from quincunx.schemas.results import Answer, Summary

_COLUMNS_ABREAST, _MOST_COLUMNS, _COLUMNS_WITH_RANGES = 5, 15, 3
"""In a table of two axes: the columns in one piece, in all pieces, and the most that leave room for a range."""

Place = tuple[Label, ...]


def _label_columns(array: Elements[Any]) -> list[Column]:
    return [Column(dimension.name or "Element") for dimension in array.dimensions]


def summaries_table(array: Elements[Summary], places: Sequence[Place] | None = None) -> Table:
    """A row for each element of an output, or for those at `places`."""
    figures = outputs_table([("", summary) for summary in array.cells.values()])

    def write_row(place: Place) -> list[str]:
        return [*map(label_text, place), *figures.write_row(("", array.cells[place]))[1:]]

    return Table([*_label_columns(array), *figures.columns[1:]], places or list(array.cells), write_row)


def answers_table(array: Elements[Answer], query: str, places: Sequence[Place] | None = None) -> Table:
    """A row for each element of the answer to `query`, or for those at `places`."""

    def write_row(place: Place) -> list[str]:
        answer = array.cells[place]
        return [*map(label_text, place), *shown_answer(answer, query), exact_value(answer, query)]

    reasons = [f"No exact answer. {answer.exact_reason}" for answer in array.cells.values() if answer.exact_reason]
    columns = [*_label_columns(array), *numbers("Answer"), INTERVAL, *numbers("Exact")]
    return Table(columns, places or list(array.cells), write_row, notes=reasons[:1])


def crossed_summaries(array: Elements[Summary]) -> list[Table]:
    """An output with two axes, as a table of its means."""
    keys = headline_percentiles(next(iter(array.cells.values())))
    if len(keys) < 2 or not _has_room(array):
        return list(_crossed(array, lambda summary: _brief(summary.mean, summary), "Each figure is a mean."))

    def write_cell(summary: Summary) -> str:
        low, high = (_brief(summary.percentiles[key], summary) for key in (keys[0], keys[-1]))
        return f"{_brief(summary.mean, summary)} ({low} to {high})"

    return list(_crossed(array, write_cell, f"Each figure is a mean, with the range from P{keys[0]} to P{keys[-1]}."))


def _brief(estimate: Estimate, summary: Summary) -> str:
    """A figure with no more digits than its interval supports, or than it takes to show the output's spread."""
    supported = shown(estimate, is_attained=summary.frequencies is not None and estimate is not summary.mean).value
    return min(supported, plain(estimate.value, 4, summary.std.value), key=len)


def crossed_answers(array: Elements[Answer], query: str) -> list[Table]:
    """The answer to a query with two axes, as a table."""
    if _has_room(array):
        note = "Each answer has its 95% interval in brackets."
        return list(_crossed(array, lambda answer: "{} ({})".format(*shown_answer(answer, query)), note))
    note = "Each answer's last digit is the first that is in doubt."
    return list(_crossed(array, lambda answer: shown_answer(answer, query).value, note))


def _has_room(array: Elements[Any]) -> bool:
    return min(len(dimension.labels) for dimension in array.dimensions) <= _COLUMNS_WITH_RANGES


def _crossed(array: Elements[Any], write_cell: Callable[[Any], str], note: str) -> Iterator[Table]:
    """The longer axis runs down the side. If the other is wide too, the table comes in pieces."""
    is_turned = len(array.dimensions[0].labels) < len(array.dimensions[1].labels)
    down, across = array.dimensions[::-1] if is_turned else array.dimensions
    kept = across.labels[:_MOST_COLUMNS]
    note += f" Columns are by {across.name or 'element'}"
    note += f": the first {len(kept)} of {len(across.labels):,}." if len(kept) < len(across.labels) else "."
    for start in range(0, len(kept), _COLUMNS_ABREAST):
        labels = kept[start : start + _COLUMNS_ABREAST]

        def write_row(row: Label, labels: Sequence[Label] = labels) -> list[str]:
            places = ((label, row) if is_turned else (row, label) for label in labels)
            return [label_text(row), *(write_cell(array.cells[place]) for place in places)]

        table = Table([Column(down.name or "Element"), *numbers(*map(label_text, labels))], down.labels, write_row)
        yield replace(table, notes=[note]) if start + _COLUMNS_ABREAST >= len(kept) else table
