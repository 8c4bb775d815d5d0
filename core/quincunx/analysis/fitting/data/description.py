"""The data on its own: summaries with intervals, and points for charts."""

import numpy as np
from scipy import stats

from quincunx.analysis.fitting.data.rounding import RoundingGrid
from quincunx.analysis.fitting.data.sample import Samples
from quincunx.engine.context import Context
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Estimate, Histogram
from quincunx.schemas.fit import DataSummary, Points

PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)
CHART_POINTS = 200
MOMENT_RESAMPLE_SIZE = 10_000
"""The most values in a resample for the mean and std. Studentised statistics hardly change beyond it."""
_SIZE_FOR_MEAN, _SIZE_FOR_STD = (0, 10), (20, 100)
"""An interval needs `a + b * skewness**2` values, a rule of the form of Cochran's. A smaller sample has seen too little
of a long tail, and its interval falls short of the truth. The constants come from simulation."""


def describe(
    data: Samples, counts: bool, grid: RoundingGrid | None, resamples: int, rng: np.random.Generator, context: Context
) -> DataSummary:
    values = np.repeat(data.values[0], data.counts[0].astype(int))
    n = len(values)
    ranks = chart_ranks(n)
    steps = np.unique(values[ranks]) if data.values.size > CHART_POINTS else data.values[0]
    mean, std = _mean_and_std(values, resamples, rng, context)
    return DataSummary(
        kind="counts" if counts else "continuous",
        resolution=grid.step if grid else None,
        significant_digits=grid.digits if grid else None,
        min=values[0],
        max=values[-1],
        mean=mean,
        std=std,
        percentiles=_percentiles(values),
        histogram=histogram(values, grid.step if grid else None),
        ecdf=Points(values=steps.tolist(), probabilities=(values.searchsorted(steps, side="right") / n).tolist()),
        qq=Points(values=values[ranks].tolist(), probabilities=((ranks + 0.5) / n).tolist()),
    )


def estimate(value: float, se: float, low: float, high: float) -> Estimate:
    """An estimate without the parts that are not finite."""
    ci = (min(low, value), max(high, value)) if np.isfinite([low, high]).all() else None
    return Estimate(value=value, se=se if np.isfinite(se) else None, ci=ci)


def central(replicas: Floats) -> Floats:
    """The order statistics between which one more replica would fall with probability 0.95."""
    outside = max(int(0.025 * (len(replicas) + 1)), 1)
    return np.sort(replicas, axis=0)[[outside - 1, -outside]]


def chart_ranks(n: int) -> np.ndarray:
    """Every rank, or a selection that is denser in the tails."""
    if n <= CHART_POINTS:
        return np.arange(n)
    reach = stats.norm.isf(0.5 / n)
    return np.unique((stats.norm.cdf(np.linspace(-reach, reach, CHART_POINTS)) * n).astype(int))


def _mean_and_std(values: Floats, resamples: int, rng: np.random.Generator, context: Context) -> list[Estimate]:
    """Bootstrap-t intervals (Efron and Tibshirani, 1993, chapter 12); for the std, on the log scale."""
    n, centre, unit = len(values), values[len(values) // 2], values[-1] - values[0]
    x = (values - centre) / unit
    size = min(n, MOMENT_RESAMPLE_SIZE)
    rows = 2**16 // size
    (point,), (se,) = _studentised(x[None])
    pivots = []
    for start in range(0, resamples, rows):
        context.progress(start / resamples)
        points, errors = _studentised(x[rng.integers(n, size=(min(rows, resamples - start), size))])
        pivots.append((points - point) / errors)
    high, low = point - se * central(np.nan_to_num(np.vstack(pivots), nan=-np.inf, posinf=np.inf, neginf=-np.inf))
    squared_skewness = np.mean(stats.zscore(x) ** 3) ** 2
    for k, (least, per_skewness) in enumerate((_SIZE_FOR_MEAN, _SIZE_FOR_STD)):
        if n < least + per_skewness * squared_skewness:
            low[k] = high[k] = np.nan
    std = unit * np.exp(point[1])
    return [
        estimate(centre + unit * point[0], unit * se[0], centre + unit * low[0], centre + unit * high[0]),
        estimate(std, std * se[1], unit * np.exp(low[1]), unit * np.exp(high[1])),
    ]


def _studentised(x: Floats) -> tuple[Floats, Floats]:
    """The mean and the log of the std of each row, and their standard errors."""
    n, mean = x.shape[1], x.mean(axis=1)
    squares = (x - mean[:, None]) ** 2
    variance = squares.sum(axis=1) / (n - 1)
    kurtosis = np.einsum("ij,ij->i", squares, squares) / n / squares.mean(axis=1) ** 2
    errors = np.sqrt([variance / n, (kurtosis - (n - 3) / (n - 1)) / (4 * n)])
    return np.stack([mean, np.log(variance) / 2], axis=1), errors.T


def _percentiles(values: Floats) -> dict[str, Estimate]:
    """Percentiles with distribution-free intervals, from the binomial law of the number of values below each."""
    n, shares = len(values), np.array(PERCENTILES) / 100
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    lows = padded[stats.binom.ppf(0.025, n, shares).astype(int)]
    highs = padded[stats.binom.ppf(0.975, n, shares).astype(int) + 1]
    return {
        str(percent): estimate(value, (high - low) / 3.92, low, high)
        for percent, value, low, high in zip(PERCENTILES, np.quantile(values, shares), lows, highs, strict=True)
    }


def histogram(values: Floats, step: float | None) -> Histogram:
    """A histogram of the data. Bins hold a whole number of a grid's cells, or some would look too full."""
    low, span = values[0], values[-1] - values[0]
    bins = int(np.clip(2 * len(values) ** 0.4, 5, 60))
    if step:
        cells = round(span / step) + 1
        width = 1 if cells <= 40 else -(-cells // bins)
        edges = low + step * (np.arange(0, cells + width, width) - 0.5)
    else:
        edges = np.unique(np.linspace(low, values[-1], bins + 1))
    return Histogram(edges=edges.tolist(), counts=np.histogram(values, edges)[0].tolist())
