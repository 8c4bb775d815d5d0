"""The parts of a report for outputs and queries that are vectors or arrays. Each is drawn as its axes ask."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from quincunx.presentation.elements import Elements
from quincunx.presentation.figures import titled
from quincunx.presentation.tables import arrays as tables
from quincunx.presentation.tables.simulation import outputs_table
from quincunx.report.charts import arrays, outputs
from quincunx.report.run import FinishedSimulation
from quincunx.report.sections.blocks import Block, Grid, Section, figure
from quincunx.schemas.results import Answer, Summary

_MOST_SLICES = 4
"""An array with two axes gets a chart for each label of its second, up to this many."""
_MOST_LISTED, _LISTED_OF_MANY, _LISTED_OF_VECTOR = 60, 30, 12
"""An array up to the first size is listed whole. The others say how much is listed of a longer one, and of a vector."""


def output_blocks(run: FinishedSimulation, array: Elements[Summary]) -> Iterator[Block | None]:
    if not array.cells:
        return
    charts = _charts(run, array)
    if len(charts) < 2:  # Beside it goes the element that matters most: where a path ends, or the largest row.
        order = list(array.cells)[::-1] if _is_sequence(run, array) else arrays.largest_first(array)
        place = next((place for place in order if array.cells[place].min < array.cells[place].max), order[0])
        charts.append(figure(outputs.histogram, run, array.name_at(place)))
    array, places, notes = _listed(run, array)
    yield Grid(charts)
    if _is_crossed(array):
        yield from tables.crossed_summaries(array)
    elif array.dimensions[0].name:
        yield replace(tables.summaries_table(array, places), notes=notes)
    else:
        yield replace(outputs_table([(array.name_at(place), array.cells[place]) for place in places]), notes=notes)


def query_section(run: FinishedSimulation, array: Elements[Answer]) -> Section:
    query, charts = run.request.queries[array.name], _charts(run, array)
    blocks: list[Block | None]
    if _is_crossed(array):
        blocks = [Grid(charts), *tables.crossed_answers(array, query)]
    else:
        array, places, notes = _listed(run, array)
        table = tables.answers_table(array, query, places)
        blocks = [Grid([*charts, replace(table, notes=[*notes, *table.notes])])]
    return Section(titled(array.name, run.query_unit(query)), blocks, code=query)


def _is_crossed(array: Elements[Any]) -> bool:
    return len(array.dimensions) == 2 and array.dimensions[0].name is not None


def _is_sequence(run: FinishedSimulation, array: Elements[Any]) -> bool:
    return arrays.is_ordered(run, array.dimensions[arrays.main_dimension(run, array)])


def _charts(run: FinishedSimulation, array: Elements[Any]) -> list[Block | None]:
    draw = arrays.fan_of if _is_sequence(run, array) else arrays.bars_of
    lines = array.lines(arrays.main_dimension(run, array))
    return [figure(draw, run, line) for line in islice(lines, _MOST_SLICES if _is_crossed(array) else 1)]


def _listed(run: FinishedSimulation, array: Elements[Any]) -> tuple[Elements[Any], list[Any], list[str]]:
    """The array as a table labels it, the places to list, and a note if they are not all.

    A long sequence is listed at even steps, and of many rows only the largest are.
    """
    is_sequence, is_named = _is_sequence(run, array), array.dimensions[0].name is not None
    array = arrays.captioned(run, array)
    places = list(array.cells)
    if is_named and len(places) <= _MOST_LISTED:
        return array, places, []
    if not is_sequence:
        note = f"The largest {_LISTED_OF_MANY} of {len(places):,} elements."
        return array, arrays.largest_first(array)[:_LISTED_OF_MANY], [note]
    listed = [*places[: -1 : -(-len(places) // (_LISTED_OF_MANY if is_named else _LISTED_OF_VECTOR))], places[-1]]
    return array, listed, [f"{len(listed)} of {len(places):,} elements."] * (len(listed) < len(places))
