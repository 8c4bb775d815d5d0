"""Tables that make the inverse CDF of any law with fixed parameters one look-up."""

import math
import operator
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, reduce

import numpy as np
from cachetools import LRUCache, cached

from quincunx.distributions.scipy.laws import ScipyLaw
from quincunx.distributions.scipy.three_point import PertLaw
from quincunx.engine.sampling import pert
from quincunx.engine.sampling.lookup import HEAD, LEAST, LINES, NORMAL, SMOOTH, STEPS, look_up
from quincunx.engine.sampling.smooth_table import ERROR, Tolerance, normal_table, smooth_table
from quincunx.graph.laws import Law
from quincunx.numerics.arrays import Flags, Floats, Indices
from quincunx.schemas.errors import RunError

__all__ = ["MOST_PERT_TABLES", "LookupTable", "inverse_table", "look_up", "normal_cdf_table", "pert_grid"]

_LISTED = 2**16  # integers in a guide table; beyond them, the CDF is smooth enough to interpolate
_PORTION = 1024
_MOST_VALUES = 2**23
_CACHE_BYTES = 2**27
MOST_PERT_TABLES = 128
"""Further PERTs are interpolated in each trial: that is slower, but so many tables would not stay in the cache."""


@dataclass(frozen=True, eq=False)
class LookupTable:
    """The first two arguments of `look_up`."""

    kind: int
    data: Floats


def inverse_table(law: Law, seconds: float) -> LookupTable:
    """The law's quantile function, to 1e-9 in u or the resolution of x. Fails if it takes more than `seconds`."""
    return _interpolated_pert(law.mode) if isinstance(law, PertLaw) else _remembered(law, seconds)


@cached(
    LRUCache(_CACHE_BYTES, getsizeof=lambda table: table.data.nbytes),
    key=lambda law, seconds: law,
    lock=threading.Lock(),
)
def _remembered(law: Law, seconds: float) -> LookupTable:
    return _build(law, seconds)


@lru_cache(maxsize=MOST_PERT_TABLES)
def _interpolated_pert(mode: float) -> LookupTable:
    """These are quick to make, so only one model's worth is kept."""
    shares = {pert.first_neighbour(mode) + k: pert.weight(mode, k) for k in range(pert.NEIGHBOURS)}
    data = reduce(operator.iadd, (share * _pert_table(k) for k, share in shares.items() if share))
    data[:HEAD] = (0, 1, 0, 0)
    return LookupTable(SMOOTH, data)


@cache
def _pert_table(k: int) -> Floats:
    mode = float(pert.MODES[k])
    data = _build(ScipyLaw("beta", (1 + 4 * mode, 5 - 4 * mode)), math.inf).data
    assert not data[2], "Tables with split rows cannot be added."
    return data


@cache
def pert_grid() -> Indices:
    """The address and the size of each table on the grid of modes, as `pert.look_up` takes them."""
    tables = map(_pert_table, range(pert.MODES.size))
    return np.array([(table.ctypes.data, table.size) for table in tables], np.int64).ravel()


@cache
def normal_cdf_table() -> LookupTable:
    """With it `look_up` takes z and gives the normal CDF, kept from 2**-53 to 1 - 2**-53."""
    return LookupTable(NORMAL, normal_table())


def _build(law: Law, seconds: float) -> LookupTable:
    timed = _Timed(law, seconds)
    if law.atoms is not None:
        return LookupTable(STEPS, _steps_table(law.atoms, law.cdf(law.atoms)))
    if law.corners is not None:
        return LookupTable(LINES, _steps_table(*law.corners))
    if law.discrete:
        return LookupTable(STEPS, _integer_table(law, timed))
    data = smooth_table(timed.quantile, law.support, _tolerance(law))
    # At some extreme shapes, scipy's quantiles are smooth and wrong.
    u, x = np.array([0.01, 0.3, 0.7, 0.99]), np.empty(4)
    look_up(SMOOTH, data, u, x)
    slack = 1e-14 * np.where(np.isfinite(x), np.abs(x), 0) + 1e-299
    below, above = timed.call(law.cdf, np.stack([x - slack, x + slack]))
    if (((below > u + 1e-6) | (above < u - 1e-6)) & np.isfinite(x)).any():
        raise _inaccurate(law)
    return LookupTable(SMOOTH, data)


