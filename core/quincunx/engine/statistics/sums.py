"""Kernels that add up the powers of trials' values, for means, variances and higher moments.

Raw power sums lose all precision when the values lie far from 0, and overflow when they are large. So each replicate
has a *frame*: a centre near its mean and a power of two near its range. The sums are of (value - centre) / scale.
"""

import numpy as np

from quincunx.numerics.arrays import Flags, Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.numerics.pointers import borrowed, floats

COUNT, WEIGHT_SQUARED, WEIGHT = range(3)
"""The columns of the sums. `WEIGHT + k` is the weighted sum of the k-th power of (value - centre) / scale."""
SUM_COLUMNS = WEIGHT + 5
CENTRE, SCALE, LOW, HIGH = range(4)
"""The columns of a frame. A scale of 0 means that no trial has counted yet."""
CHECKPOINTS = 6
"""The mean is also recorded after the first 1/64 of a replicate, the first 1/32, and so on up to half."""

_ADD_IN_ANY_ORDER = {"reassoc", "contract", "nsz"}
"""A kernel with these flags must be `inlined`, or be called only from Python. Otherwise numba optimises it twice, alone
and in its caller, with two orders of addition. A process that compiles it runs the first, and one that loads the cache
runs the second, so their digests would differ."""
_LARGEST_EXPONENT = 1000
"""Of a scale, so that it and its inverse are both ordinary floats."""


@kernel(inlined=True)
def _ordered(bits: np.int64) -> np.int64:
    """Maps a float's bits to an integer that sorts as the float does, and back. Integer extremes vectorise."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel(inlined=True)
def _power_of_two_above(x: float) -> float:
    exponent = (np.float64(x).view(np.int64) >> 52 & 0x7FF) - 1022 if x else 0
    return np.int64(min(max(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT) + 1023 << 52).view(np.float64)


@kernel(fastmath=_ADD_IN_ANY_ORDER, inlined=True)
def _totals(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted sum of the values, and the sum of the weights. Without weights, each is 1."""
    total, weight = 0.0, 0.0
    if not weights.size:
        for j in range(values.size):
            total += values[j]
        return total, float(values.size)
    for j in range(values.size):
        total, weight = total + (values[j] if weights[j] > 0 else 0.0) * weights[j], weight + weights[j]
    return total, weight


@kernel(inlined=True)
def _update_frame(values: Floats, weights: Floats, frame: Floats) -> None:
    """Update the extremes. The first trials that count also fix the centre and the scale."""
    low, high = _ordered(np.float64(frame[LOW]).view(np.int64)), _ordered(np.float64(frame[HIGH]).view(np.int64))
    if weights.size:
        for j in range(values.size):
            key, counts = _ordered(np.float64(values[j]).view(np.int64)), weights[j] > 0
            low, high = min(low, key if counts else 2**63 - 1), max(high, key if counts else -(2**63))
    else:
        for j in range(values.size):
            key = _ordered(np.float64(values[j]).view(np.int64))
            low, high = min(low, key), max(high, key)
    frame[LOW], frame[HIGH] = np.int64(_ordered(low)).view(np.float64), np.int64(_ordered(high)).view(np.float64)
    if frame[SCALE] != 0:
        return
    total, weight = _totals(values, weights)
    if weight > 0:
        whole = frame[LOW] == 0 and frame[HIGH] == 1  # A centre of 0 or 1 keeps a count of hits exact.
        frame[CENTRE] = 0.0 if whole and total < weight / 2 else 1.0 if whole else total / weight
        frame[CENTRE] = min(max(frame[CENTRE], frame[LOW]), frame[HIGH])
        frame[SCALE] = _power_of_two_above(frame[HIGH] / 2 - frame[LOW] / 2 or frame[HIGH])


@kernel(fastmath=_ADD_IN_ANY_ORDER, inlined=True)
def _add_powers(values: Floats, weights: Floats, centre: float, inverse: float, sums: Floats) -> None:
    count = squares = s0 = s1 = s2 = s3 = s4 = 0.0
    if weights.size:
        for j in range(values.size):
            w = weights[j]
            d = _centred(values[j] if w > 0 else centre, centre) * inverse
            count, squares, s0, wd = count + (w > 0), squares + w * w, s0 + w, w * d
            s1, s2, s3, s4 = s1 + wd, s2 + wd * d, s3 + wd * d * d, s4 + wd * d * d * d
    else:
        for j in range(values.size):
            d = _centred(values[j], centre) * inverse
            s1, s2, s3, s4 = s1 + d, s2 + d * d, s3 + d * d * d, s4 + d * d * d * d
        count = squares = s0 = values.size
    for k, value in enumerate((count, squares, s0, s1, s2, s3, s4)):
        sums[k] += value


