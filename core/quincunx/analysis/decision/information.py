"""The value of learning one input before choosing (EVPPI), from a single run.

The input's range is cut into bins, and the options' payoffs are summed in each (Strong and Oakley, 2013). A rule that
picks an option for each bin is learnt without one replicate and scored on that one. So noise, which would flatter
an input that tells nothing, can only lower the estimate. The interval is widened upward by as much as it may have.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from quincunx.analysis.common.replicates import by_replicate, clipped, ratio
from quincunx.distributions.draws import ONE
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import Block
from quincunx.engine.statistics.accumulator import Quantity
from quincunx.engine.statistics.intervals import Finding
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Floats
from quincunx.numerics.jit import kernel

_PILOT_TRIALS = 2**15
"""The bins' edges are quantiles of so many trials."""
_MOST_BINS = 256
_SUMS_PER_BIN = 2**8
"""One pass over the trials keeps at most so many sums for each bin: one for each input and option, and the weights."""
_WINDOWS = (1, 3, 9, 27, 81, 1025)
"""The numbers of neighbouring bins over which payoffs may be smoothed. The last spans all, and so ignores the input."""


def inputs_per_pass(options: int) -> int:
    """How many inputs are binned in one pass over the trials."""
    return max(1, _SUMS_PER_BIN // (options + 1))


def partial_values(
    plan: Plan, inputs: Sequence[Node], gains: Sequence[Node], floor: float, context: Context
) -> list[Finding]:
    """The EVPPI of each input. `gains` are the options' payoffs less that of the best option, which comes first."""
    conditioned, size, found = plan.conditioned, inputs_per_pass(len(gains)), []
    for start in range(0, len(inputs), size):
        part = context.part(start / len(inputs), min(start + size, len(inputs)) / len(inputs))
        nodes = [conditioned(node) for node in inputs[start : start + size]]
        *pilot, weights = plan.head([*nodes, conditioned.weight or ONE], _PILOT_TRIALS)
        cuts = [_edges(values, weights, plan.design.samples) for values in pilot]
        sums = _binned(plan, Quantity((*map(conditioned, gains), *nodes), conditioned.weight or ONE), cuts, part)
        found += [_value(sums[:, k, : len(edges) + 1], edges, floor) for k, edges in enumerate(cuts)]
    return found


def _edges(values: Floats, weights: Floats, trials: int) -> Floats:
    """The bins' upper ends: of equal mass, but finer in the tails, and with a bin of its own for each atom."""
    kept = (weights > 0) & np.isfinite(values)
    if not kept.any():
        return np.zeros(1)
    order = np.argsort(values[kept])
    ordered, mass = values[kept][order], np.cumsum(weights[kept][order])
    bins = int(min(max((trials * kept.mean()) ** 0.5, 2), _MOST_BINS))
    tail = 0.5 ** np.arange(1, 9) / bins
    levels = np.concatenate([np.arange(bins + 1) / bins, tail, 1 - tail])
    edges = np.unique(ordered[np.searchsorted(mass, levels * mass[-1]).clip(max=len(mass) - 1)])
    atoms = edges[np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges) > 1]
    return np.union1d(edges, np.nextafter(atoms, -np.inf))


def _binned(plan: Plan, target: Quantity, cuts: list[Floats], context: Context) -> Floats:
    """By replicate, input and bin: the sum of each option's weighted gain, and then of the weights."""
    edges = np.full((len(cuts), max(map(len, cuts))), np.inf)
    for row, own in zip(edges, cuts, strict=True):
        row[: len(own)] = own

    def reduce(values: Floats, _: Block) -> Floats:
        return _histograms(values[: -len(cuts) - 1], values[-len(cuts) - 1 : -1], values[-1], edges)

    return by_replicate(plan, target, context, reduce)


@kernel()
def _histograms(gains: Floats, inputs: Floats, weights: Floats, edges: Floats) -> Floats:
    sums = np.zeros((len(weights), len(inputs), edges.shape[1] + 1, len(gains) + 1))
    for r in range(len(weights)):
        for k in range(len(inputs)):
            for j in range(weights.shape[1]):
                if weights[r, j] > 0:
                    cell, span = 0, edges.shape[1] + 1
                    while span > 1:  # A bisection without branches. An undefined input falls in the first bin.
                        half = span >> 1
                        cell, span = cell + half * (edges[k, cell + half - 1] < inputs[k, r, j]), span - half
                    for option in range(len(gains)):
                        sums[r, k, cell, option] += weights[r, j] * gains[option, r, j]
                    sums[r, k, cell, -1] += weights[r, j]
    return sums


def _means(sums: Floats, window: int) -> Floats:
    """Each option's mean gain over a window of bins around each bin. Where there are no trials, it is 0."""
    if window > 1:
        sums = ndimage.uniform_filter1d(sums, window, axis=-2, mode="constant")
    mass = sums[..., -1:]
    return np.divide(sums[..., :-1], mass, out=np.zeros_like(sums[..., :-1]), where=mass > 1e-12 * mass.max())


def _score(means: Floats, sums: Floats) -> Floats:
    """The gain from picking in each bin the option with the greatest of the `means`."""
    return np.take_along_axis(sums, means.argmax(axis=-1)[..., None], axis=-1).sum(axis=(-1, -2))


def _window(sums: Floats, others: Floats) -> int:
    """The smoothing that best predicts each replicate from the others, if it clearly beats ignoring the input."""
    unit = np.abs(others[..., :-1]).max() or 1.0

    def errors(window: int) -> Floats:
        """By replicate, the squared error of the prediction, less a term that is the same for every window."""
        means = _means(others, window) / unit
        return (means * (means * sums[..., -1:] - 2 * sums[..., :-1] / unit)).sum(axis=(1, 2))

    by_window = {window: errors(window) for window in _WINDOWS}
    best = min(_WINDOWS, key=lambda window: by_window[window].sum())
    better = by_window[_WINDOWS[-1]] - by_window[best]
    return best if better.sum() > 2 * better.std() * len(better) ** 0.5 else _WINDOWS[-1]


def _value(sums: Floats, edges: Floats, floor: float) -> Finding:
    """One input's EVPPI, from its sums by replicate, bin and option."""
    filled = sums[..., -1].any(axis=0)
    atomic = np.append(False, np.append(edges[:-1] == np.nextafter(edges[1:], -np.inf), False))[filled]
    sums = sums[:, filled]
    whole, weights = sums.sum(axis=0), sums[..., -1].sum(axis=1)
    window = 1 if atomic.all() else _window(sums, whole - sums)
    found = ratio(_score(_means(whole - sums, window), sums), weights, floor)
    if found.value is None or found.ci is None:
        return clipped(found, 0, np.inf)
    # A rule that is smoothed less, and scored on the trials that it was learnt from, errs the other way.
    rough = max(min(window, len(whole) // 2) // 3, 1)
    means = _means(whole, rough)
    flattered = max(float(_score(means, whole)) / weights.sum() - found.value, 0.0)
    # Where the choice changes from one bin to the next, the true boundary lies somewhere inside one of them.
    changes = (np.diff(means.argmax(axis=1)) != 0) & ~(atomic[1:] & atomic[:-1])
    mass = np.where(atomic, 0, whole[:, -1]) / weights.sum()
    coarse = float(np.ptp(np.diff(means, axis=0), axis=1) * changes @ (mass[1:] + mass[:-1])) * rough / 8
    return clipped(found._replace(ci=(found.ci[0], found.ci[1] + flattered + coarse)), 0, np.inf)
