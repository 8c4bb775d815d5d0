"""Maximum likelihood for a candidate: by its family's estimator if there is one, or else by search."""

import contextlib
import itertools

import numpy as np

from quincunx.analysis.fitting.candidate import Candidate, CannotFit
from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.numerics import simplex
from quincunx.numerics.arrays import Floats

REFIT_TOLERANCE = 3e-4
"""When a refit's search stops, in log-likelihood. A looser search would fit resamples worse than the data,
and make p-values too high."""
_THINNED_SIZE = 1000
"""Searches that only need to come close use this many quantiles in place of the data."""


def fit(candidate: Candidate, data: Samples) -> Floats:
    """The parameters for one sample, from no prior guess."""
    if not candidate.free:
        params = candidate.with_fixed(np.ones((1, len(candidate.positive))))
    else:
        params = _search_widely(candidate, data) if candidate.searched else _estimate(candidate, data)
    if not np.isfinite(candidate.log_likelihood(data, params)).all():
        raise CannotFit("No parameters were found under which every value is possible.")
    return params


def refit(candidate: Candidate, samples: Samples, near: Floats) -> Floats:
    """The parameters for samples drawn from `near`."""
    if not candidate.searched:
        return _estimate(candidate, samples)
    starts = np.repeat(near, len(samples.values), axis=0)
    if not candidate.free:
        return starts
    params, costs = _search(candidate, samples, starts, _first_steps(candidate, samples, near), REFIT_TOLERANCE)
    return np.where(np.isfinite(costs)[:, None], params, np.nan)


def polish(candidate: Candidate, data: Samples, near: Floats) -> Floats:
    """The parameters for one sample, searched for from `near` to full precision."""
    for step in (0.1, 0.01) if candidate.free else ():
        near, _ = _search(candidate, data, near, step, 1e-7)
    return near


def _estimate(candidate: Candidate, samples: Samples) -> Floats:
    assert candidate.family.estimate
    return np.hstack(np.broadcast_arrays(*candidate.family.estimate(samples)))


def params_at(candidate: Candidate, points: Floats) -> Floats:
    """Parameters from the unbounded coordinates of those that are free."""
    coordinates = np.zeros((len(points), len(candidate.positive)))
    coordinates[:, candidate.free] = points
    params = candidate.bounded(coordinates)
    if not candidate.family.discrete:
        params[:, :-2] = params[:, :-2].clip(-candidate.family.largest_shape, candidate.family.largest_shape)
    return candidate.with_fixed(params)


def _first_steps(candidate: Candidate, samples: Samples, near: Floats) -> Floats:
    """For each coordinate, the shortest step that changes the first sample's likelihood noticeably.

    A search with shorter steps would stop at once where the likelihood is flat, as it is in the `df` of a `t`.
    """
    sample = samples.first().thinned(_THINNED_SIZE)
    lengths = np.outer(2.0 ** np.arange(-13, 5), [1, -1]).ravel()
    steps = np.eye(len(candidate.free))[:, None] * lengths[:, None]
    points = candidate.unbounded(near)[:, candidate.free] + steps.reshape(-1, len(steps))
    changes = candidate.log_likelihood(sample, params_at(candidate, points)) - candidate.log_likelihood(sample, near)
    noticeable = ((changes < -2) & np.isfinite(changes)).reshape(len(steps), -1)
    return np.where(noticeable.any(axis=1), lengths[noticeable.argmax(axis=1)], 0.5)


def _search(
    candidate: Candidate, samples: Samples, starts: Floats, steps: Floats | float, tolerance: float
) -> tuple[Floats, Floats]:
    """The best parameters near each start, and their negated log-likelihood. One sample serves for all starts."""

    def cost(points: Floats, rows: simplex.Rows) -> Floats:
        whole = len(samples.values) in (1, len(rows))
        some = samples if whole else Samples(samples.values[rows], samples.counts[rows])
        value = -candidate.log_likelihood(some, params_at(candidate, points))
        return np.where(np.isfinite(value), value, np.inf)

    size = len(candidate.free)
    simplices = candidate.unbounded(starts)[:, None, candidate.free] + steps * np.eye(size + 1, size, -1)
    points, costs = simplex.minimize(cost, simplices, tolerance)
    return params_at(candidate, points), costs


