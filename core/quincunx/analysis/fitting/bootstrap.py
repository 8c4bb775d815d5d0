"""P-values and parameter intervals from a parametric bootstrap that fits each resample again.

Stute, Gonzalez Manteiga and Presedo Quindimil (1993), "Bootstrap based goodness-of-fit tests". Resamples are rounded
as the data was. Large data is tested against smaller resamples, since the statistics have limiting distributions.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quincunx.analysis.fitting.candidate import Candidate
from quincunx.analysis.fitting.data.rounding import RoundingGrid
from quincunx.analysis.fitting.data.sample import Samples
from quincunx.analysis.fitting.distances import distances
from quincunx.analysis.fitting.likelihood import refit
from quincunx.numerics.arrays import Floats

RESAMPLE_SIZE = 1000
"""The most values, or cells of a grid, in one resample."""
BLOCK_VALUES = 2**15
"""The values in a block of resamples, which are fitted together. So many stay in the processor's cache."""
_NOTICEABLE_ROUNDING = 0.05
"""Rounding disturbs an order statistic once the fullest cell's probability, times the root of n, is above this."""


def statistics(
    candidate: Candidate, samples: Samples, params: Floats, grid: RoundingGrid | None, exact: bool
) -> Floats:
    """KS and AD for each sample.

    With `exact`, the far upper tail comes from the survival function, where 1 - CDF would round to 0. Real data can
    lie out there, while resamples from the fit do not.
    """

    def tails(values: Floats) -> tuple[Floats, Floats]:
        below = candidate.cdf(values, params).clip(0, 1)
        above = 1 - below
        if exact and candidate.family.has_own("cdf") and (far := above[0] < 1e-9).any():
            above[:, far] = candidate.evaluate("sf", values[:, far], params).clip(0, 1)
        return below, above

    if grid:
        (start, start_sf), (end, end_sf) = map(tails, grid.edges(samples.values))
        if not candidate.family.discrete:
            first, last = _index_range(candidate, grid)
            index = grid.index(samples.values)
            start[index == first], start_sf[index == first], end[index == last], end_sf[index == last] = 0, 1, 1, 0
    else:
        start, start_sf = end, end_sf = tails(samples.values)
        # A fitted end of the support lies on a value, where AD would be infinite. That value counts as half a rank in.
        low, high = candidate.support(params)
        for column, bound, near, far in ((0, low, start, start_sf), (-1, high, start_sf, start)):
            on_edge = np.abs(samples.values[:, [column]] - bound)[:, 0] < 1e-9 * np.abs(params[:, -1])
            on_edge &= near[:, column] < 1e-9 / samples.size
            near[on_edge, column], far[on_edge, column] = 0.5 / samples.size, 1 - 0.5 / samples.size
    return distances(samples.counts, start, end, start_sf, end_sf)


def _index_range(candidate: Candidate, grid: RoundingGrid) -> tuple[float, float]:
    """The first and last cell that rounded data can reach. A cell on an open end of the support is not one."""
    low, high, closed = candidate.limits
    margin = -1e-6 if closed else 1e-6
    first, last = np.ceil(grid.position(low) + margin), np.floor(grid.position(high) - margin)
    return min(float(first), 0), float(last)


def _has_end_near_data(candidate: Candidate, data: Samples, params: Floats, grid: RoundingGrid) -> bool:
    """Whether a search has put an end of the support so near the data that rounding can carry a value past it."""
    low, high = (np.ravel(end)[0] for end in candidate.support(params))
    gaps = [data.values[0, 0] - low if low > candidate.limits[0] else np.inf]
    gaps += [high - data.values[0, -1] if high < candidate.limits[1] else np.inf]
    return candidate.searched and min(gaps) < 2 * grid.step