@kernel(fastmath=False)
def _centred(value: float, centre: float) -> float:
    """Compiled apart, so that this subtraction is not reordered with the sums."""
    return value - centre


@kernel()
def add_sums(values: Floats, weights: Floats, weight_rows: Indices, frames: Floats, sums: Floats) -> Flags:
    """Add a block of trials. Returns whether each quantity's weights, and its values that count, are all finite.

    `values` is by quantity, node, replicate and trial. The weights are as for `Accumulator.add`. All the arrays
    must be contiguous.
    """
    # Counting references to each row would take longer than a short row's sums.
    values, weights, frames, sums = borrowed(values), borrowed(weights), borrowed(frames), borrowed(sums)
    quantities, nodes, replicates, _ = values.shape
    finite, unweighted = np.ones(quantities, np.bool_), floats(0, 0)
    for k in range(quantities):
        for node in range(nodes):
            for r in range(replicates):
                row, frame, total = values[k, node, r], frames[k, node, r], sums[k, node, r]
                own = weights[weight_rows[k], r] if weight_rows.size else unweighted
                _update_frame(row, own, frame)
                _add_powers(row, own, frame[CENTRE], 1 / (frame[SCALE] or 1), total)
                finite[k] &= np.isfinite(total[WEIGHT] + total[WEIGHT + 1])
    return finite


@kernel(fastmath=_ADD_IN_ANY_ORDER)
def add_stages(
    values: Floats, weights: Floats, weight_rows: Indices, ends: Indices, frames: Floats, stages: Floats
) -> None:
    """Add a block's count, weight and first power to each stage between checkpoints, which end at `ends`."""
    for k in range(len(values)):
        for r in range(values.shape[2]):
            centre, inverse, begin = frames[k, 0, r, CENTRE], 1 / (frames[k, 0, r, SCALE] or 1), 0
            for s in range(ends.size):
                count, weight, first = 0.0, 0.0, 0.0
                for j in range(np.uint64(begin), np.uint64(ends[s])):
                    w = weights[weight_rows[k], r, j] if weight_rows.size else 1.0
                    d = _centred(values[k, 0, r, j] if w > 0 else centre, centre)
                    count, weight, first = count + (w > 0), weight + w, first + w * (d * inverse)
                stages[k, 0, s, r] += count
                stages[k, 1, s, r] += weight
                stages[k, 2, s, r] += first
                begin = ends[s]


@kernel()
def recentred(frames: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Move the sums of each node's replicates into one frame, by the binomial theorem.

    Returns that frame by quantity and node, and the sums by quantity, node, column and replicate.
    """
    quantities, nodes, replicates, _ = frames.shape
    pooled, moved = np.empty((quantities, nodes, 4)), np.empty((quantities, nodes, SUM_COLUMNS, replicates))
    for k in range(quantities):
        for node in range(nodes):
            frame, own, out = frames[k, node], sums[k, node], moved[k, node]
            heaviest, low, high = 0, np.inf, -np.inf
            for r in range(replicates):
                heaviest = r if own[r, WEIGHT] > own[heaviest, WEIGHT] else heaviest
                low, high = min(low, frame[r, LOW]), max(high, frame[r, HIGH])
            centre, span = frame[heaviest, CENTRE], high / 2 - low / 2
            scale = _power_of_two_above(span) if span > 0 else 1.0
            pooled[k, node, CENTRE], pooled[k, node, SCALE] = centre, scale
            pooled[k, node, LOW], pooled[k, node, HIGH] = low, high
            for r in range(replicates):
                ratio = frame[r, SCALE] / scale if frame[r, LOW] < frame[r, HIGH] else 0.0
                d = (frame[r, CENTRE] - centre) / scale if frame[r, SCALE] else 0.0
                s0, s1, s2 = own[r, WEIGHT], own[r, WEIGHT + 1] * ratio, own[r, WEIGHT + 2] * ratio**2
                s3, s4 = own[r, WEIGHT + 3] * ratio**3, own[r, WEIGHT + 4] * ratio**4
                out[COUNT, r], out[WEIGHT_SQUARED, r], out[WEIGHT, r] = own[r, COUNT], own[r, WEIGHT_SQUARED], s0
                out[WEIGHT + 1, r] = s1 + d * s0
                out[WEIGHT + 2, r] = s2 + d * (2 * s1 + d * s0)
                out[WEIGHT + 3, r] = s3 + d * (3 * s2 + d * (3 * s1 + d * s0))
                out[WEIGHT + 4, r] = s4 + d * (4 * s3 + d * (6 * s2 + d * (4 * s1 + d * s0)))
    return pooled, moved
