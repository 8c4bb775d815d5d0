"""The distribution of censored data with no family assumed: its nonparametric maximum likelihood estimate.

Turnbull (1976), "The empirical distribution function with arbitrarily grouped, censored and truncated data". With
censoring on one side it is the estimate of Kaplan and Meier (1958). For truncated data it is the distribution of the
values that could be recorded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quincunx.analysis.fitting.data.sample import IncompleteSample
from quincunx.numerics.arrays import Floats

_MOST_STEPS = 5000
_SETTLED = 1e-8
"""The iteration stops when no probability moves by more than this."""


class StepCurve(NamedTuple):
    """The probability `mass` on each of some disjoint intervals, in order. Where it lies within one is unknown."""

    low: Floats
    high: Floats
    mass: Floats
    se: Floats | None
    """Greenwood's standard error of the CDF after each interval. Only Kaplan-Meier curves have one."""


def estimate_curve(data: IncompleteSample, heartbeat: Callable[[], None]) -> StepCurve:
    low, high, weights = data.low, data.high, data.weights
    if (data.is_exact | np.isinf(high)).all():
        return _kaplan_meier(low, high, weights)
    if (data.is_exact | np.isinf(low)).all():
        mirror = _kaplan_meier(-high, -low, weights)
        assert mirror.se is not None
        return StepCurve(-mirror.high[::-1], -mirror.low[::-1], mirror.mass[::-1], np.append(mirror.se[-2::-1], 0))
    return _turnbull(low, high, weights, heartbeat)


def _kaplan_meier(low: Floats, high: Floats, weights: Floats) -> StepCurve:
    """For values that are exact or censored on the right. One censored at a tied value is still at risk there."""
    times, where = np.unique(low, return_inverse=True)
    events = np.bincount(where, weights * (low == high))
    at_risk = np.bincount(where, weights)[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - events / at_risk)
    se = survival * np.sqrt(np.cumsum(events / at_risk / np.maximum(at_risk - events, 1)))
    mass = np.append(-np.diff(survival, prepend=1), survival[-1])
    has_mass = mass > 0
    starts, ends = np.append(times, times[-1]), np.append(times, np.inf)
    return StepCurve(starts[has_mass], ends[has_mass], mass[has_mass], np.append(se, 0)[has_mass])


def _turnbull(low: Floats, high: Floats, weights: Floats, heartbeat: Callable[[], None]) -> StepCurve:
    """The EM iteration: each observation shares its weight among the innermost intervals that it covers."""
    # A censored observation is open at its ends, so that neighbouring classes, such as 1 to 2 and 2 to 3, do not meet.
    is_open = low < high
    points = np.concatenate([low, high])
    order = np.lexsort((np.concatenate([np.where(is_open, 3, 1), np.where(is_open, 0, 2)]), points))
    is_start = order < len(low)
    innermost = np.flatnonzero(is_start[:-1] & ~is_start[1:])
    first, past = np.split(np.searchsorted(innermost, np.argsort(order)), 2)
    size = len(innermost)
    mass, shares = np.full(size, 1 / size), weights / weights.sum()
    for _ in range(_MOST_STEPS):
        heartbeat()
        below = np.append(0, mass.cumsum())
        claims = shares / (below[past] - below[first])
        factors = (np.bincount(first, claims, size + 1) - np.bincount(past, claims, size + 1)).cumsum()[:-1]
        mass, before = mass * factors, mass
        if np.abs(mass - before).max() < _SETTLED:
            break
    has_mass = mass > 1e-3 / weights.sum()  # The rest is on its way to 0.
    innermost, mass = innermost[has_mass], mass[has_mass]
    return StepCurve(points[order[innermost]], points[order[innermost + 1]], mass / mass.sum(), None)
