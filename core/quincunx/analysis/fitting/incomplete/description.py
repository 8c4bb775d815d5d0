"""Summarises censored data from its Kaplan-Meier or Turnbull curve."""

from collections.abc import Callable

import numpy as np

from quincunx.analysis.fitting.data.description import PERCENTILES, chart_ranks, estimate, histogram
from quincunx.analysis.fitting.data.rounding import RoundingGrid
from quincunx.analysis.fitting.data.sample import IncompleteSample
from quincunx.analysis.fitting.incomplete.turnbull import StepCurve, estimate_curve
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Estimate, Histogram
from quincunx.schemas.fit import Censored, DataSummary, Points

_Z_95 = 1.959964


def describe_censored(
    data: IncompleteSample, counts: bool, grid: RoundingGrid | None, heartbeat: Callable[[], None]
) -> DataSummary:
    """The mean and std are left unknown: they depend on values that were not seen."""
    curve = estimate_curve(data, heartbeat)
    ends = np.concatenate([data.low, data.high])
    ends = np.sort(ends[np.isfinite(ends)])
    below = curve.mass.cumsum().clip(max=1)
    closed = np.flatnonzero(np.isfinite(curve.high))
    # A curve with wide steps is shown at the foot of each too, or it would seem to lie too high.
    wide = closed[(curve.low < curve.high)[closed] & np.isfinite(curve.low[closed])]
    corners = np.concatenate([curve.high[closed], curve.low[wide]])
    corners, first = np.unique(corners, return_index=True)
    heights, drawn = (
        np.concatenate([below[closed], (below - curve.mass)[wide].clip(0)])[first],
        chart_ranks(len(corners)),
    )
    shown = closed[chart_ranks(len(closed))]
    # The CDF is known at the end of an interval, and at a single value its step is split, as for complete data.
    positions = np.where(curve.low == curve.high, below - curve.mass / 2, below)
    plotted = shown[positions[shown] < 1 - 1e-9]
    left, right = (round(data.weights[np.isinf(end)].sum()) for end in (data.low, data.high))
    return DataSummary(
        kind="counts" if counts else "continuous",
        resolution=grid.step if grid else None,
        significant_digits=grid.digits if grid else None,
        min=ends[0],
        max=ends[-1],
        censored=Censored(left=left, right=right, interval=data.size - data.exact.size - left - right),
        mean=Estimate(value=None),
        std=Estimate(value=None),
        percentiles={str(percent): _percentile(curve, percent / 100) for percent in PERCENTILES},
        histogram=_histogram(curve, np.array(histogram(ends, grid.step if grid else None).edges), data.size),
        ecdf=Points(values=corners[drawn].tolist(), probabilities=heights[drawn].tolist()),
        qq=Points(values=curve.high[plotted].tolist(), probabilities=positions[plotted].tolist()),
    )


def _percentile(curve: StepCurve, share: float) -> Estimate:
    """Where the curve reaches `share`, climbing evenly over each interval. It is unknown within an open one.

    The interval holds the values at which the CDF's own interval holds `share` (Brookmeyer and Crowley, 1982). That one
    is taken on the logit scale.
    """
    below = curve.mass.cumsum()
    place = int(np.searchsorted(below, share - 1e-12))
    value, width = curve.high[place], curve.high[place] - curve.low[place]
    if np.isinf(width):
        return Estimate(value=None)
    if curve.se is None:
        return Estimate(value=value - width * (below[place] - share) / curve.mass[place])
    inner = below[:-1]
    distance = (np.log(inner / (1 - inner)) - np.log(share / (1 - share))) * inner * (1 - inner) / curve.se[:-1]
    too_low, too_high = np.flatnonzero(distance[:place] < -_Z_95), place + np.flatnonzero(distance[place:] > _Z_95)
    low = curve.high[too_low[-1] + 1] if too_low.size else -np.inf
    high = curve.high[too_high[0]] if too_high.size else np.inf
    return estimate(value, (high - low) / (2 * _Z_95), low, high)


def _histogram(curve: StepCurve, edges: Floats, n: int) -> Histogram:
    """The expected number of values in each bin. Probability beyond the last bound on either side is in no bin."""
    is_point = curve.low == curve.high
    counts = np.histogram(curve.low[is_point], edges, weights=curve.mass[is_point])[0]
    if (wide := ~is_point & np.isfinite(curve.high - curve.low)).any():
        below = curve.mass[wide].cumsum()
        corners = np.column_stack([curve.low[wide], curve.high[wide]]).ravel()
        counts = counts + np.diff(np.interp(edges, corners, np.column_stack([below - curve.mass[wide], below]).ravel()))
    return Histogram(edges=edges.tolist(), counts=(n * counts.clip(0)).tolist())
