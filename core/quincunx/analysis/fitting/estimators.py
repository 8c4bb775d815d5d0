"""Maximum likelihood for many samples at once.

Each estimator returns one column per parameter, in scipy's order: shapes, then `loc` and `scale`. The likelihood
equations are those in Johnson, Kotz and Balakrishnan, "Continuous Univariate Distributions" (1994, 1995), and in
Johnson, Kemp and Kotz, "Univariate Discrete Distributions" (2005).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from quincunx.analysis.fitting.data.sample import Samples
from quincunx.numerics.arrays import Floats
from quincunx.numerics.roots import bisect, newton

Columns = tuple[Floats | float, ...]
Estimator = Callable[[Samples], Columns]

NEARLY_POISSON = 1e6
"""The `n` of `binom` and `nbinom`, as a multiple of the mean, that stands for their common limit."""


def _peak(slope: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """Where a likelihood stops rising, searched on a log scale."""
    below, above = bisect(lambda log: ~(slope(np.exp(log)) > 0), np.log(low), np.log(high), bits=36)
    return np.exp((below + above) / 2)


def of_logs(estimator: Estimator, power: int) -> Estimator:
    """The estimator for a family whose logarithm `estimator` fits. Its shape is the logarithm's scale to `power`."""

    def estimate(samples: Samples) -> Columns:
        loc, scale = estimator(samples.with_values(np.log(samples.values)))
        return scale**power, 0.0, np.exp(loc)

    return estimate


def norm(samples: Samples) -> Columns:
    mean, variance = samples.moments()
    return mean, np.sqrt(variance)


def uniform(samples: Samples) -> Columns:
    low, high = samples.extremes()
    return low, high - low


def expon(samples: Samples) -> Columns:
    return 0.0, samples.mean(samples.values)


def rayleigh(samples: Samples) -> Columns:
    return 0.0, np.sqrt(samples.mean(samples.values**2) / 2)


def pareto(samples: Samples) -> Columns:
    low, _ = samples.extremes()
    return 1 / samples.mean(np.log(samples.values / low)), 0.0, low


def laplace(samples: Samples) -> Columns:
    below = samples.counts.cumsum(axis=1)
    middle = np.stack([(below >= samples.size / 2).argmax(axis=1), (below > samples.size / 2).argmax(axis=1)], axis=1)
    median = np.take_along_axis(samples.values, middle, axis=1).mean(axis=1, keepdims=True)
    return median, samples.mean(np.abs(samples.values - median))


def invgauss(samples: Samples) -> Columns:
    mean = samples.mean(samples.values)
    mu = samples.mean((samples.values - mean) ** 2 / samples.values) / mean
    return mu, 0.0, mean / mu


def gumbel_r(samples: Samples) -> Columns:
    low, _ = samples.extremes()
    x = np.maximum(samples.values - low, 0)
    mean, variance = samples.with_values(x).moments()

    def step(log_scale: Floats) -> Floats:
        scale = np.exp(log_scale)
        tilt = np.exp(x * (-1 / scale))
        total = samples.mean(tilt)
        first = samples.mean(np.multiply(tilt, x, out=tilt)) / total
        second = samples.mean(np.multiply(tilt, x, out=tilt)) / total
        return np.clip((mean - first - scale) / (scale + (second - first**2) / scale), -1, 1)

    scale = np.exp(newton(step, np.log(6 * variance / np.pi**2) / 2))
    return low - scale * np.log(samples.mean(np.exp(x * (-1 / scale)))), scale


def gumbel_l(samples: Samples) -> Columns:
    loc, scale = gumbel_r(samples.with_values(-samples.values))
    return -loc, scale


