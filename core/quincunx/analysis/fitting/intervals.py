"""95% intervals for fitted parameters, from their values in the bootstrap's resamples."""

import numpy as np

from quincunx.analysis.fitting.bootstrap import RESAMPLE_SIZE, NullModel
from quincunx.analysis.fitting.data.description import central, estimate
from quincunx.analysis.fitting.data.sample import Samples
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Estimate

HALF_CHI_SQUARE_95 = 1.9207
"""A likelihood-ratio test at the 5% level accepts parameters whose log-likelihood is within this of the best."""
_NEAR_LIMIT = 1e-3
_STRETCHES = (-2, -1, -0.5, 0.5, 1, 1.03, 1.1, 1.25, 1.5, 2, 3)
"""The multiples of each resample's error at which the likelihood is tried."""


def parameter_intervals(null: NullModel, data: Samples, values: Floats, replicas: Floats) -> dict[str, Estimate]:
    """An estimate for each free parameter. `values` are the fitted ones, and `replicas` has each resample's."""
    candidate, shrink = null.candidate, (null.size / null.n) ** 0.5
    centre = candidate.unbounded(null.truth)
    errors = (candidate.unbounded(replicas) - centre) * shrink
    reach = _bootstrap_reach(null, errors)
    if (candidate.searched or candidate.family.name == "nbinom") and data.values.size <= RESAMPLE_SIZE:
        reach = _span(reach, _likelihood_region(null, data, errors))
    low, high = candidate.restore(candidate.bounded(centre + reach))
    if _has_shape_at_limit(null):
        low = high = np.full_like(low, np.nan)
    se = replicas.std(axis=0, ddof=1) * shrink * candidate.units[1]
    return {candidate.family.parameters[i]: estimate(values[i], se[i], low[i], high[i]) for i in candidate.free}


def plausible_parameters(null: NullModel, replicas: Floats) -> Floats:
    """Parameter sets that vary as the truth may, given the fit: from the pivots where there are some."""
    candidate = null.candidate
    centre = candidate.unbounded(null.truth)
    errors = (candidate.unbounded(replicas) - centre) * (null.size / null.n) ** 0.5
    moves = errors if candidate.searched or candidate.family.discrete else _pivots(null, errors)
    return candidate.with_fixed(candidate.bounded(centre + moves))


def _pivots(null: NullModel, errors: Floats) -> Floats:
    """For each resample, the move from the estimate to the truth that would have given the same error."""
    candidate, family = null.candidate, null.candidate.family
    pivots = -errors
    if not family.discrete:
        pivots[:, -2] *= np.exp(-errors[:, -1])
    if family.log_width and candidate.fixed.keys() == {"loc"}:
        pivots[:, -1] *= np.exp(-errors[:, 0] * family.log_width)
    return pivots


def _has_shape_at_limit(null: NullModel) -> bool:
    """Whether a search took a bounded shape to an end of its range, as it often does the mode of a `triang`.

    Resamples from there all stay near that end, so they say nothing of how far away the truth may be.
    """
    candidate = null.candidate
    for index, shape in enumerate(candidate.family.scipy._shape_info()):
        low, high = shape.domain
        is_searched = candidate.searched and not candidate.family.discrete and index in candidate.free
        if is_searched and np.isfinite(high - low):
            share = (null.truth[0, index] - low) / (high - low)
            if not _NEAR_LIMIT < share < 1 - _NEAR_LIMIT:
                return True
    return False


def _bootstrap_reach(null: NullModel, errors: Floats) -> Floats:
    """How far each interval reaches below and above the estimate.

    Locations and scales are pivots, so their intervals are exact in a location-scale family and in the logarithm of
    one. Shapes that can run off to a limit get percentile intervals. Where the likelihood is searched, little is known
    of the family, and an interval spans both kinds.
    """
    candidate, family = null.candidate, null.candidate.family
    reach, percentile = central(_pivots(null, errors)), central(errors)
    if candidate.searched:
        reach = _span(reach, percentile)
    if candidate.searched or family.discrete:
        reach = np.where(np.array(candidate.positive) & (np.array(family.parameters) != "scale"), percentile, reach)
    return reach


def _likelihood_region(null: NullModel, data: Samples, errors: Floats) -> Floats:
    """Points along the resamples' errors that a likelihood-ratio test accepts.

    The bootstrap alone is too sure of a weakly determined shape: resamples of a `t` that looks normal are all normal.
    """
    candidate = null.candidate
    floor = candidate.log_likelihood(data, null.truth) - HALF_CHI_SQUARE_95
    accepted = [errors[:0]]
    for stretch in _STRETCHES:
        moves = stretch * errors[:1000]
        params = candidate.bounded(candidate.unbounded(null.truth) + moves)
        # Further out, rounding errors take over the density.
        moderate = (np.abs(params[:, :-2]) <= candidate.family.largest_shape).all(axis=1) & (np.abs(moves) < 20).all(
            axis=1
        )
        if moderate.any():
            accepted.append(moves[moderate][candidate.log_likelihood(data, params[moderate]) > floor])
    return np.vstack(accepted)


def _span(*points: Floats) -> Floats:
    """The least and the greatest of each column."""
    return np.sort(np.vstack(points), axis=0)[[0, -1]]
