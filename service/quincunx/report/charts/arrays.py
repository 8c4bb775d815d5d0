"""Charts of vectors and arrays: a fan along time, and bars over rows."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.presentation.elements import Dimension, Elements
from quincunx.presentation.figures import headline_percentiles, is_probability, titled
from quincunx.presentation.tables.declarations import captions
from quincunx.report.charts.vega import (
    GREY,
    INK,
    PALE,
    Spec,
    axis,
    chart,
    field,
    layer,
    rows,
    series,
    share_axis,
    short,
    whole,
)
from quincunx.report.run import FinishedSimulation, NoChart, pick
from quincunx.schemas.base import Estimate, label_text
from quincunx.schemas.results import Answer, Summary

MOST_BARS = 20
_BAR_ROW, _ROOMY_BAR_ROW, _MOST_ROOMY_BARS = 17, 26, 8
_MOST_STEPS, _FEWEST_JOINED, _MOST_TEXT_TICKS = 400, 5, 6
_BANDS = ["#d9e7f4", "#b3cfe8", "#86b1d9"]
_TIME = re.compile(r"(?i)(.*[_ ])?(year|quarter|month|week|day|hour|date|time|period|step|age|t)s?")
_CALENDAR_YEARS = range(1900, 2301)

Line = Elements[Any]
"""Summaries or answers along one dimension."""


def is_ordered(run: FinishedSimulation, dimension: Dimension) -> bool:
    """Whether a dimension is a sequence, such as years, and not a set of rows that could stand in any order."""
    if dimension.name is None:
        return True
    model = run.document["model"]
    key = model.get("tables", {}).get(dimension.name, {}).get("key") or ""
    if _TIME.fullmatch(dimension.name) or _TIME.fullmatch(key):
        return True
    # Numbers that label a table's rows, or a subtotal's groups, are mostly codes.
    is_declared = dimension.name in model.get("axes", {})
    return _is_scale(dimension) and (is_declared or all(label in _CALENDAR_YEARS for label in dimension.labels))


def _is_scale(dimension: Dimension) -> bool:
    """Whether the labels are numbers that rise throughout, or fall throughout."""
    if any(isinstance(label, str) for label in dimension.labels):
        return False
    steps = np.diff(np.array(dimension.labels, float))
    return bool((steps > 0).all() or (steps < 0).all())


def main_dimension(run: FinishedSimulation, array: Elements[Any]) -> int:
    """The one to draw along: the last ordered one, or else the longest."""
    ordered = [k for k, dimension in enumerate(array.dimensions) if is_ordered(run, dimension)]
    return ordered[-1] if ordered else int(np.argmax([len(dimension.labels) for dimension in array.dimensions]))


def _lines(run: FinishedSimulation, along: Callable[[Elements[Any]], int]) -> dict[str, Line]:
    """Every slice that can be drawn, by name: those of the outputs, and then those of the queries."""
    found: dict[str, Line] = {}
    for name, value in (*run.result.outputs.items(), *run.result.queries.items()):
        if (array := Elements.of(name, value)).dimensions and array.cells:
            for line in array.lines(along(array)):
                found.setdefault(line.name, line)
    return found


def captioned(run: FinishedSimulation, array: Elements[Any]) -> Elements[Any]:
    """An array over one table, with each code among its labels followed by the row's name."""
    table = run.document["model"].get("tables", {}).get(array.dimensions[0].name)
    if len(array.dimensions) > 1 or not table or not (found := captions(table)):
        return array
    labels = [found.get(label_text(label), label) for (label,) in array.cells]
    cells: dict[Any, Any] = dict(zip(zip(labels), array.cells.values(), strict=True))
    return Elements(array.name, [Dimension(array.dimensions[0].name, labels)], cells)


def estimate_of(cell: Summary | Answer) -> Estimate:
    return cell.mean if isinstance(cell, Summary) else cell