def logistic(samples: Samples) -> Columns:
    mean = samples.mean(samples.values)
    spread = samples.mean(np.abs(samples.values - mean))
    x = (samples.values - mean) / spread

    def step(line: Floats) -> Floats:
        """The likelihood is concave in the slope and the offset of z / 2 = slope * x - offset."""
        slope, offset = np.hsplit(line, 2)
        pull = np.tanh(slope * x - offset)
        by_slope, by_offset = 0.5 / slope - samples.mean(pull * x), samples.mean(pull)
        bend = 1 - pull * pull
        h0, h1 = samples.mean(bend), samples.mean(np.multiply(bend, x, out=bend))
        h2 = samples.mean(np.multiply(bend, x, out=bend)) + 0.5 / slope**2
        change = np.hstack([h0 * by_slope + h1 * by_offset, h1 * by_slope + h2 * by_offset]) / (h0 * h2 - h1**2)
        return change / np.maximum(1, 2 * np.abs(change / np.hstack([slope, slope**0])).max(axis=1, keepdims=True))

    slope, offset = np.hsplit(newton(step, np.tile([np.log(2), 0], (len(x), 1))), 2)
    return mean + spread * offset / slope, spread / (2 * slope)


def gamma(samples: Samples) -> Columns:
    mean = samples.mean(samples.values)
    ratio = samples.values / mean
    gap = samples.mean(ratio - 1 - np.log(ratio))
    start = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka, "Estimating a Gamma distribution"

    def step(log_a: Floats) -> Floats:
        a = np.exp(log_a)
        change = (log_a - special.digamma(a) - gap) / (a * special.polygamma(1, a) - 1)
        return np.where(a < 1e5, change, 0)  # Beyond, the start is more exact than the digamma function.

    a = np.exp(newton(step, np.log(start)))
    return a, 0.0, mean / a


def beta(samples: Samples) -> Columns:
    logs = np.hstack([samples.mean(np.log(samples.values)), samples.mean(np.log1p(-samples.values))])
    mean, variance = samples.moments()

    def step(log_shapes: Floats) -> Floats:
        shapes = np.exp(log_shapes)
        total = shapes.sum(axis=1, keepdims=True)
        score = logs - special.digamma(shapes) + special.digamma(total)
        own, shared = special.polygamma(1, shapes), special.polygamma(1, total)
        coupling = (score / own).sum(axis=1, keepdims=True) / (1 / shared - (1 / own).sum(axis=1, keepdims=True))
        return np.where(total < 1e7, np.clip((score + coupling) / own / shapes, -1, 1), 0)

    start = np.hstack([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1)
    return *np.hsplit(np.exp(newton(step, np.log(start))), 2), 0.0, 1.0


def mean_only(samples: Samples) -> Columns:
    return samples.mean(samples.values), 0.0


def geom(samples: Samples) -> Columns:
    return 1 / samples.mean(samples.values), 0.0


def planck(samples: Samples) -> Columns:
    return np.log1p(1 / samples.mean(samples.values)), 0.0


def randint(samples: Samples) -> Columns:
    low, high = samples.extremes()
    return low, high + 1, 0.0


def nbinom(samples: Samples) -> Columns:
    mean, variance = samples.moments()
    limit = NEARLY_POISSON * np.maximum(mean, 1)

    def score(n: Floats) -> Floats:
        return samples.mean(special.digamma(samples.values + n) - special.digamma(n)) - np.log1p(mean / n)

    by_moments = mean**2 / (variance - mean)
    n = np.where(variance > mean, _peak(score, by_moments / 1e3, np.minimum(by_moments * 1e3, limit)), limit)
    return n, n / (n + mean), 0.0


def binom(samples: Samples) -> Columns:
    mean, variance = samples.moments()
    _, high = samples.extremes()
    x = np.minimum(samples.values, high)

    def gain(n: Floats) -> Floats:
        """The change in the profile likelihood from n to n + 1 trials."""
        ways = -samples.mean(np.log1p(-x / (n + 1)))
        failures = special.xlog1py(n + 1 - mean, -mean / (n + 1)) - special.xlog1py(n - mean, -mean / n)
        return ways + failures - mean * np.log1p(1 / n)

    limit = np.ceil(NEARLY_POISSON * np.maximum(mean, 1))
    by_moments = mean**2 / (mean - variance)
    turn = np.ceil(_peak(gain, high, np.minimum(100 * (by_moments + high), limit)))
    n = np.where(variance < mean, np.where(gain(high) > 0, turn, high), limit)
    return n, mean / n, 0.0
