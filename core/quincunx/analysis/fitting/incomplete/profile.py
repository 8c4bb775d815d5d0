"""What the likelihood says of a fit's parameters: profile intervals, and a sample of parameter sets.

A *point* holds the unbounded coordinates of the free parameters (see `Candidate.unbounded`).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from quincunx.analysis.fitting.candidate import Candidate
from quincunx.analysis.fitting.data.sample import IncompleteSample
from quincunx.analysis.fitting.likelihood import params_at
from quincunx.numerics import simplex
from quincunx.numerics.arrays import Floats

_MOST_STEPS = 40
_CLOSE_ENOUGH = 0.005
"""An end of an interval is found when the root of its drop in log-likelihood is within this share of the target."""
_FARTHEST_LOG = 14.0
"""An interval is open if a positive parameter can move by this much, in its logarithm, and still be accepted."""
_FARTHEST_LOCATION = 1e6
_DROP_AT_AN_EDGE = 3.0
"""For an end of the support, the drop in log-likelihood is exponential, and this is its 95th percentile."""
_IMPLAUSIBLE_DROP = 6.0
_WALKERS, _SWEEPS = 100, 30


@dataclass(frozen=True)
class LikelihoodSurface:
    """The log-likelihood of a sample around its maximum at `params`."""

    candidate: Candidate
    data: IncompleteSample
    params: Floats

    @cached_property
    def best(self) -> Floats:
        return self.candidate.unbounded(self.params)[0, self.candidate.free]

    @cached_property
    def _top(self) -> float:
        return self.candidate.log_likelihood(self.data, self.params).item()

    def drop(self, points: Floats) -> Floats:
        """How far the log-likelihood at each point is below its maximum."""
        drops = self._top - self.candidate.log_likelihood(self.data, params_at(self.candidate, points))
        return np.where(np.isfinite(drops), drops, np.inf)

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """For each coordinate down and then up: a step that lowers the likelihood noticeably, and the drop to reach."""
        size = len(self.best)
        lengths = 2.0 ** np.arange(-20, 3)
        moves = np.vstack([-np.eye(size), np.eye(size)])[:, None] * lengths[:, None]
        drops = self.drop(self.best + moves.reshape(-1, size)).reshape(2 * size, -1)
        steps = np.where((drops > 0.5).any(axis=1), lengths[(drops > 0.5).argmax(axis=1)], 1.0)
        at_edge = np.tile(np.isinf(drops[:, 0]).reshape(2, size).any(axis=0), 2)
        return steps, np.where(at_edge, _DROP_AT_AN_EDGE, self._accepted_drop())

    def _accepted_drop(self) -> float:
        """Half the 95th percentile of chi-squared, raised for small samples so that it is exact for a normal mean.

        A value that is censored on one side says little of the spread, so only the others count towards the size.
        """
        size = len(self.best)
        n = max(self.data.weights[np.isfinite(self.data.high - self.data.low)].sum(), min(self.data.size / 4, 10))
        spare = max(n - size, 2)
        return float((spare + size) / 2 * np.log1p(stats.t.isf(0.025, spare) ** 2 / spare))

    @cached_property
    def ends(self) -> Floats:
        """The points at which each coordinate's 95% interval ends: a row for each lower end, then for each upper.

        A row is NaN if the interval does not close. All ends are sought together, by steps along the root of the
        profile's drop, which is nearly linear.
        """
        size = len(self.best)
        steps, targets = self._steps
        own, signs = np.tile(np.arange(size), 2), np.repeat([-1.0, 1.0], size)
        farthest = np.where(np.array(self.candidate.positive)[self.candidate.free], _FARTHEST_LOG, _FARTHEST_LOCATION)
        spreads = np.maximum(steps[:size], steps[size:])
        inner, outer, reach = np.zeros(2 * size), np.full(2 * size, np.inf), steps.copy()
        accepted, ends = np.tile(self.best, (2 * size, 1)), np.full((2 * size, size), np.nan)
        rows = np.arange(2 * size)
        for _ in range(_MOST_STEPS):
            # The other coordinates start on the line through the last accepted point, which follows a ridge.
            stretch = np.where(inner[rows] > 0, reach[rows] / inner[rows], 0)[:, None]
            starts = self.best + stretch * (accepted[rows] - self.best)
            starts[np.arange(len(rows)), own[rows]] = self.best[own[rows]] + signs[rows] * reach[rows]
            points, drops = self._profile(starts, own[rows], spreads)
            ratios = np.sqrt(drops.clip(1e-12) / targets[rows])
            inside = ratios < 1
            inner[rows[inside]], accepted[rows[inside]] = reach[rows[inside]], points[inside]
            outer[rows[~inside]] = reach[rows[~inside]]
            is_met = np.abs(ratios - 1) < _CLOSE_ENOUGH
            at_wall = outer[rows] - inner[rows] < 1e-3 * np.maximum(inner[rows], steps[rows])
            ends[rows[at_wall]], ends[rows[is_met]] = accepted[rows[at_wall]], points[is_met]
            guess = reach[rows] / ratios.clip(1 / 3)
            margin = np.nan_to_num(outer[rows] - inner[rows], posinf=0) / 10
            is_between = (guess > inner[rows] + margin) & (guess < outer[rows] - margin)
            reach[rows] = np.where(is_between, guess, (inner[rows] + outer[rows]) / 2)
            rows = rows[~is_met & ~at_wall & (inner[rows] < farthest[own[rows]])]
            if not rows.size:
                break
        if self.data.is_truncated:  # There the search meets a limit of the arithmetic, and not of the likelihood.
            ends[~self.candidate.is_often_recorded(self.data, params_at(self.candidate, np.nan_to_num(ends)))] = np.nan
        return ends

    def _profile(self, starts: Floats, held: simplex.Rows, spreads: Floats) -> tuple[Floats, Floats]:
        """The best point from each start when its coordinate `held` stays as it is, and the drop there."""
        size = len(self.best)
        if size == 1:
            return starts, self.drop(starts)
        axes = np.array([np.delete(np.diag(spreads), each, axis=0) for each in held])

        def moved(offsets: Floats, rows: simplex.Rows) -> Floats:
            return starts[rows] + np.einsum("ij,ijk->ik", offsets, axes[rows])

        corners = np.tile(np.eye(size, size - 1, -1), (len(starts), 1, 1))
        offsets, drops = simplex.minimize(lambda at, rows: self.drop(moved(at, rows)), corners, 1e-5)
        return moved(offsets, np.arange(len(starts))), drops

    def sample(self, rng: np.random.Generator) -> Floats:
        """Offsets from the best point, drawn in proportion to their likelihood. Every interval must be closed.

        It uses the stretch move of Goodman and Weare (2010), which needs no tuning for a narrow ridge. Walkers stay
        within three times each interval's reach, since a likelihood need not fall to 0 far away.
        """
        size, reach = len(self.best), self.ends - self.best
        low, high = self.best + 3 * reach[:size].diagonal(), self.best + 3 * reach[size:].diagonal()
        walkers = self.best + rng.dirichlet(np.ones(2 * size), _WALKERS) @ reach
        strayed = self.drop(walkers) > _IMPLAUSIBLE_DROP  # Between the ends of a curved ridge.
        walkers[strayed] = rng.choice(np.vstack([self.best, self.ends]), strayed.sum())
        drops, halves = self.drop(walkers), np.split(np.arange(_WALKERS), 2)
        kept = []
        for sweep in range(_SWEEPS):
            for moving, others in (halves, halves[::-1]):
                partners, stretch = walkers[rng.choice(others, len(moving))], (1 + rng.random(len(moving))) ** 2 / 2
                tried = partners + stretch[:, None] * (walkers[moving] - partners)
                found = np.where(((tried >= low) & (tried <= high)).all(axis=1), self.drop(tried), np.inf)
                takes = np.log(rng.random(len(moving))) < (size - 1) * np.log(stretch) + drops[moving] - found
                walkers[moving[takes]], drops[moving[takes]] = tried[takes], found[takes]
            if 2 * sweep >= _SWEEPS:
                kept.append(walkers[drops < 2 * _IMPLAUSIBLE_DROP])
        return np.vstack(kept) - self.best
