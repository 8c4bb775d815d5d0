"""Finds how data was rounded, so that the bootstrap can round its resamples in the same way."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quincunx.analysis.fitting.data.sample import Samples
from quincunx.numerics.arrays import Floats
from quincunx.schemas.fit import DataSummary

_FEWEST_COARSE_VALUES = 5
"""So many values all end in 0 by chance only once in 100,000 times."""


@dataclass(frozen=True)
class RoundingGrid:
    """The values to which data is rounded, numbered from `origin`. Each stands for the cell of values nearest to it.

    They are `step` apart. With `digits`, they also have no more significant digits than that, so the step grows tenfold
    with each power of ten: 98, 99, 100, 110, 120. Digits are counted from `zero`.
    """

    origin: float
    step: float
    digits: int | None = None
    zero: float = 0.0

    def rescaled(self, centre: float, unit: float) -> "RoundingGrid":
        """The same grid for the values `(x - centre) / unit`."""
        origin, zero = (self.origin - centre) / unit, (self.zero - centre) / unit
        return replace(self, origin=origin, step=self.step / unit, zero=zero)

    def position(self, values: Floats | float) -> Floats:
        """Where values lie, in cells from the origin. It is whole for a value on the grid."""
        if not self.digits:
            return (np.asarray(values) - self.origin) / self.step
        return self._cells_from_zero(values) - np.rint(self._cells_from_zero(self.origin))

    def index(self, values: Floats) -> Floats:
        return np.rint(self.position(values))

    def value(self, position: Floats) -> Floats:
        """The inverse of `position`."""
        if not self.digits:
            return self.origin + position * self.step
        cells = position + np.rint(self._cells_from_zero(self.origin))
        per_decade = 9 * 10 ** (self.digits - 1)
        decade = np.floor((np.abs(cells) - 10 ** (self.digits - 1)) / per_decade).clip(0)
        return self.zero + self.step * np.sign(cells) * (np.abs(cells) - decade * per_decade) * 10**decade

    def edges(self, values: Floats) -> tuple[Floats, Floats]:
        """The start and end of the cell of each of the grid's values."""
        if not self.digits:
            return values - self.step / 2, values + self.step / 2
        index = self.index(values)
        return self.value(index - 0.5), self.value(index + 0.5)

    def _cells_from_zero(self, values: Floats | float) -> Floats:
        assert self.digits
        steps = (np.asarray(values) - self.zero) / self.step
        decade = np.floor(np.log10(np.abs(steps).clip(1, 1e300)) - self.digits + 1).clip(0)
        return steps / 10**decade + np.sign(steps) * decade * 9 * 10 ** (self.digits - 1)


def find_grid(data: Samples) -> RoundingGrid | None:
    """The coarsest grid that holds all the values. If none are tied, any rounding is too fine to matter."""
    values = data.values[0]
    if len(values) == data.size:
        return None
    decimal, even = _decimal_step(values), _even_step(values)
    if even and even > 1.5 * (decimal or 0):
        return RoundingGrid(values[0], even)
    return (_significant_digits(values, decimal) or RoundingGrid(values[0], decimal)) if decimal else None


def grid_of(summary: DataSummary) -> RoundingGrid | None:
    return RoundingGrid(summary.min, summary.resolution, summary.significant_digits) if summary.resolution else None


def _significant_digits(values: Floats, step: float) -> RoundingGrid | None:
    """The grid of values that are `step` apart, if the larger ones show that they have a fixed number of digits."""
    unit = 10.0 ** math.floor(math.log10(step) + 1e-9)
    units = np.abs(values / unit)
    if units.max() > 1e15 or (np.abs(units - np.rint(units)) > 0.02).any():
        return None
    whole = np.rint(units).astype(np.int64)
    leading = whole[whole > 0]
    while (ends_in_zero := leading % 10 == 0).any():
        leading = np.where(ends_in_zero, leading // 10, leading)
    digits = len(str(leading.max()))
    is_coarse = whole > 10**digits
    # A few small values can share a step of 2 or 5 by chance, but not many.
    has_wider_step = step > 1.5 * unit and np.count_nonzero(~is_coarse) > 2 * _FEWEST_COARSE_VALUES
    if has_wider_step or np.count_nonzero(is_coarse) < _FEWEST_COARSE_VALUES:
        return None
    return RoundingGrid(values[0], unit, digits)


def _decimal_step(values: Floats) -> float | None:
    """The widest step that is a short decimal, such as 0.1, 0.25 or 5."""
    first = -int(np.floor(np.log10(np.diff(values).min()))) - 1
    for digits in range(max(first, -300), min(first + 7, 300)):
        scaled = values * 10.0**digits
        if np.abs(scaled).max() > 1e14:
            break
        whole = np.rint(scaled)
        allowed = np.minimum(2e-7 * np.abs(scaled) + 1e-9, 0.02)  # For values that were once 32-bit floats.
        if (np.abs(scaled - whole) <= allowed).all() and np.diff(whole).all():
            return float(f"{np.gcd.reduce(np.diff(whole).astype(np.int64))}e{-digits}")
    return None


def _even_step(values: Floats) -> float | None:
    """A step that is no short decimal, as minutes have once they are written as hours."""
    gaps = np.diff(values)
    if len(gaps) < 6 or gaps.min() < 1e-9 * gaps.sum():
        return None
    places = np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).cumsum()
    step = float(gaps.sum() / places[-1])
    return step if np.abs(gaps.cumsum() / step - places).max() < 0.05 else None