def _inaccurate(law: Law) -> RunError:
    return RunError("inaccurate", f"{law.name} cannot be sampled accurately with these parameters.")


class _Timed:
    """A law's functions, called on portions between which the clock is read."""

    def __init__(self, law: Law, seconds: float):
        self._law, self._seconds, self._deadline = law, seconds, time.monotonic() + seconds
        self._count = 0

    def call(self, function: Callable[[Floats], Floats], arguments: Floats) -> Floats:
        flat, values = arguments.ravel(), np.empty(arguments.size)
        for start in range(0, flat.size, _PORTION):
            if time.monotonic() > self._deadline:
                detail = f"{self._law.name} with these parameters is too slow to sample within {self._seconds:g} s."
                raise RunError("too_slow", detail)
            values[start : start + _PORTION] = function(flat[start : start + _PORTION])
        self._count += flat.size
        if np.isnan(values).any() or self._count > _MOST_VALUES:
            raise _inaccurate(self._law)
        return values.reshape(arguments.shape)

    def quantile(self, w: Floats, upper: Flags) -> Floats:
        x = np.empty(w.shape)
        x[~upper], x[upper] = self.call(self._law.ppf, w[~upper]), self.call(self._law.isf, w[upper])
        return x

    def cumulative(self, values: Floats, median: float) -> Floats:
        below, above = np.split(values, [np.searchsorted(values, median)])
        return np.concatenate([self.call(self._law.cdf, below), 1 - self.call(self._law.sf, above)])


def _tolerance(law: Law, exempt: tuple[float, float] = (1, 0)) -> Tolerance:
    """Also a millionth of the probability in an endless tail. Any error will do between the `exempt` values of u."""
    floors = np.where(np.isfinite(law.support), 1e-11, 0)

    def tolerance(start: Floats, end: Floats, upper: Flags) -> Floats:
        allowed = np.clip(1e-6 * start, np.where(upper, floors[1], floors[0]), ERROR)
        if exempt[0] < exempt[1]:
            allowed[(np.where(upper, 1 - end, start) >= exempt[0]) & (np.where(upper, 1 - start, end) <= exempt[1])] = 1
        return allowed

    return tolerance


def _steps_table(values: Floats, cumulative: Floats) -> Floats:
    cells = 2 ** min(max(11, math.ceil(math.log2(16 * values.size))), 20)
    cumulative = np.maximum.accumulate(np.append(np.minimum(cumulative[:-1], 1), 1))
    guide = HEAD + cells + 1 + 2 * np.searchsorted(cumulative, np.arange(cells + 1) / cells).astype(np.uint64)
    head = np.zeros(HEAD)
    head[:2] = cells, values.size
    return np.concatenate([head, guide.view(np.float64), np.column_stack([cumulative, values]).ravel()])


def _integer_table(law: Law, timed: _Timed) -> Floats:
    """List the integers in reach or, if they are too many, those around the median, and interpolate the others."""
    first, median, last = timed.quantile(np.array([[LEAST], [0.5], [LEAST]]), np.array([False, False, True]))[:, 0]
    if last - first < _LISTED:
        values = first + np.arange(last - first + 1)
        return _steps_table(values, timed.cumulative(values, median))

    def joined(w: Floats, upper: Flags) -> Floats:
        """The inverse of the CDF with its steps joined by straight lines."""
        k = timed.quantile(w, upper)
        for tail, rows in (law.cdf, ~upper), (law.sf, upper):
            at, before = timed.call(tail, k[rows]), timed.call(tail, k[rows] - 1)
            k[rows] -= np.clip(np.nan_to_num((at - w[rows]) / (at - before)), 0, 1)
        return k

    start = max(first, min(median - _LISTED // 2, last - _LISTED + 1))
    values = start + np.arange(-1, _LISTED + 1)
    cumulative = timed.cumulative(values, median)
    values[[0, -1]] = np.nan
    rest = smooth_table(joined, (first - 0.5, last), _tolerance(law, (cumulative[0], cumulative[-2])))
    return np.concatenate([_steps_table(values, cumulative), rest])
