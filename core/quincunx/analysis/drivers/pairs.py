"""Trials on which inputs are drawn again, each paired with an independent trial that lends it the new draws.

Rare risks and long tails put most of the variance in a few trials. So trials are picked from a larger pool with a
chance in proportion to q = 1 + z^2, where z is the output's distance from its mean in standard deviations. A trial x
and its redrawn copy x' are exchangeable, so the pair could have been reached from either end. It is therefore weighted
by 1 / (q(x) + q(x')), and counted in both directions (the balance heuristic of Veach and Guibas, 1995). Its weighted
squared change is then below 2, however long the tail.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quincunx.analysis.common.probe import Probe
from quincunx.analysis.drivers.tenths import midranks
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Flags, Floats, Indices
from quincunx.numerics.jit import kernel
from quincunx.numerics.weights import resampled

_RANK_KNOTS = 256


class Pool(NamedTuple):
    """Trials of equal weight that meet the run's conditions."""

    points: Floats
    """By coordinate and trial."""
    values: Floats
    """By output and trial."""

    @classmethod
    def drawn(cls, plan: Plan, coordinates: list[Node], probe: Probe, count: int, from_run: bool) -> "Pool":
        """From `count` trials: the run's first, or else a Latin hypercube of their own.

        The first few thousand Sobol points of many inputs show dependence that is not there, so a small pool avoids
        them. Reordered draws are taken from the run in any case, since making them again is slow.
        """
        conditioned = plan.conditioned
        if not (from_run or plan.coupling.stages):
            plan = replace(plan, design=replace(plan.design, sampler="lhs", samples=count))
        nodes = [conditioned(node) for node in coordinates]
        if conditioned.weight is None:
            points = plan.head(nodes, count)
        else:
            rows = plan.head([*nodes, conditioned.weight], count)
            weights = np.nan_to_num(rows[-1], posinf=0)
            effective = round(weights.sum() ** 2 / (weights @ weights or 1))
            points = rows[:-1].take(resampled(weights, effective), axis=1)
        values = probe(points)
        defined = np.isfinite(values).all(axis=0)
        return (
            cls(points, values)
            if defined.all()
            else cls(points.compress(defined, axis=1), values.compress(defined, axis=1))
        )


def _evenly(size: int, count: int) -> Indices:
    """`count` indices below `size`, evenly spread."""
    return (2 * np.arange(count) + 1) * size // (2 * count)


class Outcome(NamedTuple):
    """The outputs at one point for each pair. The first three are by output and pair."""

    values: Floats
    ranks: Floats
    """From -1/2 to 1/2."""
    scores: Floats
    """Standardised values, or standardised ranks for an output that has no variance."""
    emphasis: Floats
    """The q of each point."""


class Change(NamedTuple):
    """What drawing some inputs again did."""

    after: Outcome
    weights: Floats
    """Of the pairs. A pair whose redrawn outputs are undefined has none."""
    effects: Floats
    """By output and pair: terms that add up to the total effect."""


class Pairs:
    """`first` and `second` hold the trials and their partners, by coordinate and pair."""

    def __init__(self, pool: Pool, probe: Probe, by_rank: Flags, count: int, rng: np.random.Generator) -> None:
        """`by_rank` marks the outputs whose ranks stand in for their values."""
        self.probe, self._by_rank, self.count = probe, by_rank, count
        size = pool.values.shape[1]
        self._knots = np.sort(pool.values).take(_evenly(size, _RANK_KNOTS), axis=1)
        measured = pool.values
        if by_rank.any():
            measured = np.where(by_rank[:, None], midranks(self._knots, measured), measured)
        self._centres = measured.mean(axis=1)
        self._spreads = spreads(measured)
        self._spreads[self._spreads == 0] = np.inf
        scores, emphasis = _scored(measured, measured, by_rank, self._centres, self._spreads)
        order = scores.sum(axis=0).argsort()  # Sorting spreads the picks evenly over the outputs' range.
        chosen = order[resampled(emphasis[order], count)]
        partners = rng.permutation(order[_evenly(size, count)])
        self.first, self.second = pool.points.take(chosen, axis=1), pool.points.take(partners, axis=1)
        self.before = self._outcome(pool.values.take(chosen, axis=1))
        # Drawing everything again gives the variance. As the divisor, it shares its noise with the large effects.
        self._variances = np.ones(len(by_rank))
        everything = self._change(pool.values.take(partners, axis=1))
        self._variances = everything.effects.sum(axis=1)
        self._of_everything = everything._replace(effects=everything.effects / self._variances[:, None])

    def redraw(self, rows: Flags) -> Change:
        """Gives the trials their partners' values of the coordinates marked."""
        if rows.all():
            return self._of_everything
        kept = self.first[rows]
        self.first[rows] = self.second[rows]
        values = self.probe(self.first)
        self.first[rows] = kept
        return self._change(values)

    def redraw_each(self, marks: Flags) -> Change:
        """The same with other coordinates for each pair. `marks` is by coordinate and pair."""
        return self._change(self.probe(np.where(marks, self.second, self.first)))

    def held(self, rows: Flags, change: Change) -> Floats:
        """The trials and then their partners, with all coordinates but those marked held at one trial's values.

        That trial is the most ordinary of those in which the change mattered, so that it switches no input off.
        """
        sizes = np.nansum(change.effects, axis=0)
        distances = ((self.first[~rows] - 0.5) ** 2).sum(axis=0)
        reference = np.where(sizes > sizes.mean() / 2, distances, np.inf).argmin()
        points = np.repeat(self.first[:, reference, None], 2 * self.count, axis=1)
        points[rows] = np.hstack([self.first[rows], self.second[rows]])
        return points

    def _outcome(self, values: Floats) -> Outcome:
        ranks = midranks(self._knots, values)
        return Outcome(values, ranks, *_scored(values, ranks, self._by_rank, self._centres, self._spreads))

    def _change(self, values: Floats) -> Change:
        defined = np.isfinite(values).all(axis=0)
        after = self._outcome(values if defined.all() else np.where(defined, values, self.before.values))
        weights = defined / (self.before.emphasis + after.emphasis)
        return Change(after, weights, _effects(self.before.scores, after.scores, weights, self._variances))


@kernel()
def _scored(values: Floats, ranks: Floats, by_rank: Flags, centres: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The `scores` and the `emphasis` of an `Outcome`."""
    scores, emphasis = np.empty(values.shape), np.ones(values.shape[1])
    for row in range(len(values)):
        measured, out, centre, scale = (
            ranks[row] if by_rank[row] else values[row],
            scores[row],
            centres[row],
            scales[row],
        )
        for j in range(out.size):
            out[j] = (measured[j] - centre) / scale
            emphasis[j] += out[j] * out[j] * (1 / len(values))
    return scores, emphasis


@kernel()
def _effects(before: Floats, after: Floats, weights: Floats, variances: Floats) -> Floats:
    effects = np.empty(before.shape)
    for row in range(len(effects)):
        share = 1 / variances[row]
        for j in range(weights.size):
            effects[row, j] = (after[row, j] - before[row, j]) ** 2 * weights[j] * share
    return effects


def spreads(values: Floats) -> Floats:
    """Each row's standard deviation, even where its square would overflow or underflow."""
    ranges = np.ptp(values, axis=1)
    return np.asarray(ranges * (values / np.where(ranges > 0, ranges, 1)[:, None]).std(axis=1))
