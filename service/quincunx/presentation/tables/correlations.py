"""The tables of correlations that were asked for and achieved."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from quincunx.presentation.rounding import MISSING
from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.schemas.correlation import CorrelationReport

_FEWEST_FOLDED = 4
"""This many pairs of elements, of the same arrays and with the same correlation asked for, share one row."""


class _Pair(NamedTuple):
    group: CorrelationReport
    i: int
    j: int


def alike_groups(groups: Sequence[CorrelationReport]) -> list[list[CorrelationReport]]:
    """Arrays that are correlated element by element give a group for each element. This brings those together."""
    found: dict[tuple[object, ...], list[CorrelationReport]] = {}
    for group in groups:
        found.setdefault((group.kind, group.method, group.family, *map(_variable, group.variables)), []).append(group)
    return list(found.values())


def correlation_table(*groups: CorrelationReport) -> Table:
    """A row for each pair of variables, in one group or in alike ones. Those asked to be correlated come first."""
    alike: dict[tuple[str, str, float], list[_Pair]] = {}
    for group in groups:
        names = [_variable(name) for name in group.variables]
        for i, j in combinations(range(len(names)), 2):
            alike.setdefault((names[i], names[j], group.requested[i][j]), []).append(_Pair(group, i, j))
    rows: list[list[_Pair]] = []
    for key in sorted(alike, key=lambda key: not key[2]):
        rows += [alike[key]] if len(alike[key]) >= _FEWEST_FOLDED else [[pair] for pair in alike[key]]
    family = f", with the family {groups[0].family}" if groups[0].family else ""
    note = f"{groups[0].kind.title()} correlations, imposed by the method {groups[0].method}{family}."
    return Table([Column("Pair"), *numbers("Asked for", "Repaired", "Achieved")], rows, _write_row, notes=[note])


def _write_row(pairs: list[_Pair]) -> list[str]:
    first, second = (pairs[0].group.variables[k] for k in (pairs[0].i, pairs[0].j))
    title = f"{first}, {second}"
    if len(pairs) > 1:
        title = f"{' and '.join(dict.fromkeys(map(_variable, (first, second))))}: {len(pairs):,} pairs of elements"
    return [
        title,
        _span([group.requested[i][j] for group, i, j in pairs]),
        _span([group.repaired[i][j] for group, i, j in pairs if group.repaired]),
        _span([matrix[i][j] for group, i, j in pairs if (matrix := getattr(group.achieved, group.kind))]),
    ]


def _span(coefficients: Sequence[float | None]) -> str:
    if not (known := [r for r in coefficients if r is not None]):
        return MISSING if coefficients else ""
    return " to ".join(dict.fromkeys(f"{r:z.3f}" for r in (min(known), max(known))))


def _variable(name: str) -> str:
    return name.partition("[")[0]
