"""Tests a fit to incomplete data, by Kolmogorov-Smirnov and Anderson-Darling distances.

On the fit's probability scale an exact value is a point and a censored one is a stretch, over which the empirical CDF
climbs evenly (see `distances`). If the fit is right, each observation's climb is the diagonal on average, however it
came to be censored. So the sum of their departures is nearly Gaussian, with a covariance that the departures themselves
estimate. The part that the estimated parameters absorb is removed by regression on the likelihood's scores. Drawing
from that Gaussian is the multiplier bootstrap of Lin, Wei and Ying (1993).
"""

import numpy as np

from quincunx.analysis.fitting.candidate import Candidate
from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.analysis.fitting.likelihood import params_at
from quincunx.numerics.arrays import Floats

_POINTS = 100
"""The CDFs are compared at up to this many points."""
_TAIL_VALUES = 3
"""They are not compared beyond this many values from either end, where a sum is far from Gaussian."""
_CHUNK = 4096
_SCORE_STEP = 1e-5
_NO_VARIANCE = 1e-9
_FEWEST_TESTED = 10


def goodness_of_fit(
    candidate: Candidate, data: IncompleteSample, params: Floats, resamples: int, rng: np.random.Generator
) -> tuple[Floats, list[float | None]]:
    """KS and AD, and their p-values. There are none for very little data, or classes that any fit can match."""
    start, end = (candidate.recorded_cdf(data, bound[None], params)[0] for bound in (data.low, data.high))
    points, scores = _comparison_points(start, end, data.weights), _scores(candidate, data, params)
    size = len(points)
    totals, products = np.zeros(size + scores.shape[1]), np.zeros((size + scores.shape[1],) * 2)
    for first in range(0, len(start), _CHUNK):
        candidate.heartbeat()
        a, b, weights = (each[first : first + _CHUNK, None] for each in (start, end, data.weights))
        climbs = np.where(b > a, ((points - a) / (b - a)).clip(0, 1), points >= a)
        terms = np.hstack([climbs - points, scores[first : first + _CHUNK]])
        totals += (weights * terms).sum(axis=0)
        products += (weights * terms).T @ terms
    slopes = np.linalg.lstsq(products[size:, size:], products[size:, :size], rcond=1e-10)[0]
    departures = totals[:size] - totals[size:] @ slopes
    covariance = products[:size, :size] - products[:size, size:] @ slopes - np.outer(departures, departures) / data.size

    widths = np.diff(np.concatenate([points[:1] / 2, (points[1:] + points[:-1]) / 2, (1 + points[-1:]) / 2]))

    def distances(sums: Floats) -> Floats:
        ks, ad = np.abs(sums).max(axis=-1, initial=0), sums**2 @ (widths / (points * (1 - points)))
        return np.stack([ks, ad], axis=-1) / data.size

    observed = distances(departures)
    variances, directions = np.linalg.eigh(covariance)
    if data.size < _FEWEST_TESTED or not variances.max(initial=0) > _NO_VARIANCE * np.trace(products[:size, :size]):
        return observed, [None, None]
    # Residuals understate the variance by the degrees of freedom used. A value with an open end counts as half.
    informative = data.size - data.weights[np.isinf(data.high - data.low)].sum() / 2
    variances *= informative / max(informative - scores.shape[1] - 1, 1)
    root = directions * np.sqrt(variances.clip(0)) @ directions.T
    as_far = distances(rng.standard_normal((resamples, size)) @ root) >= observed
    return observed, ((1 + as_far.sum(axis=0)) / (1 + resamples)).tolist()


def _comparison_points(start: Floats, end: Floats, weights: Floats) -> Floats:
    """Evenly spaced shares of the probability scale, over the range that the observations' bounds cover."""
    bounds, counts = np.concatenate([start, end]), np.tile(weights, 2)
    inside = (bounds > 0) & (bounds < 1)
    if not inside.any():
        return np.array([0.5])
    order = np.argsort(bounds[inside])
    seen = Samples(bounds[inside][order][None], counts[inside][order][None])
    skipped = min(2 * _TAIL_VALUES, seen.size // 4)
    low, high = seen.at_ranks(np.array([skipped, seen.size - 1 - skipped]))
    # Even steps in the angle are closer together in the tails, where AD has its weight.
    angles = np.linspace(np.arcsin(low**0.5), np.arcsin(high**0.5), _POINTS + 2)[1:-1]
    return np.unique(np.sin(angles) ** 2).clip(1e-12, 1 - 1e-12)


def _scores(candidate: Candidate, data: IncompleteSample, params: Floats) -> Floats:
    """Each observation's derivative of the log-likelihood in each parameter, as columns of unit length.

    A parameter that puts an end of the support on a value has no derivative. Its error is of order 1/n, so it counts as
    known.
    """
    size = len(candidate.free)
    if not size:
        return np.zeros((len(data.weights), 0))

    def differences(steps: Floats) -> Floats:
        point = candidate.unbounded(params)[:, candidate.free]
        moved = params_at(candidate, point + np.vstack([np.diag(steps), -np.diag(steps)]))
        terms = np.empty((2 * size, len(data.weights)))
        terms[:, data.is_exact], terms[:, ~data.is_exact] = candidate.incomplete_terms(data, moved)
        return (terms[:size] - terms[size:]).T

    # A parameter to which the likelihood is very sensitive gets a shorter step.
    trial = differences(np.full(size, _SCORE_STEP))
    scores = differences(_SCORE_STEP / np.nan_to_num(trial.std(axis=0) / _SCORE_STEP).clip(1))
    lengths = np.linalg.norm(scores, axis=0)
    smooth = np.isfinite(trial).all(axis=0) & np.isfinite(lengths) & (lengths > 0)
    return scores[:, smooth] / lengths[smooth]