def largest_first(array: Elements[Any]) -> list[Any]:
    """The places of the cells, by the size of their mean or answer."""
    return sorted(array.cells, key=lambda place: -abs(estimate_of(array.cells[place]).value or 0))


def _measure(run: FinishedSimulation, line: Line, channel: str, values: list[float]) -> Spec:
    """The channel for a line's values."""
    if not values:
        raise NoChart.because(f"'{line.name}' has no estimates to draw.")
    if isinstance(next(iter(line.cells.values())), Summary):
        return axis(channel, run.titled(line.name), values, ticks=4 if channel == "x" else 5, nice=True)
    queries = run.request.queries
    query = queries.get(line.name) or queries[line.name.partition("[")[0]]
    if is_probability(query):
        return share_axis(channel, "Chance", min(1.05 * max(values), 1) or 0.01, min(0, *values))
    return axis(channel, titled(line.name, run.query_unit(query)), values, ticks=4, nice=True)


def fan(run: FinishedSimulation, name: str | None) -> Spec:
    """Along a vector or an axis: bands between an output's percentiles, or a query's answers and their intervals."""
    lines = _lines(run, lambda array: main_dimension(run, array))
    ordered_first = dict(sorted(lines.items(), key=lambda item: not is_ordered(run, item[1].dimensions[0])))
    return fan_of(run, pick(ordered_first, name, "vector")[1])


def fan_of(run: FinishedSimulation, line: Line) -> Spec:
    (dimension,), cells = line.dimensions, list(line.cells.values())
    steps = np.unique(np.linspace(0, len(cells) - 1, min(len(cells), _MOST_STEPS)).round().astype(int)).tolist()
    is_output = isinstance(cells[0], Summary)
    bands, centre_name, centre = (_percentile_bands if is_output else _interval_band)([cells[k] for k in steps])
    values = [x for column in (centre, *(end for band in bands.values() for end in band)) for x in column]
    y = _measure(run, line, "y", [value for value in values if value is not None])
    names = [*bands, centre_name]
    places, x = _steps(dimension, steps, names)

    colour = series([*(_BANDS[: len(bands)] if is_output else [PALE]), INK])
    colour["legend"] |= {"columns": 4, "symbolType": "square", "symbolOpacity": 1}
    is_joined = len(steps) >= _FEWEST_JOINED
    mark, style = ("area", {"opacity": 1}) if is_joined else ("bar", {"size": 12})
    encoding = {"x": x, "y": y, "y2": {"field": "y2"}, "color": colour}
    layers = [
        layer(mark, {"x": places, "y": low, "y2": high, "series": [k] * len(steps)}, encoding, **style)
        for k, (low, high) in enumerate(bands.values())
    ]
    middle = {"x": places, "y": centre, "series": [len(bands)] * len(steps)}
    layers.append(layer("line" if is_joined else "square", middle, {"x": x, "y": y, "color": colour}))
    step = dimension.name or "element"
    if not is_output:
        return chart(f"{line.name} by {step}", "", {"layer": layers}, names)
    note = f"Each {short(step, 20)}'s own percentiles, not the path of one trial."
    return chart(f"Range of {line.name}", note, {"layer": layers}, names)


Bands = tuple[dict[str, tuple[list[float | None], list[float | None]]], str, list[float | None]]
"""The low and high edge of each band, by name and widest first; then the name and the values of the central line."""