def _search_widely(candidate: Candidate, data: Samples) -> Floats:
    """Search from several starts on the thinned data, then refine the best on all of it."""
    small = data.thinned(_THINNED_SIZE)
    params = _starts(candidate, small)
    for step in (0.3, 0.1, 0.01):  # A simplex can collapse short of the top, and a fresh one carries on.
        params, costs = _search(candidate, small, params, step, 1e-10 * data.size)
    for best in params[costs.argsort(kind="stable")][:, None]:
        if not _has_spike(candidate, small, best):
            best = best if small is data else refit(candidate, data, best)
            if not _has_spike(candidate, data, best):
                return best
    raise CannotFit("Its likelihood has no maximum: the density grows without bound at one of the values.")


def _starts(candidate: Candidate, data: Samples) -> Floats:
    """Starting points for the search: the likeliest few among scipy's own fit and a grid of shapes."""
    family, values = candidate.family, data.values[0]
    mean, variance = (moment.item() for moment in data.moments())
    choices = [0.05, 0.5, 0.9, 1.5, 5, *([abs(mean) + 0.1, variance / 2] if family.discrete else [-1, -0.1, 30])]
    if family.discrete and isinstance(data, IncompleteSample):  # Others may leave a far bound no probability.
        choices.append(1 / (abs(mean) + 2))
    shapes = np.array(list(itertools.product(choices, repeat=family.scipy.numargs)))
    params = candidate.with_fixed(
        np.hstack([shapes, np.tile([0.0, 1.0], (len(shapes), 1))])[:, : len(family.parameters)]
    )
    if not family.discrete:
        params = np.unique(params, axis=0)
        params = params[:: len(params) // 300 + 1]
        params = np.vstack(
            [_spanning_data(candidate, params, values[0], values[-1]), _matching_quartiles(candidate, params, data)]
        )
        known = {f"f{index}": value for index, value in enumerate(params[0, :-2]) if index not in candidate.free}
        known |= {f"f{name}": value for name, value in (("loc", 0), ("scale", 1)) if name in candidate.fixed}
        with contextlib.suppress(ArithmeticError, RuntimeError, ValueError, TypeError):
            evenly = data.at_ranks(np.linspace(0, data.size - 1, min(data.size, 200)))
            params = np.vstack([params, family.scipy.fit(evenly, **known)])
    params = np.unique(candidate.with_fixed(params), axis=0)
    likelihoods = candidate.log_likelihood(data, params)
    possible = np.isfinite(likelihoods)
    if not possible.any():
        raise CannotFit("No parameters were found under which every value is possible.")
    return params[possible][np.argsort(-likelihoods[possible], kind="stable")[:4]]


def _spanning_data(candidate: Candidate, params: Floats, low: float, high: float) -> Floats:
    """Give each set of shapes a `loc` and `scale` with which its support, or else its bulk, just spans the data."""
    start, end = np.broadcast_arrays(*candidate.support(params), params[:, :1])[:2]
    start = np.where(np.isfinite(start), start, np.minimum(end - 6, -3))
    end = np.where(np.isfinite(end), end, start + 6)
    scale = 1.1 * (high - low) / (end - start)
    return np.hstack([params[:, :-2], low - 0.05 * (high - low) - start * scale, scale])


def _matching_quartiles(candidate: Candidate, params: Floats, data: Samples) -> Floats:
    """Give each set of shapes a `loc` and `scale` with which its quartiles are near the data's."""
    shares = np.array([0.25, 0.5, 0.75])
    low, median, high = data.at_ranks(shares * data.size)
    q1, q2, q3 = np.hsplit(candidate.quantile(shares, params), 3)
    scale = np.abs(median / q2) if "loc" in candidate.fixed else (high - low) / (q3 - q1)
    return np.hstack([params[:, :-2], median - scale * q2, scale])


def _has_spike(candidate: Candidate, data: Samples, params: Floats) -> bool:
    """Whether the search has put a pole on one value, as it does for a gamma with a free `loc` and a shape below 1."""
    values = data.exact.values[0]
    if len(values) < 2:
        return False
    heights = candidate.log_density(values[None], params)[0]
    peak = int(heights.argmax())
    beside_fixed_end = "scale" in candidate.fixed or 0 < abs(values[peak]) == np.abs(values).min()
    if candidate.family.discrete or ("loc" in candidate.fixed and beside_fixed_end):
        return False
    neighbour = values[peak - 1 if peak else 1]
    beside = values[peak] + 1e-4 * (neighbour - values[peak])
    return bool(heights[peak] - candidate.log_density(np.array([[beside]]), params).item() > 0.02)
