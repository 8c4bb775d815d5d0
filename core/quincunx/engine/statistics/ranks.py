"""Order statistics of all replicates together, found by searching their sorted runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from quincunx.engine.statistics.runs import SortedRuns, count_up_to
from quincunx.numerics.arrays import Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.numerics.pointers import borrowed, floats

_VALUES, _CUMULATIVE, _EXCESSES, _SIZE, _LINEAR = range(5)
"""The columns of a table of runs. The first three are addresses, or 0 where there is no such array."""
_MOST_MERGED = 2**15
"""Up to so many trials, one more sort costs less than the hundred searches of 32 runs that a summary needs."""
_WINDOW_FOR_A_TARGET = 256
"""Sorting so many values takes about as long as one search."""
_INTERPOLATED_ROUNDS = 6
"""A search guesses by interpolation this often, and then bisects, which bounds its time for any data."""


class Ranks:
    """Answers questions of rank for several quantities. Points and levels are by quantity, or the same for all."""

    def __init__(self, runs: Sequence[SortedRuns], totals: Floats, weighted: bool) -> None:
        """`totals` has each quantity's whole weight. Unless `weighted`, every weight is a count of trials."""
        self._runs, self._totals, self._weighted = runs, np.ascontiguousarray(totals), weighted
        self._table = np.concatenate([_table(piece) for piece in runs], axis=1)
        """By quantity, replicate and column. It points into `_runs`, which keeps that memory alive."""
        self._is_plain = not any(piece.cumulative.size for piece in runs)
        """Whether each value is one trial."""

    def merged(self) -> "Ranks":
        """Ranks that give the same pooled answers, sooner if there are many. They may have only one replicate."""
        sizes = self._table[..., _SIZE].sum(axis=1, keepdims=True)
        if not self._is_plain or sizes.max() > _MOST_MERGED:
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
        return self._reaching(self._each(levels) * self._totals[:, None])

    def _reaching(self, targets: Floats) -> Floats:
        """By quantity and target: the least value with that much weight at or below it. NaN gives NaN.

        Where the targets are trials near each other, it is quicker to sort all that lies between than to search.
        """
        if self._table.shape[1] > 1 and self._is_plain:
            window, places = _window(self._table, targets)
            if window.size:
                window.sort()
                return np.where(places < 0, np.nan, np.take_along_axis(window, places, axis=1))
        return _select_each(self._table, targets, self._totals)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Interpolated between order statistics exactly as `numpy.quantile` does, unless trials are weighted."""
        if self._weighted:
            return self.values_at(levels)
        position = (self._totals[:, None] - 1) * self._each(levels)
        before = np.floor(position)
        low, high = np.hsplit(self._reaching(np.hstack([before + 1, before + 2])), 2)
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
def _bracket(table: Indices, first: int, last: int, starts: Indices, ends: Indices) -> tuple[float, float]:
    """Two values between which the trials of ranks `first` to `last` lie, counted from 1.

    They are the outermost of the runs' own values at those shares. `starts` and `ends` get the stretch of each run
    that lies strictly between them.
    """
    trials, low, high = table[:, _SIZE].sum(), np.inf, -np.inf
    for r in range(len(table)):
        values = floats(table[r, _VALUES], table[r, _SIZE])
        starts[r], ends[r] = (first - 1) * values.size // trials, (last * values.size + trials - 1) // trials
        if values.size:
            low, high = min(low, values[starts[r]]), max(high, values[ends[r] - 1])
    for r in range(len(table)):
        values = floats(table[r, _VALUES], table[r, _SIZE])
        starts[r] = count_up_to(values, low, True, 0, values.size, starts[r])
        ends[r] = count_up_to(values, high, False, starts[r], values.size, ends[r])
    return low, high


@kernel()
def _window(tables: Indices, targets: Floats) -> tuple[Floats, Indices]:
    """For each quantity, the values around its targets in no order, and where each target stands once they are sorted.

    A target that has no value gets the place -1. The window is empty if it would be too wide to be of use.
    """
    tables = borrowed(tables)
    count, most = len(tables), _WINDOW_FOR_A_TARGET * (targets.shape[1] + 1)
    starts, ends = np.zeros(tables.shape[:2], np.int64), np.zeros(tables.shape[:2], np.int64)
    places, bounds, width = np.full(targets.shape, -1), np.zeros((count, 2)), 2
    for k in range(count):
        trials, first, last = tables[k, :, _SIZE].sum(), 2**62, 0
        for j in range(targets.shape[1]):
            if trials and np.isfinite(targets[k, j]):
                places[k, j] = min(max(np.ceil(targets[k, j]), 1), trials)
                first, last = min(first, places[k, j]), max(last, places[k, j])
        if last and last - first < most:
            bounds[k, 0], bounds[k, 1] = _bracket(tables[k], first, last, starts[k], ends[k])
        width = max(width, last - first + 1, ends[k].sum() - starts[k].sum() + 2)
        if width > most:
            return np.empty((count, 0)), places
    window = np.empty((count, width))
    for k in range(count):
        row, at, below = window[k], 1, starts[k].sum()
        row[0] = bounds[k, 0]
        for r in range(tables.shape[1]):
            values = floats(tables[k, r, _VALUES] + 8 * starts[k, r], ends[k, r] - starts[k, r])
            for j in range(values.size):
                row[np.uint64(at + j)] = values[j]
            at += values.size
        row[at:] = bounds[k, 1]
        for j in range(targets.shape[1]):
            places[k, j] = min(max(places[k, j] - below, 0), at) if places[k, j] > 0 else -1
    return window, places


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
    tables = borrowed(tables)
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
    tables = borrowed(tables)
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
