"""Order statistics of all replicates together, found by searching their sorted runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from quincunx.engine.statistics.runs import SortedRuns, count_up_to
from quincunx.numerics.arrays import Flags, Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.numerics.pointers import floats

_VALUES, _CUMULATIVE, _EXCESSES, _SIZE, _LINEAR = range(5)
"""The columns of a table of runs. The first three are addresses, or 0 where there is no such array."""
_MOST_MERGED = 2**15
"""Up to so many trials, one more sort costs less than the hundred searches of 32 runs that a summary needs."""
_INTERPOLATED_ROUNDS = 6
"""A search guesses by interpolation this often, and then bisects, which bounds its time for any data."""


class Ranks:
    """Answers questions of rank for several quantities. Points and levels are by quantity, or the same for all."""

    def __init__(self, runs: Sequence[SortedRuns], totals: Floats, weighted: bool) -> None:
        """`totals` has each quantity's whole weight. Unless `weighted`, every weight is a count of trials."""
        self._runs, self._totals, self._weighted = runs, np.ascontiguousarray(totals), weighted
        self._table = np.concatenate([_table(piece) for piece in runs], axis=1)
        """By quantity, replicate and column. It points into `_runs`, which keeps that memory alive."""

    def merged(self) -> "Ranks":
        """Ranks that give the same pooled answers, sooner if there are many. They may have only one replicate."""
        sizes = self._table[..., _SIZE].sum(axis=1, keepdims=True)
        if self._table[..., _CUMULATIVE].any() or sizes.max() > _MOST_MERGED:
            return self
        values = _concatenated(self._table, sizes.max())
        values.sort()
        return Ranks([SortedRuns.in_rows(values, sizes)], self._totals, self._weighted)

    def _each(self, points: ArrayLike) -> Floats:
        points = np.asarray(points, float)
        return np.tile(points, (len(self._table), 1)) if points.ndim == 1 else np.ascontiguousarray(points)

    def masses(self, points: ArrayLike, inclusive: bool = True) -> Floats:
        """By quantity, point and replicate: the weight at or below the point (or only below it)."""
        return _masses(self._table, self._each(points), inclusive)

    def values_at(self, levels: ArrayLike) -> Floats:
        """By quantity and level: the least value with that share of the weight at or below it."""
        return _select_each(self._table, self._each(levels) * self._totals[:, None], self._totals)

    def from_end(self, upper: Flags, places: Floats, trials: Floats) -> Floats:
        """By quantity and place: the value that is so many trials from the `upper` or the lower end, counted from 1.

        `trials` is how many the quantity's are worth. A place of NaN gives NaN.
        """
        if self._table[..., _CUMULATIVE].any():
            shares = (places - 0.5) / trials[:, None]
            return self.values_at(np.where(upper[:, None], 1 - shares, shares))
        known = np.nan_to_num(places).astype(np.int64)
        outermost = _outermost(self._table, upper, known.max(axis=1))
        outermost.sort()
        found = np.take_along_axis(outermost, known - 1, axis=1)
        return np.where(known > 0, np.where(upper[:, None], -found, found), np.nan)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Interpolated between order statistics exactly as `numpy.quantile` does, unless trials are weighted."""
        if self._weighted:
            return self.values_at(levels)
        position = (self._totals[:, None] - 1) * self._each(levels)
        before = np.floor(position)
        low, high = (_select_each(self._table, before + step, self._totals) for step in (1, 2))
        share = position - before
        return np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))

    def excess(self, points: Floats) -> Floats:
        """By quantity and replicate: the weighted sum of max(value - point, 0), for one point for each quantity."""
        return _excesses(self._table, np.ascontiguousarray(points))

    def atoms(self, k: int, most: int) -> tuple[Floats, Floats] | None:
        """Quantity k's distinct values and the share of the weight at each, unless there are more than `most`."""
        found = np.empty(most + 1)
        if self._table[k, :, _LINEAR].any() or (count := _atoms(self._table[k], found)) > most:
            return None
        reached = _masses(self._table[k : k + 1], found[None, :count], True)[0].sum(axis=1)
        return found[:count], np.diff(reached, prepend=0.0) / self._totals[k]


