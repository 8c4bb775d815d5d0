"""Two simulations side by side: their answers, their outputs, and how their requests differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from quincunx.presentation.figures import answer_texts, headline_percentiles, is_probability, scalar_answers, scalars
from quincunx.presentation.notation import expression
from quincunx.presentation.rounding import MISSING, Shown, shown
from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.schemas.base import Estimate
from quincunx.schemas.results import SimulationResult

_MOST_ROWS = 100
_LONGEST_TEXT = 300
_DIFFERENCE = (
    "Each figure has its 95% interval under it. That of a difference adds the errors of A and B, so it holds whether "
    "or not they share random numbers. A scenario in one run gives a tighter one."
)


class _Figure(NamedTuple):
    estimate: Estimate
    is_share: bool = False


def compare(jobs: list[tuple[str, str]]) -> list[Table]:
    """The tables that compare two jobs, each given as its request and its result. It runs in a child process."""
    requests = [json.loads(request) for request, _ in jobs]
    results = [SimulationResult.model_validate_json(result) for _, result in jobs]
    answers = [_answers(result, request["queries"]) for result, request in zip(results, requests, strict=True)]
    tables = [
        _figures_table("Answers", *answers),
        _figures_table("Outputs", *(dict(_outputs(result)) for result in results)),
    ]
    return [table.shortened(_MOST_ROWS) for table in (_changes_table(*requests), *tables) if table.items or table.notes]


def difference(a: Estimate, b: Estimate) -> Estimate:
    """B less A. The standard deviation of a difference is at most the sum of the two, whatever their correlation."""
    if a.value is None or b.value is None:
        return Estimate(value=None)
    return Estimate(value=b.value - a.value, ci=(b.ci[0] - a.ci[1], b.ci[1] - a.ci[0]) if a.ci and b.ci else None)


def _answers(result: SimulationResult, queries: Mapping[str, str]) -> dict[str, _Figure]:
    """Keyed by name and text together, so that two different questions with one name are not compared."""
    texts = answer_texts(result.queries, queries)
    return {
        f"{name}\n{' '.join(texts[name].split())}": _Figure(answer, is_probability(texts[name]))
        for name, answer in scalar_answers(result.queries).items()
    }


def _outputs(result: SimulationResult) -> Iterator[tuple[str, _Figure]]:
    for name, output in scalars(result.outputs).items():
        unit = f"\n{output.unit}" if output.unit else ""
        yield f"{name}, mean{unit}", _Figure(output.mean)
        if output.min != output.max:
            yield from ((f"{name}, P{k}{unit}", _Figure(output.percentiles[k])) for k in headline_percentiles(output))


def _figures_table(title: str, a: Mapping[str, _Figure], b: Mapping[str, _Figure]) -> Table:
    def write_row(name: str) -> list[str]:
        cells = [_cell(shown(*side[name])) if name in side else MISSING for side in (a, b)]
        if name not in a or name not in b:
            return [name, *cells, MISSING]
        change = _cell(shown(difference(a[name].estimate, b[name].estimate), a[name].is_share))
        return [name, *cells, change.replace("%\n", " points\n").replace("%", "")]

    columns = [Column("Figure"), *numbers("A", "B", "B \N{MINUS SIGN} A")]
    names = list({**a, **b})
    return Table(columns, names, write_row, title, [_DIFFERENCE] if names else [])


def _cell(figure: Shown) -> str:
    return f"{figure.value}\n{figure.interval if figure.interval != MISSING else 'no interval'}"


def _changes_table(a: Any, b: Any) -> Table:
    rows = [
        [".".join(path[2:] if path[:2] == ("model", "variables") else path), _text(old), _text(new)]
        for path, old, new in _changes((), a, b)
    ]
    columns = [Column("Where"), Column("A", "code"), Column("B", "code")]
    return Table(columns, rows, title="What differs", notes=[] if rows else ["The two requests are the same."])


def _changes(path: tuple[str, ...], a: Any, b: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """The smallest parts in which two documents differ."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _changes(path if key == "expr" else (*path, key), a.get(key), b.get(key))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for k, pair in enumerate(zip(a, b, strict=True)):
            yield from _changes((*path, str(k)), *pair)
    elif a != b:
        yield path, a, b


def _text(value: Any) -> str:
    text = MISSING if value is None else expression(value)
    return text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT)