def _percentile_bands(summaries: list[Summary]) -> Bands:
    keys = sorted(summaries[0].percentiles, key=float)
    keys = [key for key in keys if 2.5 <= float(key) <= 97.5] or keys
    pairs = list(zip(keys[: len(keys) // 2], keys[::-1], strict=False))
    pairs = pairs[:: max(1, -(-len(pairs) // len(_BANDS)))]
    levels = {key: [summary.percentiles[key].value for summary in summaries] for key in keys}
    bands = {f"P{low} to P{high}": (levels[low], levels[high]) for low, high in pairs}
    if "50" in levels:
        return bands, "Median", levels["50"]
    return bands, "Mean", [summary.mean.value for summary in summaries]


def _interval_band(answers: list[Answer]) -> Bands:
    lows, highs = zip(*map(_interval, answers), strict=True)
    return {"95% interval": (list(lows), list(highs))}, "Answer", [answer.value for answer in answers]


def _interval(estimate: Estimate) -> tuple[float | None, float | None]:
    return estimate.ci or (estimate.value, estimate.value)


def _steps(dimension: Dimension, steps: list[int], names: list[str]) -> tuple[list[Any], Spec]:
    """Where some steps of a dimension stand, and their channel. Labels that are text are added to `names`."""
    title = dimension.name or "Element, from 0"
    if _is_scale(dimension):
        places: list[Any] = [dimension.labels[k] for k in steps]
        x = axis("x", title, places, padding=10)
        if not any(place % 1 for place in places):
            x = whole(x)
            if all(place in _CALENDAR_YEARS for place in places):
                x["axis"] |= {"format": "d"}
        return places, x
    x, stride = axis("x", title, steps, padding=10), -(-len(dimension.labels) // _MOST_TEXT_TICKS)
    ticks = list(range(0, len(dimension.labels), stride))
    x["axis"] |= {"values": ticks, "labelExpr": f"names[{len(names)} + datum.value / {stride}]"}
    names += [label_text(dimension.labels[k]) for k in ticks]
    return steps, x


def bars(run: FinishedSimulation, name: str | None) -> Spec:
    """An array's largest elements, in order: an output's means and ranges, or a query's answers and intervals."""

    def along(array: Elements[Any]) -> int:
        unordered = [k for k, dimension in enumerate(array.dimensions) if not is_ordered(run, dimension)]
        return max(unordered, key=lambda k: len(array.dimensions[k].labels), default=len(array.dimensions) - 1)

    rows_first = dict(sorted(_lines(run, along).items(), key=lambda item: is_ordered(run, item[1].dimensions[0])))
    return bars_of(run, pick(rows_first, name, "vector")[1])


def bars_of(run: FinishedSimulation, line: Line) -> Spec:
    line = captioned(run, line)
    places = [place for place in largest_first(line) if estimate_of(line.cells[place]).value is not None][:MOST_BARS]
    places.sort(key=lambda place: -(estimate_of(line.cells[place]).value or 0))
    cells = [line.cells[place] for place in places]
    ranges, note = [_interval(estimate_of(cell)) for cell in cells], "Lines are 95% intervals."
    if cells and isinstance(cells[0], Summary):
        note = "Bars are means, and lines their 95% intervals."
        if len(keys := headline_percentiles(cells[0])) > 1:
            ranges = [(cell.percentiles[keys[0]].value, cell.percentiles[keys[-1]].value) for cell in cells]
            note = f"Bars are means. Lines run from P{keys[0]} to P{keys[-1]}."
    lengths = [estimate_of(cell).value for cell in cells]
    data: dict[str, Any] = {"row": range(len(cells)), "x": lengths}
    data |= {"low": [low for low, _ in ranges], "high": [high for _, high in ranges]}
    reach = [value for value in (*lengths, *data["low"], *data["high"]) if value is not None]
    x, y = _measure(run, line, "x", reach and [0, *reach]), rows(len(cells))
    x["axis"] |= {"grid": True}
    layers = [
        layer("bar", data, {"x": x | {"stack": None}, "y": y}, color=PALE),
        layer("rule", data, {"x": x | field("low"), "x2": {"field": "high"}, "y": y}, color=INK, strokeWidth=1.5),
        layer("rule", {"x": [0]}, {"x": x}, color=GREY),
    ]
    note += f" The largest {len(cells)} of {len(line.cells):,}." * (len(cells) < len(line.cells))
    height = len(cells) * (_ROOMY_BAR_ROW if len(cells) <= _MOST_ROOMY_BARS else _BAR_ROW)
    labels = [label_text(label) for (label,) in places]
    return chart(f"{line.name}, largest first", note, {"layer": layers, "height": height}, labels)