def _table(runs: SortedRuns) -> Indices:
    table = np.zeros((*runs.starts.shape, 5), np.int64)
    for column, array in enumerate((runs.values, runs.cumulative, runs.excesses)):
        if array.size:
            table[..., column] = array.ctypes.data + array.itemsize * runs.starts
    table[..., _SIZE], table[..., _LINEAR] = runs.sizes, runs.linear
    return table


@kernel()
def _concatenated(table: Indices, width: int) -> Floats:
    """Each quantity's values in one row, which is filled up with infinity."""
    values = np.empty((len(table), 1, width))
    for k in range(len(table)):
        at = 0
        for r in range(table.shape[1]):
            run, out = floats(table[k, r, _VALUES], table[k, r, _SIZE]), values[k, 0, at:]
            for j in range(run.size):
                out[j] = run[j]
            at += run.size
        values[k, 0, at:] = np.inf
    return values


@kernel()
def _beyond_a_bound(table: Indices, upper: bool, depth: int, counts: Indices) -> float:
    """A bound that at least `depth` values reach. `counts` gets how many of each run pass it, up to the depth.

    Each run offers its share of the depth, and the bound is the innermost of all those values.
    """
    share, bound = depth / table[:, _SIZE].sum(), np.inf if upper else -np.inf
    for r in range(len(table)):
        values = floats(table[r, _VALUES], table[r, _SIZE])
        counts[r] = min(int(share * values.size) + 1, values.size)
        if counts[r]:
            bound = min(bound, values[values.size - counts[r]]) if upper else max(bound, values[counts[r] - 1])
    for r in range(len(table)):
        size = table[r, _SIZE]
        hint = size - counts[r] if upper else counts[r]
        before = count_up_to(floats(table[r, _VALUES], size), bound, upper, 0, size, hint)
        counts[r] = min(size - before if upper else before, depth)
    return bound


@kernel()
def _outermost(tables: Indices, upper: Flags, depths: Indices) -> Floats:
    """At least its depth of each quantity's lowest values, or of its highest with their signs turned, in no order."""
    counts, bounds = np.zeros(tables.shape[:2], np.int64), np.zeros(len(tables))
    for k in range(len(tables)):
        if depths[k]:
            bounds[k] = _beyond_a_bound(tables[k], upper[k], depths[k], counts[k])
    found = np.empty((len(tables), max(counts.sum(axis=1).max(), depths.max(), 1)))
    for k in range(len(tables)):
        at, sign = 0, -1.0 if upper[k] else 1.0
        for r in range(tables.shape[1]):
            skipped = tables[k, r, _SIZE] - counts[k, r] if upper[k] else 0
            values, out = floats(tables[k, r, _VALUES] + 8 * skipped, counts[k, r]), found[k, at:]
            for j in range(values.size):
                out[j] = sign * values[j]
            at += values.size
        found[k, at:] = sign * bounds[k]
    return found


@kernel(inlined=True)
def _mass(table: Indices, r: int, count: int, x: float) -> float:
    """The weight of run r up to `x`, which has `count` of its values before it."""
    if not table[r, _CUMULATIVE] or not count:
        return float(count)
    size = table[r, _SIZE]
    values, cumulative = floats(table[r, _VALUES], size), floats(table[r, _CUMULATIVE], size)
    if not table[r, _LINEAR] or count == size:
        return cumulative[count - 1]
    share = (x - values[count - 1]) / (values[count] - values[count - 1])
    return cumulative[count - 1] + share * (cumulative[count] - cumulative[count - 1])


@kernel()
def _masses(tables: Indices, points: Floats, inclusive: bool) -> Floats:
    found, counts = np.empty((*points.shape, tables.shape[1])), np.zeros(points.shape[1], np.int64)
    for k in range(len(tables)):
        table = tables[k]
        for r in range(len(table)):
            size = table[r, _SIZE]
            for j in range(counts.size):  # Replicates are alike, so the last one's count is a good hint.
                counts[j] = count_up_to(floats(table[r, _VALUES], size), points[k, j], inclusive, 0, size, counts[j])
                found[k, j, r] = _mass(table, r, counts[j], points[k, j])
    return found


