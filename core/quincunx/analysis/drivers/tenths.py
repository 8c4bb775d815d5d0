"""The direction and range of an input's effect: its rank correlation, and the output's mean in each of its tenths.

The redrawn output is independent of the input's first value, and shares the noise of all other inputs. Subtracting it
as a control variate leaves noise only in proportion to the input's own effect, so an idle input shows no swing.
"""

import numpy as np

from quincunx.numerics.arrays import Floats, Indices
from quincunx.numerics.jit import kernel

_TENTHS = 10
_CLEAR = 4.0
"""A rank correlation this many standard errors from 0 gives the input a sign."""


@kernel()
def midranks(knots: Floats, values: Floats) -> Floats:
    """Each value's place among its row of sorted knots, from -1/2 to 1/2. Ties share the middle of their places.

    The number of knots is a power of two.
    """
    ranks, size = np.empty(values.shape), knots.shape[1]
    for row in range(len(values)):
        own, x = knots[row], values[row]
        below, step = np.zeros(x.size, np.uint64), size // 2
        while step:  # All the binary searches advance together, so that none waits for its own last step.
            for j in range(x.size):
                below[j] += np.uint64(step * (own[below[j] + np.uint64(step - 1)] < x[j]))
            step //= 2
        reached = np.searchsorted(own, own, side="right")
        for j in range(x.size):
            first, knot = np.int64(below[j]), own[below[j]]
            places = first + reached[below[j]] if knot == x[j] else 2 * (first + (knot < x[j]))
            ranks[row, j] = places / (2 * size) - 0.5
    return ranks


@kernel()
def _weighted_midranks(x: Floats, order: Indices, weights: Floats) -> Floats:
    """From 0 to 1. Ties share the middle of their ranks, and so fall in one tenth."""
    ranks, total, reached, start = np.empty(x.size), weights.sum(), 0.0, 0
    while start < x.size:
        end, tied = start + 1, weights[order[start]]
        while end < x.size and (x[order[end]] == x[order[start]] or np.isnan(x[order[start]])):
            end, tied = end + 1, tied + weights[order[end]]
        for j in range(start, end):
            ranks[order[j]] = (reached + tied / 2) / total
        start, reached = end, reached + tied
    return ranks


@kernel()
def describe(
    x: Floats, order: Indices, weights: Floats, values: Floats, ranks: Floats, means: Floats, controls: Floats
) -> Floats:
    """For each output: the rank correlation, its sign, and the output's low, high and swing.

    Columns are the trials and then their redrawn copies. `x` holds the input's values and `order` sorts them, in one
    row or in a row for each output. `values` and `ranks` are by output. `controls` says how much of the other end of
    a pair to subtract.
    """
    table, half = np.empty((len(values), 5)), weights.size // 2
    places = np.empty(0)
    for row in range(len(values)):
        if row < len(x):
            places = _weighted_midranks(x[row], order[row], weights)
        mean, control = means[row], controls[row]
        shares, sums = np.zeros(_TENTHS), np.zeros(_TENTHS)
        product = noise = own_squares = squares = 0.0
        for pair in range(half):
            term = 0.0
            for j, other in ((pair, pair + half), (pair + half, pair)):
                weight, place = weights[j], places[j] - 0.5
                tenth = min(int(places[j] * _TENTHS), _TENTHS - 1)
                shares[tenth] += weight
                sums[tenth] += weight * (values[row, j] - control * (values[row, other] - mean))
                term += weight * place * (ranks[row, j] - control * ranks[row, other])
                own_squares += weight * place**2
                squares += weight * ranks[row, j] ** 2
            product, noise = product + term, noise + term**2
        tenths = sums[shares > 0] / shares[shares > 0]
        scale = np.sqrt(own_squares * squares)
        table[row, 0] = min(max(product / scale, -1.0), 1.0) if scale else 0.0
        table[row, 1] = np.sign(product) if scale and abs(product) > _CLEAR * np.sqrt(noise) else 0.0
        table[row, 2:] = (tenths[0], tenths[-1], tenths.max() - tenths.min()) if tenths.size else (mean, mean, 0.0)
    return table
