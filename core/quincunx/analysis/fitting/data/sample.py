"""Data as the estimators see it: sorted values with counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quincunx.numerics.arrays import Flags, Floats


@dataclass(frozen=True)
class Samples:
    """Samples of equal size, one in each row, as sorted values and how often each occurs. A count may be 0."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, data: Floats) -> "Samples":
        values, counts = np.unique(data, return_counts=True)
        return cls(values[None], counts[None].astype(float))

    @cached_property
    def size(self) -> int:
        return round(self.counts[0].sum())

    def mean(self, terms: Floats) -> Floats:
        """The mean of a function of the values, as a column."""
        return np.einsum("ij,ij->i", terms, self.counts)[:, None] / self.size

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, with divisor n."""
        mean = self.mean(self.values)
        return mean, self.mean((self.values - mean) ** 2)

    def extremes(self) -> tuple[Floats, Floats]:
        seen = self.counts > 0
        return (
            self.values.min(axis=1, where=seen, initial=np.inf, keepdims=True),
            self.values.max(axis=1, where=seen, initial=-np.inf, keepdims=True),
        )

    def with_values(self, values: Floats) -> "Samples":
        return Samples(values, self.counts)

    def at_ranks(self, ranks: Floats) -> Floats:
        """Order statistics of the first sample, counted from 0."""
        return self.values[0, np.searchsorted(self.counts[0].cumsum(), ranks, side="right")]

    def thinned(self, size: int) -> "Samples":
        """The first sample reduced to about `size` weighted quantiles, with the same extremes and total count."""
        if self.values.shape[1] <= size:
            return self
        inner = np.full(size, (self.size - 2) / size)
        counts = np.concatenate([[1], inner, [1]])
        return Samples(self.at_ranks(counts.cumsum() - counts / 2)[None], counts[None])

    def rescaled(self, centre: float, unit: float) -> "Samples":
        """The same observations as `(x - centre) / unit`."""
        return self.with_values((self.values - centre) / unit)

    def first(self) -> "Samples":
        return Samples(self.values[:1], self.counts[:1])

    @property
    def exact(self) -> "Samples":
        """The values that are not censored."""
        return self


@dataclass(frozen=True)
class IncompleteSample(Samples):
    """One sample that is censored, truncated or both.

    Each distinct observation lies from `low` to `high`, which are equal if it is exact, and occurs `weights` times. The
    inherited `values` are stand-ins, good only for starting a search: an observation's midpoint, or its finite end.
    """

    low: Floats
    high: Floats
    weights: Floats
    lower: float
    upper: float
    """Values outside `lower` and `upper` were never recorded. They are infinite if there is no such limit."""

    @classmethod
    def between(cls, low: Floats, high: Floats, weights: Floats, lower: float, upper: float) -> "IncompleteSample":
        """The sample of these observations, with equal ones merged."""
        finite_low, finite_high = np.where(np.isfinite(low), low, high), np.where(np.isfinite(high), high, low)
        values, where = np.unique(finite_low / 2 + finite_high / 2, return_inverse=True)
        counts = np.bincount(where, weights).astype(float)
        order = np.lexsort((high, low))
        low, high = low[order], high[order]
        starts = np.flatnonzero(np.append(True, (low[1:] != low[:-1]) | (high[1:] != high[:-1])))
        merged = np.add.reduceat(weights[order], starts)
        return cls(values[None], counts[None], low[starts], high[starts], merged, lower, upper)

    @cached_property
    def is_exact(self) -> Flags:
        return np.equal(self.low, self.high)

    @cached_property
    def exact(self) -> Samples:
        return Samples(self.low[None, self.is_exact], self.weights[None, self.is_exact])

    @cached_property
    def censored(self) -> tuple[Floats, Floats, Floats]:
        """The bounds and weights of the censored observations, with the bounds brought within the truncation."""
        chosen = ~self.is_exact
        return self.low[chosen].clip(min=self.lower), self.high[chosen].clip(max=self.upper), self.weights[chosen]

    @property
    def is_censored(self) -> bool:
        return not self.is_exact.all()

    @property
    def is_truncated(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    def first(self) -> "IncompleteSample":
        return self

    def rescaled(self, centre: float, unit: float) -> "IncompleteSample":
        values, low, high = ((each - centre) / unit for each in (self.values, self.low, self.high))
        lower, upper = (self.lower - centre) / unit, (self.upper - centre) / unit
        return IncompleteSample(values, self.counts, low, high, self.weights, lower, upper)

    def thinned(self, size: int) -> "IncompleteSample":
        """About `size` weighted observations. Each kind is thinned alone, so that a scarce one keeps its detail."""
        if len(self.weights) <= size:
            return self
        kinds = np.select([self.is_exact, np.isinf(self.low), np.isinf(self.high)], [0, 1, 2], 3)
        present, weights = np.unique(kinds), np.zeros(len(kinds))
        for kind in present:
            places = np.flatnonzero(kinds == kind)
            kept = Samples(places[None].astype(float), self.weights[None, places]).thinned(size // len(present))
            np.add.at(weights, kept.values[0].astype(int), kept.counts[0])
        used = weights > 0
        return self.between(self.low[used], self.high[used], weights[used], self.lower, self.upper)

    def in_unit_cells(self) -> "IncompleteSample":
        """The sample as whole numbers, each of which stands for the unit around it. All bounds include their ends."""
        low, high = np.ceil(self.low) - 0.5, np.floor(self.high) + 0.5
        return self.between(low, high, self.weights, np.ceil(self.lower) - 0.5, np.floor(self.upper) + 0.5)