@kernel()
def _excesses(tables: Indices, points: Floats) -> Floats:
    found = np.zeros(tables.shape[:2])
    for k in range(len(tables)):
        table, x = tables[k], points[k]
        for r in range(len(table)):
            size = table[r, _SIZE]
            values = floats(table[r, _VALUES], size)
            count = count_up_to(values, x, True, 0, size, size // 2)
            if not table[r, _LINEAR]:
                for j in range(count, size):
                    found[k, r] += (values[j] - x) * (_mass(table, r, j + 1, x) - _mass(table, r, j, x))
            elif count < size:
                excesses, before = floats(table[r, _EXCESSES], size), max(count - 1, 0)
                share = (x - values[before]) / (values[count] - values[before]) if count else 0.0
                found[k, r] = excesses[before] + share * (excesses[count] - excesses[before])
    return found


@kernel()
def _select(table: Indices, target: float, total: float, low: Indices, high: Indices, counts: Indices) -> float:
    """The least value at which the pooled weight reaches `target`.

    The answer lies in some run r at a position from `low[r]` to `high[r]`. Each round takes a pivot from the widest
    of those brackets, weighs what lies at or below it in all runs, and narrows every bracket to the side that remains.
    """
    for r in range(len(table)):
        low[r], high[r] = 0, table[r, _SIZE]
    best, below, above, rounds = np.inf, 0.0, total, 0
    while True:
        widest = 0
        for r in range(len(table)):
            widest = r if high[r] - low[r] > high[widest] - low[widest] else widest
        width = high[widest] - low[widest]
        if width <= 0:
            break
        guessing = rounds < _INTERPOLATED_ROUNDS and above > below
        share = min(max((target - below) / (above - below), 0.0), 1.0) if guessing else 0.5
        pivot = floats(table[widest, _VALUES], high[widest])[low[widest] + min(int(share * width), width - 1)]
        mass = 0.0
        for r in range(len(table)):
            hint = low[r] + int(share * (high[r] - low[r]))
            counts[r] = count_up_to(floats(table[r, _VALUES], table[r, _SIZE]), pivot, True, low[r], high[r], hint)
            mass += _mass(table, r, counts[r], pivot)
        if mass >= target:
            best, above = pivot, mass
            for r in range(len(table)):
                high[r] = count_up_to(floats(table[r, _VALUES], high[r]), pivot, False, low[r], counts[r], counts[r])
        else:
            below = mass
            for r in range(len(table)):
                low[r] = counts[r]
        rounds += 1
    before, reached = -np.inf, 0.0
    for r in range(len(table)):
        before = max(before, floats(table[r, _VALUES], low[r])[low[r] - 1]) if low[r] else before
        reached += _mass(table, r, low[r], best)
    if best == np.inf:
        return before
    # Between two neighbouring values, only runs of knots gain weight, and they do so evenly.
    return before + (best - before) * (target - below) / (reached - below) if reached > target > below else best


@kernel()
def _select_each(tables: Indices, targets: Floats, totals: Floats) -> Floats:
    found, scratch = np.full(targets.shape, np.nan), np.empty((3, tables.shape[1]), np.int64)
    low, high, counts = scratch[0], scratch[1], scratch[2]
    for k in range(len(tables)):
        table, size = tables[k], tables[k, 0, _SIZE]
        for j in range(targets.shape[1]):
            if not (np.isfinite(targets[k, j]) and totals[k] > 0):
                continue
            if len(table) == 1 and not table[0, _CUMULATIVE]:
                found[k, j] = floats(table[0, _VALUES], size)[int(min(max(np.ceil(targets[k, j]), 1), size)) - 1]
            else:
                found[k, j] = _select(table, targets[k, j], totals[k], low, high, counts)
    return found


@kernel()
def _atoms(table: Indices, found: Floats) -> int:
    """Put the least distinct values of all runs in `found`, and count them."""
    at = np.zeros(len(table), np.int64)
    for count in range(found.size):
        least = np.inf
        for r in range(len(table)):
            if at[r] < table[r, _SIZE]:
                least = min(least, floats(table[r, _VALUES], table[r, _SIZE])[at[r]])
        if least == np.inf:
            return count
        found[count] = least + 0.0
        for r in range(len(table)):
            size = table[r, _SIZE]
            at[r] = count_up_to(floats(table[r, _VALUES], size), least, True, at[r], size, at[r])
    return found.size
