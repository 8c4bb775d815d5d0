"""Quantiles and tail means, with their intervals."""

import numpy as np

from quincunx.engine.statistics import intervals
from quincunx.engine.statistics.intervals import FEW, NO_HITS, Finding, Z, exactly
from quincunx.engine.statistics.moments import spread_out, with_constants
from quincunx.engine.statistics.ranks import Ranks
from quincunx.engine.statistics.reliability import checked
from quincunx.engine.statistics.sample import Sample
from quincunx.engine.statistics.tail_shape import tail_shape
from quincunx.graph.traits import Spread
from quincunx.numerics.arrays import Floats

_FEWEST_IN_A_TAIL = 10
"""A tail mean of fewer trials has no interval."""
_TAME_INDEX = 0.3
"""An upper tail whose index is below this has a sound mean, whatever the lower tail is like."""


def quantile(sample: Sample, levels: Floats) -> list[Finding]:
    """One quantile of each quantity, at its own level."""
    return [found for (found,) in quantiles(sample, levels[:, None], sample.ranks)]


def quantiles(sample: Sample, q: Floats, pooled: Ranks) -> list[list[Finding]]:
    """By quantity and level, as `q` is. `pooled` is the sample's ranks, merged or not.

    Each interval is that of the share of trials below the estimate, mapped back through the quantiles (Woodruff, 1952).
    """
    n, total, count = sample.effective[:, None], sample.total[:, None], sample.replicates
    values = pooled.quantiles(q)
    masses = sample.ranks.masses(values)
    if (atomic := sample.trait("spread") != Spread.CONTINUOUS).any():  # At an atom, use the step's edge nearer to q.
        below = sample.ranks.masses(values, inclusive=False)
        nearer = np.abs(below.sum(axis=-1) - q * total) < np.abs(masses.sum(axis=-1) - q * total)
        masses = np.where((atomic[:, None] & nearer)[..., None], below, masses)
    shares = (masses - (masses.sum(axis=-1) / total)[..., None] * sample.weights[:, None]) * (count / total)[..., None]
    se = np.sqrt((shares * shares).sum(axis=-1) / (count * max(count - 1, 1)))
    t, events, plain = intervals.student(max(count - 1, 1)), np.minimum(q, 1 - q) * n, np.sqrt(q * (1 - q) / n)
    counted = (events < FEW) | sample.independent
    se = np.where(counted, np.maximum(plain, se * sample.layout.weighted), se)
    width = np.where(counted, Z * se + 1 / n, intervals.on_a_lattice(se, 1 / n, t))
    if sample.layout.weighted:  # A tail may rest on a few heavy trials, however many the whole run is worth.
        events = np.where(width < np.minimum(q, 1 - q) / 3, events, 0)
    lows, highs = np.hsplit(pooled.values_at(np.hstack([q - width, q + width + 0.5 / n])), 2)
    slopes = (highs - lows) / (2 * width)
    found = intervals.Findings(
        values.ravel(),
        (np.where(se > 0, se, width / Z) * slopes).ravel(),
        np.minimum(lows, values).ravel(),
        np.maximum(highs, values).ravel(),
        (shares * -slopes[..., None]).reshape(-1, count),
        (slopes * (t * t / n)).ravel(),
        np.zeros(values.size),
    ).each()
    levels = q.shape[1]
    rows = [found[k * levels : (k + 1) * levels] for k in range(len(sample))]
    for k, j in np.argwhere(~(events >= NO_HITS)).tolist():
        reason = f"has no interval: about {n[k, 0]:,.0f} trials reach too little of that tail."
        rows[k][j] = Finding(rows[k][j].value).without_interval("too_few_samples", reason)
    for k in np.flatnonzero(sample.fixed).tolist():
        rows[k] = [exactly(float(sample.low[k]))] * levels
    return rows


def cvar(sample: Sample, levels: Floats) -> list[Finding]:
    """The mean above each quantity's quantile at its own level.

    It is the quantile plus the mean excess over it (Rockafellar and Uryasev, 2002), which is right for atoms too.
    """
    share, thresholds = 1 - levels, sample.ranks.values_at(levels[:, None])[:, 0]
    excess = sample.ranks.excess(thresholds) / share[:, None]
    mean, farthest = excess.sum(axis=-1) / sample.total, (sample.high - thresholds) / share
    std = mean * np.sqrt(2 / share)  # As it would be for an exponential tail.
    tail = tail_shape(sample, sample.ladder(np.ones(len(sample), bool)), 1)
    room = tail.room * sample.scale / share
    found = spread_out(sample, mean, sample.deviations(excess, mean), std, np.zeros(len(sample)), farthest, room)
    tame = (sample.std > 0) & ~sample.trait("light") & ~(tail.shape_index >= _TAME_INDEX)
    findings = checked(sample, found.mapped(lambda x: x + thresholds, np.ones(len(sample))).each(), 1, tail, ~tame)
    for k, tails in sample.tails.items():
        findings[k] = tails.cvar(findings[k], float(share[k]), float(thresholds[k]))
    for k in np.flatnonzero(sample.effective * share < _FEWEST_IN_A_TAIL).tolist():
        reason = f"has no interval: only about {sample.effective[k] * share[k]:.0f} trials lie in that tail."
        findings[k] = Finding(float(thresholds[k] + mean[k])).without_interval("too_few_samples", reason)
    return with_constants(sample, findings, sample.low)