@dataclass(frozen=True)
class NullModel:
    """The hypothesis that `n` values came from a candidate with the parameters `truth`, and were rounded to `grid`."""

    candidate: Candidate
    truth: Floats
    n: int
    grid: RoundingGrid | None
    bias: Floats | float = 0.0
    """How far rounding moves the estimates, in unbounded coordinates."""

    @classmethod
    def of(cls, candidate: Candidate, data: Samples, params: Floats, grid: RoundingGrid | None) -> "NullModel":
        """The null model for a fit. Rounding biases a fit, so `truth` is set where rounded values would give `params`.

        That is indirect inference (Gourieroux, Monfort and Renault, 1993). It needs an estimator that moves smoothly
        with the parameters. Where coarse rounding meets one that does not, the cells' own likelihood is searched.
        """
        n = data.size
        null = cls(candidate, params, n, grid)
        if not grid or candidate.family.discrete:
            return null
        fullest_cell = grid.step * np.exp(candidate.log_density(data.values, params).max())
        follows_extreme = candidate.family.uses_order_statistic or _has_end_near_data(candidate, data, params, grid)
        if follows_extreme and fullest_cell * n**0.5 > _NOTICEABLE_ROUNDING:
            grouped = replace(candidate, searched=True, cell=grid.step)
            truth = refit(grouped, data, params)
            return cls(grouped, truth, n, grid) if np.isfinite(truth).all() else null
        size = min(max(n, 1000), 2**14)
        shares = (np.arange(size) + 0.5) / size
        for _ in range(2):
            ideal = candidate.quantile(shares, null.truth)[0]
            exact, rounded = (refit(candidate, Samples.of(x), null.truth) for x in (ideal, null.round(ideal)))
            bias = candidate.unbounded(rounded) - candidate.unbounded(exact)
            truth = candidate.with_fixed(candidate.bounded(candidate.unbounded(params) - bias))
            if not np.isfinite(truth).all() or np.isnan(candidate.support(truth)).any():
                break
            null = cls(candidate, truth, n, grid, bias)
        return null

    def round(self, values: Floats) -> Floats:
        if not self.grid:
            return values
        return self.grid.value(self.grid.index(values).clip(*_index_range(self.candidate, self.grid)))

    @cached_property
    def cells(self) -> tuple[Floats, Floats] | None:
        """The grid's values and probabilities, if they are so few that a resample is best drawn as counts."""
        if not self.grid:
            return None
        rare = 1e-3 / self.n
        first, last = self.grid.index(self.round(self.candidate.quantile(np.array([rare, 1 - rare]), self.truth)[0]))
        if not last - first < min(self.n, RESAMPLE_SIZE):
            return None
        values = self.grid.value(np.arange(first, last + 1))
        below = self.candidate.cdf(self.grid.edges(values[None, :-1])[1], self.truth)[0]
        return values, np.diff(below, prepend=0, append=1).clip(0)

    @property
    def size(self) -> int:
        """The number of values in a resample."""
        return self.n if self.cells else min(self.n, RESAMPLE_SIZE)

    def blocks(self, resamples: int) -> list[int]:
        """How many resamples each block has."""
        rows = min(256, BLOCK_VALUES // (len(self.cells[0]) if self.cells else self.size))
        return [min(rows, resamples - start) for start in range(0, resamples, rows)]

    def draw(self, rows: int, rng: np.random.Generator) -> Samples:
        if self.cells:
            values, shares = self.cells
            return Samples(np.tile(values, (rows, 1)), rng.multinomial(self.n, shares, rows).astype(float))
        draws = np.sort(self.candidate.draw(self.truth[0], (rows, self.size), rng), axis=1)
        return Samples(self.round(draws), np.ones(draws.shape))

    def replicate(self, rows: int, rng: np.random.Generator) -> Floats:
        """For each of `rows` resamples: KS, AD and the fitted parameters."""
        candidate, samples = self.candidate, self.draw(rows, rng)
        params = refit(candidate, samples, self.truth)
        if np.any(self.bias):
            params = candidate.bounded(candidate.unbounded(params) - self.bias)
        return np.hstack([statistics(candidate, samples, params, self.grid, exact=False), params])

    def p_values(self, observed: Floats, replicas: Floats) -> Floats:
        """The p-values of KS and AD. KS is first scaled by its expansion in n, to have one distribution at any size."""

        def scaled(values: Floats, n: int) -> Floats:
            return values * [n**0.5, 1] + [1 / (6 * n**0.5), 0]

        as_far = scaled(replicas, self.size) >= scaled(observed, self.n) - 1e-8
        return (1 + as_far.sum(axis=0)) / (1 + len(replicas))
